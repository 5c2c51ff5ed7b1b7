// [id, name, alias...] for a page of entities.
MATCH_PAGE(n)
RETURN collect(
  [ID_OF(n), coalesce(toStringOrNull(n.name), '')]
  + [alias IN [] + coalesce(n.aliases, []) | coalesce(toStringOrNull(alias), '')]
)
