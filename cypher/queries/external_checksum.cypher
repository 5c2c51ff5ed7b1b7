MATCH (marker:PipelineGraph)
RETURN marker.checksum
