"""Puts a schema into JSON and into table rows."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cypher.expressions import identifier
from cypher.kinds import ISO, ValueKind
from cypher.schema import Label, Property, Relationship, Schema

_MAX_EXAMPLE_CHARACTERS = 30
_PROPERTY_COLUMNS = ("property", "count", "kind", "stored as", "examples")
Table = tuple[tuple[str, ...], list[tuple[str, ...]]]


def as_json(schema: Schema) -> dict[str, Any]:
    def fields(group: Label | Relationship) -> dict[str, Any]:
        return vars(group) | {"properties": list(map(_property_json, group.properties))}

    return {
        "labels": list(map(fields, schema.labels)),
        "relationships": [
            fields(each) | {"joins": list(map(asdict, each.joins))} for each in schema.relationships
        ],
        "sampled": schema.sampled,
    }


def as_tables(schema: Schema) -> list[Table]:
    """Each table's columns and rows. A table without rows is left out."""
    joins: list[tuple[str, ...]] = [
        (f"({_token(join.source)})-[{_token(each.type)}]->({_token(join.target)})", _count(join.count, each))
        for each in schema.relationships
        for join in each.joins
    ]
    tables: list[Table] = [
        (("label", "nodes"), [(label.name or "(none)", f"{label.count:,}") for label in schema.labels]),
        (("relationship", "count"), joins),
        (
            ("label", *_PROPERTY_COLUMNS),
            [row for label in schema.labels for row in _property_rows(label.name or "(none)", label)],
        ),
        (
            ("relationship", *_PROPERTY_COLUMNS),
            [row for each in schema.relationships for row in _property_rows(each.type, each)],
        ),
    ]
    return [table for table in tables if table[1]]


def sampling_note(schema: Schema) -> str:
    nodes, edges = (sum(each.sampled for each in groups) for groups in (schema.labels, schema.relationships))
    return (
        f"Properties were read from a sample of {nodes:,} nodes and {edges:,} relationships. "
        "Counts with ~ are estimates, and a rare property or pair of labels may be missing."
    )


def _property_json(found: Property) -> dict[str, Any]:
    fields = {name: getattr(found, name) for name in ("name", "count", "distinct", "types")}
    return fields | _kind_json(found.values) | {"examples": _plain(list(found.examples))}


def _kind_json(values: ValueKind) -> dict[str, Any]:
    items = values.items and _kind_json(values.items)
    return asdict(values) | {"items": items, "day_first": values.day_first, "ambiguous": values.ambiguous}


def _property_rows(owner: str, group: Label | Relationship) -> Iterator[tuple[str, ...]]:
    for found in group.properties:
        kind, types = _kind_text(found.values), " | ".join(found.types)
        yield (
            owner,
            found.name,
            _count(found.count, group),
            kind,
            types,
            ", ".join(map(_example, found.examples)),
        )


def _example(value: Any) -> str:
    text = json.dumps(_plain(value), ensure_ascii=False)
    return (
        text if len(text) <= _MAX_EXAMPLE_CHARACTERS else f"{text[: _MAX_EXAMPLE_CHARACTERS - 2]}…{text[-1]}"
    )


def _kind_text(values: ValueKind) -> str:
    if values.items:
        return f"list of {_kind_text(values.items)}"
    if values.ambiguous:
        both = "day or month first" if values.day_first else f"{values.format} or {values.alternative}"
        return f"{values.kind} (ambiguous: {both})"
    if values.day_first is not None:
        return f"{values.kind} ({'day' if values.day_first else 'month'} first)"
    return values.kind if values.format in (None, ISO, "1234.5") else f"{values.kind} ({values.format})"


def _count(count: int, group: Label | Relationship) -> str:
    return f"{'~' * (group.sampled < group.count)}{count:,}"


def _token(name: str) -> str:
    """A label or a type as it stands in a Cypher pattern."""
    return name and f":{identifier(name)}"


def _plain(value: Any) -> Any:
    if type(value) in (list, bytes):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float) else str(value)
