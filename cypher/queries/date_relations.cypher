// The relations of which more than half the edges lead to a node that is named like a date.
MATCH (d:Entity)
WHERE toStringOrNull(d.name) =~ $date
MATCH ()-[r]->(d)
WITH type(r) AS relation, count(*) AS dated
WITH collect(relation) AS relations, collect([relation, dated]) AS counts
MATCH ()-[r]->()
WHERE type(r) IN relations
WITH counts, type(r) AS relation, count(*) AS total
WHERE any(count IN counts WHERE count[0] = relation AND 2 * count[1] > total)
RETURN relation
ORDER BY relation
