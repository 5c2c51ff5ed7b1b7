"""Copies the graph of another Neo4j server, in one read transaction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cypher.connection import Connection, query_text
from cypher.external import address_from_environment
from ingest.errors import InputError
from ingest.tables import LABELS, PROPERTY_NAME, TEXT_LIST, TRIPLE, GraphBuilder, GraphTables

if TYPE_CHECKING:
    import neo4j

_BATCH_ROWS = 50_000
_DTYPES: dict[type, Any] = {
    str: pl.String,
    int: pl.Int64,
    float: pl.Float64,
    bool: pl.Boolean,
    list: TEXT_LIST,
}
# The pipeline gives these names a meaning of its own.
_RENAMED = {"id": "source_id", "name": "source_name", "key": "source_key"}


def read(inputs: Sequence[str | Path], *, name_property: str = "name") -> GraphTables:
    if len(inputs) != 1:
        raise InputError("Give one address to copy from, such as bolt://localhost:7687.")
    address = address_from_environment(str(inputs[0]), ("NEO4J_SOURCE", "NEO4J"))

    def copy(transaction: "neo4j.ManagedTransaction") -> GraphTables:
        builder = GraphBuilder()
        nodes = _nodes(transaction.run(query_text("copy_nodes")), name_property, builder)
        edges = transaction.run(query_text("copy_edges"))
        while rows := edges.fetch(_BATCH_ROWS):
            builder.add_edges(
                pl.DataFrame(list(map(tuple, rows)), dict.fromkeys(TRIPLE, pl.String), orient="row")
            )
        return builder.build(nodes, [], keep_keys=False)

    with Connection(lambda: address) as connection:
        return connection.transact(copy)


def _nodes(records: "neo4j.Result", name_property: str, builder: GraphBuilder) -> pl.DataFrame:
    # Each column's values by row.
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    seen: set[str] = set()
    count = 0
    for key, labels, properties in records:
        seen.update(properties)
        name = properties.pop(name_property, "")
        if name == "" or isinstance(name, list | bytes):
            builder.skipped[f"nodes without a {name_property!r}"] += 1
            continue
        labels = sorted(set(labels) - {"Entity"})
        row = {
            "types": labels,
            **_storable(properties, builder),
            "key": key,
            "name": str(name),
            LABELS: labels,
        }
        for column, value in row.items():
            columns[column][count] = value
        count += 1
    if not count:
        found = f"Its nodes have {', '.join(sorted(seen))}." if seen else "It has no nodes with properties."
        raise InputError(f"No node of the source has a {name_property!r}. {found} See --name-property.")
    return pl.DataFrame([_column(name, values, count) for name, values in columns.items()])


def _storable(properties: dict[str, Any], builder: GraphBuilder) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for name, value in properties.items():
        if name in ("aliases", "types"):
            kept[name] = [str(item) for item in (value if isinstance(value, list) else [value])]
        elif not PROPERTY_NAME.fullmatch(name):
            builder.skipped["properties with punctuation in their name"] += 1
        elif isinstance(value, bytes) or (
            isinstance(value, list) and not all(isinstance(item, str) for item in value)
        ):
            builder.skipped["properties that hold bytes or a list of other things than text"] += 1
        else:
            is_plain = type(value) in _DTYPES and not (isinstance(value, float) and math.isinf(value))
            kept[_RENAMED.get(name, name)] = value if is_plain else str(value)
    return kept


def _column(name: str, values: dict[int, Any], count: int) -> pl.Series:
    """A property whose type varies from node to node becomes text."""
    kinds = set(map(type, values.values()))
    if len(kinds) > 1:
        values, kinds = {row: str(value) for row, value in values.items()}, {str}
    return pl.Series(name, [values.get(row) for row in range(count)], dtype=_DTYPES[kinds.pop()])
