// An id of another type is the user's own key, so it is kept as `key`.
MATCH (n:Entity)
WITH coalesce(max(CASE WHEN valueType(n.id) = 'INTEGER NOT NULL' THEN n.id END), -1) AS highest,
     collect(CASE WHEN valueType(n.id) <> 'INTEGER NOT NULL' THEN n END) AS unnumbered
UNWIND range(0, size(unnumbered) - 1) AS position
WITH unnumbered[position] AS n, highest + 1 + position AS id
SET n.key = coalesce(n.key, n.id), n.id = id
