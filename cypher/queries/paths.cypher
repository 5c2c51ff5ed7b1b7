// Every simple path between two topics, whichever way its edges point.
MATCH (a:Entity), (b:Entity)
WHERE a.id IN $topics AND b.id IN $topics AND a.id < b.id
MATCH path = (a)-[*1..HOPS]-(b)
WHERE none(r IN relationships(path) WHERE type(r) IN $ignored_relations)
  AND all(n IN nodes(path) WHERE n:Entity AND NOT coalesce(n.name, '') IN $ignored_names)
  AND all(n IN nodes(path) WHERE single(m IN nodes(path) WHERE m = n))
RETURN [n IN nodes(path) | n.id] AS ids,
       [n IN nodes(path) | n.name] AS nodes,
       [r IN relationships(path) | [
         startNode(r).name, type(r), endNode(r).name, startNode(r).id, endNode(r).id
       ]] AS edges
LIMIT $limit
