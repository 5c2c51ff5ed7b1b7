// $codes holds the relations to follow. One row for all nodes, because the driver pays by the row.
UNWIND $ids AS id
MATCH (n:Entity {id: id})
CALL {
  WITH n
  MATCH (n)-[r]-(m:Entity)
  WHERE $codes[type(r)] IS NOT NULL
  RETURN collect(DISTINCT m.id) AS others
}
RETURN collect([id, others])
