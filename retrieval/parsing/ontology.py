"""A graph's schema as the parser sees it: types of node, relations between them, and their attributes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from cypher.kinds import Kind, ValueKind

# The key of the attribute that stands for a start and an end together.
PERIOD = "period"
ORDERED = frozenset((Kind.NUMBER, Kind.YEAR, Kind.DATE, Kind.TIME, Kind.DATETIME))
CALENDAR = frozenset((Kind.YEAR, Kind.DATE, Kind.DATETIME))
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*|\d+")


class Direction(StrEnum):
    OUT = "out"
    IN = "in"
    BOTH = "both"

    @property
    def reverse(self) -> "Direction":
        return {"out": Direction.IN, "in": Direction.OUT}.get(self, self)


class Step(NamedTuple):
    """One hop along a relation, to a node of the type `target`."""

    relation: str
    direction: Direction
    target: str


class Field(NamedTuple):
    """Names an attribute. Its owner is a type of node, or a relation."""

    owner: str
    key: str
    on_relation: bool = False


@dataclass(frozen=True)
class Attribute:
    field: Field
    values: ValueKind
    words: str
    gloss: str = ""
    # Whether its value is what a node is called.
    is_name: bool = False
    # In a graph of triples: the key is a relation, and the values are the names at its far end.
    is_relation: bool = False
    # Whether it is its owner's `name_keys` joined, such as a full name.
    is_joined: bool = False
    # Whether its values are stored as several types.
    is_mixed: bool = False
    # How many different values it has, and whether no two owners share one.
    distinct: int = 0
    is_unique: bool = True
    # The start and the end of a `PERIOD`.
    bounds: tuple[Field, Field] | None = None

    @property
    def scalar(self) -> ValueKind:
        """The kind of its value, or of a list's items."""
        return self.values.items or self.values

    @property
    def kind(self) -> Kind:
        return self.scalar.kind

    @property
    def is_list(self) -> bool:
        return self.is_relation or self.values.kind == Kind.LIST


@dataclass(frozen=True)
class NodeType:
    name: str
    # Empty for a type that was induced from relations. Its gloss is then a few of its names.
    words: str
    gloss: str = ""
    # The label that its nodes have, if any.
    label: str = ""
    # The properties that together say what a node is called, and the one that holds its source's id.
    name_keys: tuple[str, ...] = ()
    id_key: str | None = None
    count: int = 0


@dataclass(frozen=True)
class Relation:
    name: str
    words: str
    # The (source, target) types that it joins.
    joins: tuple[tuple[str, str], ...]
    gloss: str = ""
    # Whether no node is the source of two of its relationships, and whether none is the target of two.
    has_unique_sources: bool = False
    has_unique_targets: bool = False


@dataclass(frozen=True)
class Ontology:
    types: dict[str, NodeType]
    relations: dict[str, Relation]
    attributes: dict[Field, Attribute]
    # Whether the pipeline loaded the graph, so that each node is an `:Entity` with an indexed `name`.
    has_entities: bool = False

    @cached_property
    def steps(self) -> dict[str, list[Step]]:
        """The hops that leave each type."""
        steps: dict[str, list[Step]] = {name: [] for name in self.types}
        for relation in self.relations.values():
            for source, target in relation.joins:
                steps[source].append(Step(relation.name, Direction.OUT, target))
                steps[target].append(Step(relation.name, Direction.IN, source))
                if source == target:
                    steps[source].append(Step(relation.name, Direction.BOTH, target))
        return steps

    def words(self) -> list[str]:
        """What each type, relation and attribute is called."""
        groups = (self.types.values(), self.relations.values(), self.attributes.values())
        return [each.words for group in groups for each in group]

    def attributes_of(self, owner: str, on_relation: bool = False) -> list[Attribute]:
        return self._by_owner.get((owner, on_relation), [])

    @cached_property
    def _by_owner(self) -> dict[tuple[str, bool], list[Attribute]]:
        grouped = defaultdict(list)
        for field, attribute in self.attributes.items():
            grouped[field.owner, field.on_relation].append(attribute)
        return grouped


def name_words(name: str) -> str:
    """A label, type or key as lower-case words: `HAS_PART`, `hasPart` and `has-part` all give "has part"."""
    return " ".join(_WORD.findall(name)).lower() or name
