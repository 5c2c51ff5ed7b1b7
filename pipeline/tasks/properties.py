"""Adds the graph's labels, properties and dates to an explanation."""

from collections import defaultdict
from dataclasses import replace

from pipeline.graphs.session import GraphSession
from pipeline.tasks.answers import Edge, Explanation, Node
from retrieval.properties import edge_properties, node_properties

# A longer explanation is described only as far as this.
_MAX_DESCRIBED = 5000


def with_properties(graph: GraphSession, why: Explanation) -> Explanation:
    """An edge that stands for parallel relationships gets those of the first, unless it knows its own."""
    return _with_dates(graph, _described(graph, why) if graph.extras.has_anything_to_show else why)


def _with_dates(graph: GraphSession, why: Explanation) -> Explanation:
    if not why.date_fields:
        return why
    ids = [node.id for node in why.nodes[:_MAX_DESCRIBED] if not node.is_value and node.role != "topic"]
    rows = graph.connection.read_value(
        "entity_details", ids=ids, wanted=dict.fromkeys(why.date_fields, "date")
    )
    linked = {id: dates for id, _, _, dates in rows}

    def dated(node: Node) -> Node:
        found = defaultdict(list)
        for relation, date in sorted(each for each in linked[node.id] if each[1]):
            found[relation].append(date)
        own = {key: value for key, value in node.properties.items() if key in why.date_fields}
        return replace(
            node, dates=own | {key: dates if dates[1:] else dates[0] for key, dates in found.items()}
        )

    return replace(why, nodes=[dated(node) if node.id in linked else node for node in why.nodes])


def _described(graph: GraphSession, why: Explanation) -> Explanation:
    read = graph.connection.read_value
    nodes = node_properties(read, [node.id for node in why.nodes[:_MAX_DESCRIBED] if not node.is_value])
    bare = [
        edge.triple for edge in why.edges[:_MAX_DESCRIBED] if not edge.properties and edge.target in nodes
    ]
    edges = edge_properties(read, bare) if graph.extras.has_values else {}

    def described(edge: Edge) -> Edge:
        return edge if edge.properties else replace(edge, properties=edges.get(edge.triple, [{}])[0])

    return replace(
        why,
        nodes=[
            replace(node, labels=nodes[node.id][0], properties=nodes[node.id][1])
            if node.id in nodes
            else node
            for node in why.nodes
        ],
        edges=list(map(described, why.edges)),
        chains=[list(map(described, chain)) for chain in why.chains],
        rivals=[list(map(described, chain)) for chain in why.rivals],
    )
