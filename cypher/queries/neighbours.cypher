// A neighbour comes once for each edge. One row for all nodes, because the driver pays by the row.
UNWIND $ids AS id
MATCH (n:Entity {id: id})
CALL {
  WITH n
  MATCH (n)-[r]-(m:Entity)
  WHERE NOT type(r) IN $ignored
  RETURN collect(m.id) AS others
}
RETURN collect([id, others])
