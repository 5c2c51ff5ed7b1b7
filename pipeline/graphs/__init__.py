"""Finding, opening and inspecting a graph."""

from cypher.connection import Connection
from cypher.graph import Graph
from cypher.managed import ManagedGraph
from pipeline.storage.locations import home


def find_graph(name: str, uri: str | None = None) -> Graph:
    if uri is None:
        return ManagedGraph(home(), name)
    from cypher.external import ExternalGraph

    return ExternalGraph(uri)


def state_of(graph: Graph, connection: Connection) -> str:
    """A token that moves with every write, whether or not the pipeline loaded the graph."""
    if isinstance(graph, ManagedGraph):
        return graph.fingerprint()
    connection.read("external_info")
    return connection.bookmark()
