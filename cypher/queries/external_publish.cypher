MATCH (marker:PipelineGraph)
SET marker.info = $info, marker.checksum = $checksum
