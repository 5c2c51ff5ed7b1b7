class GraphError(Exception):
    """A graph, its server or a query failed. The message is written for the user."""
