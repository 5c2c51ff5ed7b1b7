// [id, types, name, alias...] for the next entities in order of id.
MATCH (n:Entity)
WHERE n.id > $after AND NOT n:CVT
WITH n ORDER BY n.id LIMIT $size
RETURN collect(
  [n.id, [type IN [] + coalesce(n.types, []) + labels(n) WHERE type <> 'Entity' | toStringOrNull(type)]]
  + [name IN [n.name] + coalesce(n.aliases, []) | coalesce(toStringOrNull(name), '')]
)
