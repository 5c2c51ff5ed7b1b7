MATCH (n:Entity)
WHERE valueType(n.id) <> 'INTEGER NOT NULL'
RETURN count(n)
