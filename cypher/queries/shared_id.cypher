// An id that several entities have. The constraint `entity_id` prevents that until somebody drops it.
MATCH (n:Entity)
WHERE n.id >= 0
WITH n.id AS id ORDER BY id
WITH id, count(*) AS entities
WHERE entities > 1
RETURN id LIMIT 1
