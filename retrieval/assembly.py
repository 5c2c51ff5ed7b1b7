"""Compiled loops that assemble many subgraphs from fetched neighbourhoods.

Nodes are the numbers of an `Adjacency`. A list for each subgraph is `items[bounds[i]:bounds[i + 1]]`.
"""

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True)
_NONE, _SEVERAL, _TOPIC = -1, -2, -3


@_kernel
def find_bridges(
    topics: np.ndarray, bounds: np.ndarray, spans: np.ndarray, others: np.ndarray, three_hops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inner nodes of all simple paths of two hops between two topics, and their bounds.

    `three_hops` marks the subgraphs whose paths may have three.
    """
    # For each node, the one topic that it neighbours, or one of the marks above.
    beside = np.full(len(spans), _NONE, np.int32)
    touched = np.empty(len(spans), np.uint32)
    bridges = np.empty(1024, np.uint32)
    bridge_bounds = np.zeros_like(bounds)
    found = 0
    for graph in range(len(bounds) - 1):
        own_topics = topics[bounds[graph] : bounds[graph + 1]]
        for topic in own_topics:
            beside[topic] = _TOPIC
        count = 0
        for topic in own_topics:
            for node in others[spans[topic, 0] : spans[topic, 1]]:
                if beside[node] == _NONE:
                    beside[node] = topic
                    touched[count] = node
                    count += 1
                elif beside[node] != _TOPIC and beside[node] != topic:
                    beside[node] = _SEVERAL
        bridges = _with_room(bridges, found + count)
        for node in touched[:count]:
            is_bridge = beside[node] == _SEVERAL
            if three_hops[graph] and not is_bridge:
                for following in others[spans[node, 0] : spans[node, 1]]:
                    mark = beside[following]
                    if mark != _NONE and mark != _TOPIC and mark != beside[node]:
                        is_bridge = True
                        break
            if is_bridge:
                bridges[found] = node
                found += 1
        bridge_bounds[graph + 1] = found
        for node in touched[:count]:
            beside[node] = _NONE
        for topic in own_topics:
            beside[topic] = _NONE
    return bridges[:found], bridge_bounds


@_kernel
def find_edges(
    members: np.ndarray, bounds: np.ndarray, spans: np.ndarray, others: np.ndarray, relations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The edges among each subgraph's members: source and target in it, relation, and bounds."""
    is_member = np.zeros(len(spans), np.uint8)
    edges = np.empty(1024, np.uint32)
    # One past each member's last edge.
    pasts = np.empty(len(members), np.int64)
    found = np.uint64(0)
    for graph in range(len(bounds) - 1):
        candidates = 0
        for node in members[bounds[graph] : bounds[graph + 1]]:
            is_member[node] = 1
            candidates += spans[node, 1] - spans[node, 0]
        edges = _with_room(edges, np.int64(found) + candidates)
        for member in range(bounds[graph], bounds[graph + 1]):
            for edge in range(np.uint64(spans[members[member], 0]), np.uint64(spans[members[member], 1])):
                # Written whether or not it is kept, which is quicker than a branch that cannot be predicted.
                edges[found] = edge
                found += is_member[others[edge]]
            pasts[member] = found
        for node in members[bounds[graph] : bounds[graph + 1]]:
            is_member[node] = 0

    source, target, relation = np.empty(found, np.int32), np.empty(found, np.int32), np.empty(found, np.int32)
    place = np.empty(len(spans), np.int32)
    edge_bounds = np.zeros_like(bounds)
    first = 0
    for graph in range(len(bounds) - 1):
        for member in range(bounds[graph], bounds[graph + 1]):
            place[members[member]] = member - bounds[graph]
        for member in range(bounds[graph], bounds[graph + 1]):
            for at in range(np.uint64(first), np.uint64(pasts[member])):
                source[at], target[at] = member - bounds[graph], place[others[edges[at]]]
                relation[at] = relations[edges[at]]
            first = pasts[member]
        edge_bounds[graph + 1] = first
    return source, target, relation, edge_bounds


@_kernel
def _with_room(buffer: np.ndarray, size: int) -> np.ndarray:
    if size <= len(buffer):
        return buffer
    larger = np.empty(2 * size, buffer.dtype)
    for place in range(len(buffer)):
        larger[place] = buffer[place]
    return larger
