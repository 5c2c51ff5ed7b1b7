MATCH (n:Entity)
WITH ID_OF(n) AS id
WHERE id < 0
RETURN collect(id)
