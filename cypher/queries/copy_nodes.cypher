MATCH (n) WHERE NOT n:PipelineGraph
RETURN elementId(n), labels(n), properties(n)
