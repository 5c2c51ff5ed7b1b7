"""One module a source. Each has a `read` that turns its inputs into `GraphTables`."""
