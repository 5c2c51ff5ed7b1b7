MATCH (marker:PipelineGraph)
SET marker.info = $info
