// Entities count as ours only beside the marker.
CALL () { MATCH (n) RETURN count(n) AS nodes }
CALL () { MATCH (n:Entity) RETURN count(n) AS entities }
CALL () { MATCH (n:PipelineGraph) RETURN count(n) AS markers }
RETURN CASE markers WHEN 0 THEN nodes ELSE nodes - entities - markers END
