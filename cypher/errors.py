class GraphError(Exception):
    """A graph, its server or a query failed. The message is written for the user."""


class LimitError(GraphError):
    """A query took too long, or returned too much."""
