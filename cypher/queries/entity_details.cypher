// [id, name, types, dates as [relation, text]]. $wanted maps a relation to what it leads to: a type or a date.
UNWIND $ids AS id
MATCH_ID(n, id)
WITH id, n, [(n)-[r]->(m) WHERE $wanted[type(r)] IS NOT NULL | [type(r), toStringOrNull(m.name)]] AS values
RETURN collect([
  id,
  coalesce(toStringOrNull(n.name), ''),
  [type IN [] + coalesce(n.types, []) + labels(n) WHERE NOT type IN ['Entity', 'CVT'] | toStringOrNull(type)]
    + [value IN values WHERE $wanted[value[0]] = 'type' | value[1]],
  [value IN values WHERE $wanted[value[0]] = 'date']
])
