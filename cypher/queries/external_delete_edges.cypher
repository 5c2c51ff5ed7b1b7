MATCH (:Entity)-[edge]->()
WITH edge LIMIT $rows
DELETE edge
