"""Reads from a graph all that the parser needs: its ontology, and the values that a question may name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from cypher.connection import Connection
from cypher.graph import Graph
from cypher.kinds import ISO, Kind, ValueKind
from cypher.schema import Label, Property, Relationship, Schema, read_parts, read_schema, sample_shares
from ingest.naming import name_keys
from pipeline.errors import PipelineError
from retrieval.parsing.induction import Group, induce
from retrieval.parsing.ontology import (
    CALENDAR,
    ORDERED,
    PERIOD,
    Attribute,
    Field,
    NodeType,
    Ontology,
    Relation,
    name_words,
)
from retrieval.parsing.values import MAX_CHARACTERS

MAX_NODES = 5_000_000
_SECONDS = 600
_MAX_NUMBERS = 5000
_NAME_SAMPLE = 20_000
_MAX_COUNTED = 500_000
_STARTS = {
    "from",
    "start",
    "started",
    "starts",
    "since",
    "begin",
    "began",
    "begins",
    "joined",
    "opened",
    "effective",
}
_ENDS = {
    "to",
    "end",
    "ended",
    "ends",
    "until",
    "till",
    "thru",
    "left",
    "closed",
    "expires",
    "expiry",
    "finish",
    "finished",
}
Values = dict[Field, list[Any]]


@dataclass(frozen=True)
class Survey:
    """In lists, which JSON can hold."""

    types: list[NodeType]
    relations: list[Relation]
    attributes: list[Attribute]
    # For each attribute, its texts, or else its numbers or years.
    values: list[list[str | int | float]]
    has_entities: bool

    @property
    def ontology(self) -> Ontology:
        types, relations = ({each.name: each for each in listed} for listed in (self.types, self.relations))
        return Ontology(types, relations, {each.field: each for each in self.attributes}, self.has_entities)  # type: ignore[arg-type]


def survey(graph: Graph) -> Survey:
    """It only reads, and needs no index or plugin."""
    schema = read_schema(graph, _SECONDS)
    if not schema.labels:
        raise PipelineError(f"{graph.name} is empty.")
    if (size := max(label.count for label in schema.labels)) > MAX_NODES:
        raise PipelineError(
            f"A label may have up to {MAX_NODES:,} nodes, and one in {graph.name} has {size:,}."
        )
    with Connection(graph.address) as connection:
        ontology, values = _Surveyor(
            connection, schema, graph.info().names if schema.has_entities else {}
        ).read()
    attributes = [*ontology.attributes.values(), *_periods(ontology)]
    found = [_indexed(each, values.get(each.field, [])) for each in attributes]
    return Survey(
        list(ontology.types.values()),
        list(ontology.relations.values()),
        attributes,
        found,
        schema.has_entities,
    )


class _Surveyor:
    def __init__(self, connection: Connection, schema: Schema, named_by: dict[str, dict[str, int]]) -> None:
        self._connection, self._schema, self._named_by = connection, schema, named_by
        self._base = "Entity" if schema.has_entities else ""

    def read(self) -> tuple[Ontology, Values]:
        schema, names = self._schema, self._name_keys()
        types = {label.name: self._type(label, names[label.name]) for label in schema.labels}
        attributes = {
            each.field: each for label in schema.labels for each in self._attributes(label, names[label.name])
        }
        relations = {}
        for each in schema.relationships:
            joins = tuple(
                (join.source, join.target)
                for join in each.joins
                if {join.source, join.target} <= types.keys()
            )
            relations[each.type] = Relation(each.type, name_words(each.type), joins)
            attributes |= {found.field: found for found in self._attributes(each, ())}
        values = self._values(attributes)
        (first, *others) = types.values()
        if (
            others
            or not relations
            or len(first.name_keys) != 1
            or first.label not in ("", "Node", "Entity", "Resource", "Thing")
        ):
            return Ontology(types, self._with_cardinality(relations), attributes), values
        return self._induced(first, attributes, values)

    def _with_cardinality(self, relations: dict[str, Relation]) -> dict[str, Relation]:
        """A sample cannot show that ends are unique, so types that are too large to read are left out."""
        counts = {each.type: each.count for each in self._schema.relationships}
        shares = {name: float(share == 1) for name, share in sample_shares(counts, _MAX_COUNTED).items()}
        rows = self._read("schema_relationships", "schema_sample", "distinct_ends", shares=shares)
        return relations | {
            name: replace(relations[name], has_unique_sources=sources, has_unique_targets=targets)
            for name, sources, targets in rows
        }

    def _induced(
        self, only: NodeType, attributes: dict[Field, Attribute], values: Values
    ) -> tuple[Ontology, Values]:
        """Each induced type has all the properties that the graph's nodes have."""
        groups = [Group(*row) for row in self._read("relation_ends", key=only.name_keys[0])]
        induced, found = induce(groups, only.label, only.name_keys[0])
        kept = dict(induced.attributes)
        for field, attribute in attributes.items():
            owners = (
                [field.owner] * (field.owner in induced.relations) if field.on_relation else induced.types
            )
            for own in (field._replace(owner=owner) for owner in owners):
                if own not in kept:
                    kept[own], found[own] = replace(attribute, field=own), values.get(field, [])
        id_key = only.id_key if self._has_keys() else "name"
        types = {name: replace(each, id_key=id_key) for name, each in induced.types.items()}
        return Ontology(types, induced.relations, kept), found

    def _has_keys(self) -> bool:
        """Whether the nodes have ids other than their names. Those of a file of triples do not."""
        return not self._base or bool(self._connection.read("has_keys"))

    def _read(self, *parts: str, **parameters: Any) -> list[list[Any]]:
        return read_parts(
            self._connection,
            parts,
            {"base": self._base, "max_characters": MAX_CHARACTERS, **parameters},
            _SECONDS,
        )

    def _owner(self, label: str) -> str:
        """A label as the schema's queries call it."""
        return "" if label == self._base else label

    def _name_keys(self) -> dict[str, tuple[str, ...]]:
        """For each label, the source's properties that name its nodes."""
        labels = self._schema.labels
        if self._schema.has_entities:
            rules = {
                label.name: self._named_by.get(self._owner(label.name)) or {"name": 1} for label in labels
            }
            return {
                name: tuple(filter(None, max(rule, key=rule.__getitem__).split("+")))
                for name, rule in rules.items()
            }
        keys = {
            label.name: [each.name for each in label.properties if "STRING" in each.types] for label in labels
        }
        shares = sample_shares({label.name: label.count for label in labels}, _NAME_SAMPLE)
        rows = dict(
            map(tuple, self._read("schema_nodes", "schema_sample", "sample_rows", shares=shares, keys=keys))
        )
        return {
            name: name_keys(
                name, pl.DataFrame(rows.get(name, []), dict.fromkeys(own, pl.String), orient="row")
            )
            if own
            else ()
            for name, own in keys.items()
        }

    def _type(self, label: Label, names: tuple[str, ...]) -> NodeType:
        words = name_words(self._owner(label.name) or "thing")
        if self._schema.has_entities:
            return NodeType(label.name, words, "", label.name, ("name",), "key", label.count)
        ids = [
            each.name
            for each in label.properties
            if re.fullmatch(rf"({re.escape(words)} )?(id|uuid|uid|key)", name_words(each.name))
            and each.distinct >= label.sampled
        ]
        return NodeType(label.name, words, "", label.name, names, next(iter(ids), None), label.count)

    def _attributes(self, owner: Label | Relationship, names: tuple[str, ...]) -> Iterator[Attribute]:
        is_ours = self._schema.has_entities and isinstance(owner, Label)
        for each in owner.properties:
            field = (
                Field(owner.name, each.name)
                if isinstance(owner, Label)
                else Field(owner.type, each.name, True)
            )
            words = name_words(re.sub("^source_(?=id$|key$|name$)", "", each.name) if is_ours else each.name)
            found = Attribute(
                field, _kind(each), words, is_name=names == (each.name,), distinct=each.distinct
            )
            found = replace(
                found,
                is_mixed=len(each.types) > 1 and not found.is_list,
                is_unique=each.distinct >= min(each.count, owner.sampled),
            )
            if is_ours and each.name == "name" and names != ("name",):
                # Our `name` is then a copy of another property, several joined, or made from the id.
                if len(names) == 1:
                    continue
                found = replace(
                    found, words="full name" if names else "id", is_name=True, is_joined=bool(names)
                )
            # A list of fractions is an embedding.
            if each.types != ("LIST<FLOAT>",):
                yield replace(found, is_name=True) if is_ours and each.name == "aliases" else found
        if len(names) > 1 and not is_ours and isinstance(owner, Label):
            yield Attribute(
                Field(owner.name, "+".join(names)),
                ValueKind(Kind.TEXT),
                "full name",
                is_name=True,
                is_joined=True,
                distinct=owner.count,
            )

    def _values(self, attributes: dict[Field, Attribute]) -> Values:
        values: Values = {}
        for on_relation, elements in ((False, "schema_nodes"), (True, "schema_relationships")):
            limits: dict[str, dict[str, int]] = {}
            for field, each in attributes.items():
                if field.on_relation == on_relation and each.kind in (Kind.TEXT, *ORDERED):
                    owner = field.owner if on_relation else self._owner(field.owner)
                    limits.setdefault(owner, {})[field.key] = (
                        MAX_NODES if each.kind == Kind.TEXT else _MAX_NUMBERS
                    )
            for owner, key, found in self._read(elements, "distinct_values", limits=limits) if limits else ():
                values[Field(owner or self._base, key, on_relation)] = found
        for field in (field for field, each in attributes.items() if each.is_joined and field not in values):
            keys, shares = (
                {field.owner: field.key.split("+")},
                {label.name: float(label.name == field.owner) for label in self._schema.labels},
            )
            rows = dict(
                map(
                    tuple,
                    self._read("schema_nodes", "schema_sample", "sample_rows", shares=shares, keys=keys),
                )
            )
            values[field] = sorted({" ".join(row) for row in rows[field.owner] if all(row)})
        return values


def _kind(found: Property) -> ValueKind:
    values = {str(each).lower() for each in found.examples}
    is_flag = (
        found.distinct <= 2 and values <= {"0", "1"} and re.match("(is|has|can) ", name_words(found.name))
    )
    if is_flag or (found.distinct == 2 and values == {"y", "n"}):
        return ValueKind(Kind.BOOLEAN, "yes/no")
    # Stored dates that stand among texts are compared as text too.
    is_mixed = len(found.types) > 1 and found.values.kind in (Kind.DATE, Kind.DATETIME)
    return replace(found.values, format=found.values.format or ISO) if is_mixed else found.values


def _periods(ontology: Ontology) -> Iterator[Attribute]:
    for owner, on_relation in dict.fromkeys(field[::2] for field in ontology.attributes):
        dated = [
            each
            for each in ontology.attributes_of(owner, on_relation)
            if each.kind in CALENDAR and not each.is_list
        ]
        start, end = (
            next((each for each in dated if words & set(each.words.split())), None)
            for words in (_STARTS, _ENDS)
        )
        field = Field(owner, PERIOD, on_relation)
        if start and end and start != end and field not in ontology.attributes:
            yield Attribute(field, start.values, PERIOD, bounds=(start.field, end.field))


def _indexed(attribute: Attribute, values: list[Any]) -> list[Any]:
    if attribute.kind == Kind.TEXT:
        return list(map(str, values))
    parsed = map((attribute.values.items or attribute.values).parse, values)
    numbers = {getattr(value, "year", value) for value in parsed}
    return sorted(
        number for number in numbers if isinstance(number, int | float) and abs(number) < float("inf")
    )
