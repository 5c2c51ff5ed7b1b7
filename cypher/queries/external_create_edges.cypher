UNWIND range(0, size($sources) - 1) AS row
MATCH (source:Entity {id: $sources[row]})
MATCH (target:Entity {id: $targets[row]})
CREATE (source)-[:$($relations[row])]->(target)
