MATCH (n:Entity)
WHERE n.name IN $names
RETURN ID_OF(n) AS id, n.name
ORDER BY id
