UNWIND $ids AS id
MATCH (n:Entity {id: id})
RETURN collect([id, coalesce(toStringOrNull(n.name), '')])
