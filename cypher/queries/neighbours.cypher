// A neighbour comes once for each edge. One row for all nodes, because the driver pays by the row.
UNWIND $ids AS id
MATCH_ID(n, id)
CALL {
  WITH n
  MATCH (n)-[r]-(m:Entity)
  WHERE NOT type(r) IN $ignored
  RETURN collect(ID_OF(m)) AS others
}
RETURN collect([id, others])
