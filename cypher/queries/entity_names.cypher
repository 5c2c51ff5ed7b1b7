UNWIND $ids AS id
MATCH_ID(n, id)
RETURN collect([id, coalesce(toStringOrNull(n.name), '')])
