// For each node, [relation, whether the edges leave it, their other ends]. One row for all nodes.
UNWIND $ids AS id
MATCH_ID(n, id)
CALL {
  WITH n
  MATCH (n)-[r]-(m:Entity)
  WITH type(r) AS relation, startNode(r) = n AS forward, collect(DISTINCT ID_OF(m)) AS others
  RETURN collect([relation, forward, others]) AS groups
}
RETURN collect([id, groups])
