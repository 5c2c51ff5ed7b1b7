UNWIND $nodes AS node
CREATE (n:Entity:$($labels))
SET n = node
