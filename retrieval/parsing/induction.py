"""Gives types to a graph of bare triples, from the relations that its nodes share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import networkx

from cypher.kinds import Kind, ValueKind, infer_kind
from cypher.schema import MAX_VALUES
from retrieval.parsing.ontology import Attribute, Field, NodeType, Ontology, Relation, name_words

# Two ends of relations are of one type if this share of the smaller one's nodes are at both. If the other is
# far larger, a few may be there only because two things have one name, and so it takes half.
_MIN_OVERLAP = 0.1
_FAR_LARGER = 20
_EXAMPLES = 3
# A relation, and whether it is the end that the relation leaves.
End = tuple[str, bool]


class Group(NamedTuple):
    """The nodes that are at exactly these ends."""

    leaving: Sequence[str]
    reaching: Sequence[str]
    names: Sequence[str]


def induce(groups: Sequence[Group], label: str, name_key: str) -> tuple[Ontology, dict[Field, list[Any]]]:
    """The ontology, and its attributes' values. A relation that leads to numbers or dates is an attribute."""
    members: dict[End, list[str]] = defaultdict(list)
    shared: Counter[tuple[End, End]] = Counter()
    for leaving, reaching, names in groups:
        ends = [*((name, True) for name in leaving), *((name, False) for name in reaching)]
        for end in ends:
            members[end] += names
        shared.update(dict.fromkeys(combinations(sorted(ends), 2), len(names)))
    kinds = {name: _kind(name, names) for (name, is_source), names in members.items() if not is_source}
    leaves = {
        name: sum(len(each.names) for each in groups if name in each.reaching and not each.leaving)
        for name, kind in kinds.items()
        if kind.kind != Kind.TEXT
    }
    literals = {name for name, count in leaves.items() if count > len(members[name, False]) / 2}

    overlaps = networkx.Graph()
    overlaps.add_nodes_from(end for end in sorted(members) if end[1] or end[0] not in literals)
    for pair, count in shared.items():
        small, large = sorted(len(members[end]) for end in pair)
        if all(map(overlaps.has_node, pair)) and count >= small * (
            _MIN_OVERLAP if large < _FAR_LARGER * small else 0.5
        ):
            overlaps.add_edge(*pair)
    types, attributes, values = {}, {}, {}
    type_of: dict[End, str] = {}
    for component in map(sorted, networkx.connected_components(overlaps)):
        relation, is_source = largest = max(component, key=lambda end: len(members[end]))
        name = f"{'source' if is_source else 'target'} of {relation}"
        type_of |= dict.fromkeys(component, name)
        field = Field(name, name_key)
        values[field] = sorted({each for end in component for each in members[end]})
        examples = sorted(members[largest])[
            len(members[largest]) // (2 * _EXAMPLES) :: len(members[largest]) // _EXAMPLES or 1
        ]
        types[name] = NodeType(
            name, "", ", ".join(examples[:_EXAMPLES]), label, (name_key,), count=len(values[field])
        )
        attributes[field] = Attribute(
            field, ValueKind(Kind.TEXT), "name", is_name=True, distinct=len(values[field])
        )
    relations = {}
    for name in sorted(kinds.keys() & {name for name, is_source in type_of if is_source}):
        if name in literals:
            field = Field(type_of[name, True], name)
            attributes[field], values[field] = (
                Attribute(field, kinds[name], name_words(name), is_relation=True),
                members[name, False],
            )
        else:
            relations[name] = Relation(name, name_words(name), ((type_of[name, True], type_of[name, False]),))
    return Ontology(types, relations, attributes), values


def _kind(relation: str, names: Sequence[str]) -> ValueKind:
    return infer_kind(names[:: len(names) // MAX_VALUES + 1], relation)
