// Cypher's own names ignore case, and a plugin's function can take the place of one.
SHOW FUNCTIONS YIELD name, isBuiltIn
WHERE toLower(name) IN $names
RETURN toLower(name), isBuiltIn
