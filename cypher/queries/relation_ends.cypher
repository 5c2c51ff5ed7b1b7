// The nodes' names, grouped by the relations that leave them and those that reach them.
MATCH (node)
WHERE $base = '' OR $base IN labels(node)
WITH node[$key] AS name,
  COLLECT { MATCH (node)-[edge]->() RETURN DISTINCT type(edge) AS type ORDER BY type } AS leaving,
  COLLECT { MATCH (node)<-[edge]-() RETURN DISTINCT type(edge) AS type ORDER BY type } AS reaching
RETURN leaving, reaching, collect(toStringOrNull(name))
