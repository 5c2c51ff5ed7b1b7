UNWIND $edges AS e
MATCH (a:Entity {id: e[0]})-[r]->(b:Entity {id: e[2]})
WHERE type(r) = e[1]
RETURN a, r, b
