CALL db.relationshipTypes()
