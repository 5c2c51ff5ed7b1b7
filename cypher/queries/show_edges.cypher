UNWIND $edges AS e
WITH e[0] AS source, e[1] AS relation, e[2] AS target
MATCH_ID(a, source)
MATCH_ID(b, target)
MATCH (a)-[r]->(b)
WHERE type(r) = relation
RETURN a, r, b
