"""Everything that talks to Neo4j: the queries, the connection and the managed server."""
