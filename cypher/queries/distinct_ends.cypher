// Follows a `schema_sample` of relationships: whether no two share their source, and their target.
WITH owner, count(*) AS total,
  count(DISTINCT startNode(element)) AS sources, count(DISTINCT endNode(element)) AS targets
RETURN owner, sources = total, targets = total
