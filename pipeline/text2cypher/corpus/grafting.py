"""A small domain in which several relationships join the same two labels. Only words tell them apart."""

import random
from collections.abc import Sequence

from pipeline.text2cypher.corpus.domain import Domain, Relationship
from retrieval.names.words import STOP_WORDS
from retrieval.parsing.ontology import Field

_RIVALS = 3
_TRIES = 200


def grafted(domain: Domain, donors: Sequence[Domain], rng: random.Random) -> Domain:
    """One of the domain's relationships, a neighbour of it, and rivals from `donors`. It has no questions."""
    own = domain.relationships
    (first,) = rng.choices(
        list(own), [1 + 4 * _has_roles(each) * (each.source != each.target) for each in own.values()]
    )
    ends = own[first].source, own[first].target
    near = [name for name, each in own.items() if {each.source, each.target} & set(ends)]
    names = [name for name in near if {own[name].source, own[name].target} == set(ends)] + [rng.choice(near)]
    kept = {name: own[name] for name in names}
    said = set().union(*(domain.vocabulary[Field(name, "", True)] for name in names)) - STOP_WORDS
    for donor in rng.choices(donors, k=_TRIES):
        name, other = rng.choice(list(donor.relationships.items()))
        words = donor.vocabulary[Field(name, "", True)] - STOP_WORDS
        source, target = ends[:: rng.choice([1, -1])]
        fits = all(
            donor.labels[theirs].is_person == domain.labels[ours].is_person
            for theirs, ours in ((other.source, source), (other.target, target))
        )
        is_wanted = sum({each.source, each.target} == set(ends) for each in kept.values()) < _RIVALS
        if (
            is_wanted
            and fits
            and _has_roles(other)
            and not other.is_symmetric
            and name not in kept
            and said.isdisjoint(words)
        ):
            kept[name], said = (
                other.model_copy(update={"source": source, "target": target, "properties": {}}),
                said | words,
            )
    used = {end for each in kept.values() for end in (each.source, each.target)}
    return Domain.model_construct(
        labels={name: each for name, each in domain.labels.items() if name in used}, relationships=kept
    )


def _has_roles(relationship: Relationship) -> bool:
    return bool(relationship.forward and (relationship.source_roles or relationship.target_roles))
