// These relationships and nodes, by their element ids, and the nodes at those relationships' ends.
WITH COLLECT { UNWIND $edges AS id MATCH ()-[r]->() WHERE elementId(r) = id RETURN r } AS edges
WITH edges, COLLECT { UNWIND $nodes AS id MATCH (n) WHERE elementId(n) = id RETURN n } AS nodes
RETURN
  [r IN edges | [elementId(r), elementId(startNode(r)), type(r), elementId(endNode(r)), PROPERTIES_OF(r)]],
  [n IN nodes + [r IN edges | startNode(r)] + [r IN edges | endNode(r)] | [elementId(n), labels(n), PROPERTIES_OF(n)]]
