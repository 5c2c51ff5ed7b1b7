// `info` is set last, so it is null while a load is unfinished.
MATCH (marker:PipelineGraph)
RETURN marker.info
