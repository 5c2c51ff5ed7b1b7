MATCH (node:Entity) WITH node LIMIT 1 WHERE node.key IS NOT NULL RETURN true
