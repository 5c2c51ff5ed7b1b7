// For each node, its relationships by type and direction: [node, type, how many, [[relationship, far node]]].
// All go by their element ids. At a hub, only the first $scanned are looked at.
UNWIND $ids AS id
MATCH (n)
WHERE elementId(n) = id
UNWIND COLLECT { MATCH (n)-[r]-() RETURN r LIMIT $scanned } AS r
WITH id, type(r) AS relation, elementId(startNode(r)) = id AS outward, collect(r) AS edges
RETURN collect([id, relation, size(edges), [r IN edges[..$limit] |
  [elementId(r), elementId(CASE WHEN outward THEN endNode(r) ELSE startNode(r) END)]
]])
