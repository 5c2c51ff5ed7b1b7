// Follows `schema_sample`. The values of each owner's $keys, a row for each element.
RETURN owner, collect([key IN $keys[owner] | left(toStringOrNull(element[key]), $max_characters)])
