// [id, name, alias...] for the next entities in order of id. Freebase's CVTs have no real name.
MATCH (n:Entity)
WHERE n.id > $after AND NOT n:CVT
WITH n ORDER BY n.id LIMIT $size
RETURN collect(
  [n.id, coalesce(toStringOrNull(n.name), '')]
  + [alias IN [] + coalesce(n.aliases, []) | coalesce(toStringOrNull(alias), '')]
)
