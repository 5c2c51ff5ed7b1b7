"""Fetches what questions touch from Neo4j: many nodes a query, each once, in a cache of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from cypher.connection import Connection
from cypher.errors import GraphError
from cypher.graph import GraphInfo

T = TypeVar("T")
_NODES_A_QUERY = 2000
_CACHE_BYTES = 192 * 2**20
_BYTES_AN_ENTRY = 400


class Adjacency(NamedTuple):
    """Compressed rows over `ids`, which is sorted. Only the nodes that were asked for have a filled row."""

    ids: np.ndarray
    offsets: np.ndarray
    # Positions in `ids`, ascending within a row.
    others: np.ndarray
    # Positions in `Neighbours.relations`.
    relations: np.ndarray


class NodeCache(Generic[T]):
    """Answers from memory, and fetches the nodes that it lacks."""

    def __init__(
        self, fetch: Callable[[list[int]], Iterator[tuple[int, T]]], size: Callable[[T], int]
    ) -> None:
        self._fetch = fetch
        self._known: LRUCache[int, T] = LRUCache(_CACHE_BYTES, lambda value: size(value) + _BYTES_AN_ENTRY)

    def __call__(self, nodes: Sequence[int]) -> list[T]:
        found = {node: self._known[node] for node in nodes if node in self._known}
        missing = [node for node in nodes if node not in found]
        for start in range(0, len(missing), _NODES_A_QUERY):
            for node, value in self._fetch(missing[start : start + _NODES_A_QUERY]):
                found[node] = value
                if self._known.getsizeof(value) <= _CACHE_BYTES:
                    self._known[node] = value
        try:
            return [found[node] for node in nodes]
        except KeyError:
            raise GraphError("The graph was edited while it was being read. Run the command again.") from None


class Neighbours:
    """A graph's edges and names, without the relations and hubs that its source marks as ignored."""

    def __init__(self, connection: Connection, info: GraphInfo) -> None:
        self._connection = connection
        in_use = {relation for (relation,) in connection.read("relation_names")}
        self.relations = sorted(in_use - set(info.ignored_relations))
        self._codes = {relation: code for code, relation in enumerate(self.relations)}
        hubs = connection.read("entities_named", names=info.ignored_names) if info.ignored_names else []
        self._ignored = np.array([entity for entity, _ in hubs], np.int64)
        self.names = NodeCache(self._fetch_names, len)
        self._around = NodeCache(lambda ids: self._fetch_edges("neighbours", ids), lambda row: row.nbytes)
        self._outgoing = NodeCache(
            lambda ids: self._fetch_edges("outgoing_edges", ids), lambda row: row.nbytes
        )

    def around(self, nodes: np.ndarray) -> Adjacency:
        """The distinct neighbours, in either direction, of `nodes` (sorted and distinct). No relations."""
        return _compress(nodes, self._around(nodes.tolist()))

    def outgoing(self, nodes: np.ndarray) -> Adjacency:
        """The edges that leave `nodes` (sorted and distinct)."""
        return _compress(nodes, self._outgoing(nodes.tolist()))

    def _fetch_names(self, ids: list[int]) -> Iterator[tuple[int, str]]:
        yield from self._connection.read("entity_names", ids=ids)[0][0]

    def _fetch_edges(self, query: str, ids: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        """For each node an array of its edges' other ends and, below them if the query has any, relations."""
        rows = self._connection.read(query, ids=ids, codes=self._codes)[0][0]
        if not rows:
            return
        nodes, *columns = zip(*rows, strict=True)
        owner = np.repeat(np.arange(len(nodes)), [len(others) for others in columns[0]])
        edges = np.array([[item for items in column for item in items] for column in columns], np.int64)
        kept = ~np.isin(edges[0], self._ignored) & ~np.isin(nodes, self._ignored)[owner]
        owner, edges = owner[kept], edges[:, kept]
        edges = edges[:, np.lexsort((*edges[::-1], owner))]
        bounds = np.searchsorted(owner, np.arange(len(nodes) + 1)).tolist()
        for position, node in enumerate(nodes):
            yield node, edges[:, bounds[position] : bounds[position + 1]].copy()


def _compress(nodes: np.ndarray, rows: list[np.ndarray]) -> Adjacency:
    edges = np.concatenate(rows, axis=1) if rows else np.empty((2, 0), np.int64)
    ids, positions = np.unique(np.concatenate([nodes, edges[0]]), return_inverse=True)
    degrees = np.zeros(len(ids) + 1, np.int64)
    degrees[positions[: len(nodes)] + 1] = [row.shape[1] for row in rows]
    return Adjacency(ids, degrees.cumsum(), positions[len(nodes) :], edges[1:].ravel())
