MATCH ()-[r]->(m:Entity)
WHERE type(r) IN $relations
RETURN collect(DISTINCT toStringOrNull(m.name))
