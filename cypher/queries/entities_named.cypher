MATCH (n:Entity)
WHERE n.name IN $names
RETURN n.id, n.name
ORDER BY n.id
