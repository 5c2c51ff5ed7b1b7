// Follows `schema_nodes` or `schema_relationships`. The distinct values of the properties in $limits, which
// maps an owner and a key to the most that are wanted. Lists are taken apart, and long text is cut.
UNWIND keys($limits[owner]) AS key
UNWIND element[key] AS value
WITH owner, key, collect(DISTINCT CASE WHEN value IS :: STRING THEN left(value, $max_characters) ELSE value END) AS found
RETURN owner, key, found[..$limits[owner][key]]
