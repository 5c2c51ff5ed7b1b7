"""Compiled loops that assemble many subgraphs from fetched neighbourhoods.

Nodes are positions in an `Adjacency`. A list for each subgraph is `items[bounds[i]:bounds[i + 1]]`.
"""

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True)
_NONE, _SEVERAL, _TOPIC = -1, -2, -3


@_kernel
def find_bridges(
    topics: np.ndarray, bounds: np.ndarray, offsets: np.ndarray, others: np.ndarray, three_hops: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The inner nodes of all simple paths of two (or three) hops between two topics, and their bounds."""
    # For each node, the one topic that it neighbours, or one of the marks above.
    beside = np.full(len(offsets) - 1, _NONE)
    touched = np.empty_like(beside)
    bridges = np.empty(1024, np.int64)
    bridge_bounds = np.zeros_like(bounds)
    found = 0
    for graph in range(len(bounds) - 1):
        own_topics = topics[bounds[graph] : bounds[graph + 1]]
        for topic in own_topics:
            beside[topic] = _TOPIC
        count = 0
        for topic in own_topics:
            for node in others[offsets[topic] : offsets[topic + 1]]:
                if beside[node] == _NONE:
                    beside[node] = topic
                    touched[count] = node
                    count += 1
                elif beside[node] != _TOPIC:
                    beside[node] = _SEVERAL
        bridges = _with_room(bridges, found + count)
        for node in touched[:count]:
            is_bridge = beside[node] == _SEVERAL
            if three_hops and not is_bridge:
                for following in others[offsets[node] : offsets[node + 1]]:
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
    members: np.ndarray, bounds: np.ndarray, offsets: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The edges among each subgraph's members: source and target in it, place in `others`, and bounds."""
    place = np.full(len(offsets) - 1, _NONE, np.int32)
    edges = np.empty(3072, np.int32)
    edge_bounds = np.zeros_like(bounds)
    filled = 0
    for graph in range(len(bounds) - 1):
        own_members = members[bounds[graph] : bounds[graph + 1]]
        candidates = 0
        for position, node in enumerate(own_members):
            place[node] = position
            candidates += offsets[node + 1] - offsets[node]
        edges = _with_room(edges, filled + 3 * candidates)
        for position, node in enumerate(own_members):
            for edge in range(offsets[node], offsets[node + 1]):
                # Written whether or not it is kept, which is quicker than a branch that cannot be predicted.
                target = place[others[edge]]
                edges[filled], edges[filled + 1], edges[filled + 2] = position, target, edge
                filled += 3 * (target != _NONE)
        edge_bounds[graph + 1] = filled // 3
        for node in own_members:
            place[node] = _NONE
    return edges[0:filled:3], edges[1:filled:3], edges[2:filled:3], edge_bounds


@_kernel
def _with_room(buffer: np.ndarray, size: int) -> np.ndarray:
    if size <= len(buffer):
        return buffer
    larger = np.empty(2 * size, buffer.dtype)
    for place in range(len(buffer)):
        larger[place] = buffer[place]
    return larger
