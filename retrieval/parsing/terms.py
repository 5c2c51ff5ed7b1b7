"""The words of a schema. Each word of a question is aligned with one of these terms, or with none."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from retrieval.names.words import FUNCTION_WORDS, lower_words
from retrieval.parsing.ontology import Direction, Field, Ontology

# Two places before the terms: a word that only holds the question together, and one that the graph lacks.
GLUE, MISSING = 0, 1
MAX_DISTANCE = 4
_MAX_PROFILE = 12


class Role(IntEnum):
    NONE = 0
    LABEL = 1
    INDUCED_TYPE = 2
    RELATION = 3
    ATTRIBUTE = 4
    # An induced type that relations only lead to.
    INDUCED_LEAF = 5


INDUCED = (Role.INDUCED_TYPE, Role.INDUCED_LEAF)


class Term(NamedTuple):
    role: Role
    words: str
    gloss: str


class Terms:
    """Numbers the terms. Attributes that are called the same share one."""

    def __init__(self, ontology: Ontology) -> None:
        numbers = {Term(Role.NONE, name, ""): number for number, name in enumerate(("glue", "missing"))}

        def number(role: Role, words: str, gloss: str) -> int:
            return numbers.setdefault(Term(role, words, gloss), len(numbers))

        self.of_type = {name: number(*_type_term(ontology, name)) for name in ontology.types}
        self.of_relation = {
            name: number(Role.RELATION, each.words, each.gloss) for name, each in ontology.relations.items()
        }
        self.of_field = {
            field: number(Role.ATTRIBUTE, each.words, each.gloss)
            for field, each in ontology.attributes.items()
        }
        self.all = list(numbers)
        # A noun for a type that has no name cannot be told from one for another, so it is always explained.
        self.free = [GLUE, *(number for term, number in numbers.items() if term.role in INDUCED)]
        # How many words each name has, of those that mean something.
        self.sizes = np.array([len(set(lower_words(term.words)) - FUNCTION_WORDS) or 1 for term in self.all])
        self.rivals = self._rivals(ontology)
        self.type_index = {name: index for index, name in enumerate(ontology.types)}
        self.distances = self._distances(ontology)
        # [terms, 2 * types]: the terms of a type's own attributes and relations, then those a hop further.
        own = np.zeros((len(self.all), len(self.type_index)), np.float32)
        for name, index in self.type_index.items():
            own[[self.of_field[each.field] for each in ontology.attributes_of(name)], index] = 1
            own[[self.of_relation[step.relation] for step in ontology.steps[name]], index] = 1
        named = own.copy()
        named[list(self.of_type.values()), list(self.type_index.values())] = 1
        self.nearby = np.hstack([own, (named @ (self.distances == 1) > 0) & (named == 0)])

    def of_owner(self, field: Field) -> int:
        return (self.of_relation if field.on_relation else self.of_type)[field.owner]

    def _rivals(self, ontology: Ontology) -> dict[int, list[int]]:
        """For each relation's term: itself, and those of the other relations between the same types."""
        between: dict[frozenset[str], set[int]] = defaultdict(set)
        for name, each in ontology.relations.items():
            for ends in each.joins:
                between[frozenset(ends)].add(self.of_relation[name])
        by_joins = {
            joins: list(set().union(*(between[frozenset(ends)] for ends in joins)))
            for joins in {each.joins for each in ontology.relations.values()}
        }
        return {self.of_relation[name]: by_joins[each.joins] for name, each in ontology.relations.items()}

    def _distances(self, ontology: Ontology) -> np.ndarray:
        """The hops between each two types, up to `MAX_DISTANCE`."""
        adjacent = np.eye(len(self.type_index), dtype=np.float32)
        for name, steps in ontology.steps.items():
            adjacent[self.type_index[name], [self.type_index[step.target] for step in steps]] = 1
        reached, distances = np.eye(len(adjacent), dtype=np.float32), np.zeros(adjacent.shape, np.int64)
        for _ in range(MAX_DISTANCE):
            distances += reached == 0
            reached = np.minimum(reached @ adjacent, 1)
        return distances


def _type_term(ontology: Ontology, name: str) -> Term:
    """A type that has no name is known by its relations, and by the examples in its gloss."""
    node, steps = ontology.types[name], ontology.steps[name]
    if node.words:
        return Term(Role.LABEL, node.words, node.gloss)
    own = [each.words for each in ontology.attributes_of(name) if not each.is_name]
    words = list(dict.fromkeys([*(ontology.relations[step.relation].words for step in steps), *own]))
    is_source = own or any(step.direction == Direction.OUT for step in steps)
    return Term(
        Role.INDUCED_TYPE if is_source else Role.INDUCED_LEAF, ", ".join(words[:_MAX_PROFILE]), node.gloss
    )
