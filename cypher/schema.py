"""Reads a database's labels, relationships and properties. It only reads, and needs no index or plugin."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from cypher.adhoc import DEFAULT_SECONDS, time_limited
from cypher.connection import Connection, Rows, query_text
from cypher.graph import Graph
from cypher.kinds import ValueKind, infer_kind, is_missing, stored_type

# Past these totals, the largest labels or relationship types are sampled.
MAX_PROPERTY_ELEMENTS = 200_000
MAX_JOIN_RELATIONSHIPS = 1_000_000
MIN_SAMPLE = 200
# The distinct values from which a property's kind is read.
MAX_VALUES = 500
MAX_EXAMPLES = 3
_CUTS = {"max_characters": 200, "max_items": 10, "max_values": MAX_VALUES}
_ENTITY, _MARKER = "Entity", "PipelineGraph"
_BOOKKEEPING = ["id", "key"]
_NODES, _RELATIONSHIPS = "schema_nodes", "schema_relationships"


@dataclass(frozen=True)
class Property:
    name: str
    # The nodes or relationships that have it; an estimate if they were sampled.
    count: int
    # Its different values, among those sampled.
    distinct: int
    # Cypher's types, such as STRING or LIST<FLOAT>. Nearly always one.
    types: tuple[str, ...]
    values: ValueKind
    # The commonest values, as the driver gives them. Long text and long lists are cut.
    examples: tuple[Any, ...]


@dataclass(frozen=True)
class Label:
    # Nodes without a label stand under "". In a graph of entities, those with no other stand under "Entity".
    name: str
    count: int
    # The nodes whose properties were read.
    sampled: int
    properties: tuple[Property, ...]


@dataclass(frozen=True)
class Join:
    """Relationships from nodes of one label to nodes of another. A node counts under each of its labels."""

    source: str
    target: str
    # An estimate if `Schema.sampled`.
    count: int


@dataclass(frozen=True)
class Relationship:
    type: str
    count: int
    # The relationships whose properties were read.
    sampled: int
    properties: tuple[Property, ...]
    joins: tuple[Join, ...]


@dataclass(frozen=True)
class Schema:
    """Labels and relationships are sorted by name, and their counts are exact."""

    labels: tuple[Label, ...]
    relationships: tuple[Relationship, ...]
    # Whether the pipeline loaded the graph. Each node is then an `:Entity`, with `id` and `key` unlisted.
    has_entities: bool

    @property
    def sampled(self) -> bool:
        """Whether a rare property or join may be missing."""
        groups: list[Label | Relationship] = [*self.labels, *self.relationships]
        return any(group.sampled < group.count for group in groups)


def read_schema(graph: Graph, seconds: float = DEFAULT_SECONDS) -> Schema:
    """The schema of a managed graph or of any database. Each of its few queries may take `seconds`."""
    with Connection(graph.address) as connection:
        return _Reader(connection, graph.exists(), seconds).schema()


def read_parts(
    connection: Connection, parts: Sequence[str], parameters: dict[str, Any], seconds: float
) -> Rows:
    """Run the query that these named parts make up."""
    query = "".join(map(query_text, parts))
    return connection.transact(time_limited(lambda work: work.run(query, parameters).values(), seconds))


class _Reader:
    """Each query scans the store once. On Neo4j 5, a query for each label or type would plan for longer."""

    def __init__(self, connection: Connection, has_entities: bool, seconds: float) -> None:
        self._connection, self._has_entities, self._seconds = connection, has_entities, seconds
        self._base = _ENTITY if has_entities else ""

    def schema(self) -> Schema:
        nodes, edges = self._counts(_NODES), self._counts(_RELATIONSHIPS)
        if self._has_entities:
            nodes.pop(_MARKER, None)
        hidden = _BOOKKEEPING if self._has_entities else []
        labels = [
            Label(name or self._base, nodes[name], *found)
            for name, found in self._properties(_NODES, nodes, hidden).items()
        ]
        joins = self._joins(edges)
        relationships = [
            Relationship(name, edges[name], *found, joins.get(name, ()))
            for name, found in self._properties(_RELATIONSHIPS, edges, []).items()
        ]
        labels.sort(key=lambda label: label.name)
        return Schema(tuple(labels), tuple(relationships), self._has_entities)

    def _read(self, *parts: str, **parameters: Any) -> Rows:
        return read_parts(self._connection, parts, {"base": self._base, **_CUTS, **parameters}, self._seconds)

    def _counts(self, elements: str) -> dict[str, int]:
        return dict(sorted(map(tuple, self._read(elements, "schema_counts"))))

    def _joins(self, counts: dict[str, int]) -> dict[str, tuple[Join, ...]]:
        shares = sample_shares(counts, MAX_JOIN_RELATIONSHIPS)
        seen: Counter[str] = Counter()
        pairs: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for name, *ends, count in self._read(_RELATIONSHIPS, "schema_sample", "schema_joins", shares=shares):
            seen[name] += count
            for pair in product(*(sorted(set(labels) - {self._base}) or [self._base] for labels in ends)):
                pairs[name][pair] += count
        return {
            name: tuple(
                Join(source, target, round(count * counts[name] / seen[name]))
                for (source, target), count in sorted(found.items(), key=lambda item: (-item[1], item[0]))
            )
            for name, found in pairs.items()
        }

    def _properties(
        self, elements: str, counts: dict[str, int], hidden: list[str]
    ) -> dict[str, tuple[int, tuple[Property, ...]]]:
        """The size of each owner's sample, and its properties."""
        shares = sample_shares(counts, MAX_PROPERTY_ELEMENTS)
        rows = self._read(elements, "schema_sample", "schema_values", shares=shares, hidden=hidden)
        sampled = {owner: count for owner, key, count, *_ in rows if not key}
        values = {(owner, key): found for owner, key, *_, found in rows}
        properties: dict[str, dict[str, Property]] = {owner: {} for owner in counts}
        unsettled = defaultdict(list)
        for owner, key, count, distinct, found in sorted(rows, key=lambda row: row[:2]):
            # A node file's types are also its labels.
            if key and not (hidden and key == "types" and found == [[owner]]):
                estimate = round(count * counts[owner] / sampled[owner])
                properties[owner][key] = _property(key, estimate, distinct, found)
                kind = properties[owner][key].values.items or properties[owner][key].values
                if kind.ambiguous and kind.day_first:
                    unsettled[owner].append(key)
        # One value outside the sample can settle whether the day comes first.
        for owner, key, telling in (
            self._read(elements, "schema_telling_dates", keys=unsettled) if unsettled else ()
        ):
            kind = infer_kind(values[owner, key] + telling, key)
            properties[owner][key] = replace(properties[owner][key], values=kind)
        return {owner: (sampled.get(owner, 0), tuple(properties[owner].values())) for owner in counts}


def _property(name: str, count: int, distinct: int, values: Sequence[Any]) -> Property:
    examples = sorted(values, key=is_missing)[:MAX_EXAMPLES]
    types = {stored_type(value) for value in values if value != []} or {"LIST"}
    return Property(name, count, distinct, tuple(sorted(types)), infer_kind(values, name), tuple(examples))


def sample_shares(counts: dict[str, int], total: int) -> dict[str, float]:
    """The share of each group to read, so that they come to about `total`. Small groups are read whole."""
    shares = {}
    for done, name in enumerate(sorted(counts, key=counts.__getitem__)):
        size = min(counts[name], max(MIN_SAMPLE, total // (len(counts) - done)))
        shares[name], total = size / counts[name], total - size
    return shares
