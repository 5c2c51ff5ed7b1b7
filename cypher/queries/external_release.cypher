MATCH (marker:PipelineGraph {loader: $loader})
DELETE marker
