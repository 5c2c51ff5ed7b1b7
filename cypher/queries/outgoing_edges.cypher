// $codes numbers the relations to follow. One row for all nodes, because the driver pays by the row.
UNWIND $ids AS id
MATCH_ID(n, id)
CALL {
  WITH n
  MATCH (n)-[r]->(m:Entity)
  WITH ID_OF(m) AS target, $codes[type(r)] AS relation
  WHERE relation IS NOT NULL
  RETURN collect(target) AS targets, collect(relation) AS relations
}
RETURN collect([id, targets, relations])
