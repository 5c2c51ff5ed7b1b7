"""Lowers the probability of parses that the network is known to favour too much."""

import math
from collections.abc import Sequence

import numpy as np

from retrieval.parsing.choices import ActionSpace
from retrieval.parsing.ontology import Direction, Step
from retrieval.parsing.query import OUTPUTS, RANKINGS, SEARCHES, Clause, Op, Query, walk
from retrieval.parsing.terms import Role
from retrieval.parsing.values import Match

# Each was chosen on dev.
_RIVAL_POWER, _PART_POWER, _LEAF_POWER = 0.7, 0.7, 0.7
_UNUSED_RELATION, _UNUSED_ATTRIBUTE = 0.3, 0.6
_HOP_AGAIN, _HOP_BACK, _DEAD_END = 0.3, 0.45, 0.1
_WORSE_LINK, _SELF_ANSWER, _IDLE_PART = 0.2, 0.2, 0.1
# How many words, in all, must stand for a relation that is followed twice in a row.
_SAID_TWICE = 1.3


def share_kept(
    space: ActionSpace, query: Query, shares: np.ndarray, is_akin: np.ndarray, used: Sequence[int]
) -> float:
    """`shares` and `is_akin` are an `Alignment`'s, less the words of values. `used` are the query's terms."""
    terms, clauses = space.terms, list(walk(query.clauses))
    # "Sold" says all of SOLD, and half of SOLD_ONLINE.
    part_said = np.minimum(1, is_akin.sum(0) / terms.sizes) ** _PART_POWER
    said = 0.02 + np.maximum(shares, 0.8 * is_akin * part_said).max(0, initial=0)
    followed = [terms.of_relation[each.step.relation] for each in clauses if each.step]
    # Of several relations between the same types, the words decide.
    beside_rival = min((said[each] / said[terms.rivals[each]].max() for each in followed), default=1)
    of_unused_words, word_counts = is_akin[~is_akin[:, used].any(1)], np.maximum(shares, is_akin).sum(0)
    in_a_row = _hops_in_a_row(clauses)
    repeats = {
        _HOP_AGAIN if first.direction == second.direction else _HOP_BACK
        for first, second in in_a_row
        if first.relation == second.relation and word_counts[terms.of_relation[first.relation]] < _SAID_TWICE
    }
    factors = [
        beside_rival**_RIVAL_POWER,
        _UNUSED_RELATION ** of_unused_words[:, list(terms.of_relation.values())].any(),
        _UNUSED_ATTRIBUTE ** of_unused_words[:, list(terms.of_field.values())].any(),
        *repeats,
        _DEAD_END ** any(_is_dead_end(space, *hops) for hops in in_a_row),
        _WORSE_LINK ** any(_has_better_link(space, each) for each in clauses),
        _SELF_ANSWER ** _gives_its_own_name(space, query),
        _IDLE_PART
        ** any(map(_shows_what_it_was_given, [query.clauses, *(each.clauses for each in clauses)])),
        _IDLE_PART ** _ranks_in_passing(query),
    ]
    # The noun for a thing also fits its categories, which have no name. A question for these names the link.
    if followed and terms.all[terms.of_type[query.root]].role == Role.INDUCED_LEAF:
        factors.append(min(1, 2 * said[followed[0]]) ** _LEAF_POWER)
    return float(math.prod(factors))


def _hops_in_a_row(clauses: Sequence[Clause]) -> list[tuple[Step, Step]]:
    return [(each.step, then.step) for each in clauses if each.step for then in each.clauses if then.step]


def _is_dead_end(space: ActionSpace, first: Step, second: Step) -> bool:
    """Whether it goes back along a relation that each node has once, as in "a child's other mother"."""
    if first.direction == Direction.BOTH or second[:2] != (first.relation, first.direction.reverse):
        return False
    relation = space.ontology.relations[first.relation]
    return relation.has_unique_sources if first.direction == Direction.IN else relation.has_unique_targets


def _shows_what_it_was_given(clauses: Sequence[Clause]) -> bool:
    """As in "the town of each shop whose town is Ely". `clauses` are those of one node."""
    shown = {each.field for each in clauses if each.op == Op.SHOW}
    return not any(each.is_alternative for each in clauses) and any(
        _is_equal(each) and each.field in shown and each.value.match <= Match.FOLDED for each in clauses
    )


def _ranks_in_passing(query: Query) -> bool:
    """Whether it lists the nodes that the question names, where the ranked ones are what is wanted."""
    further = (each for clause in query.clauses for each in walk(clause.clauses))
    return (
        query.head == Op.LIST
        and any(map(_is_equal, query.clauses))
        and any(each.op in RANKINGS for each in further)
        and not any(each.op in OUTPUTS for each in walk(query.clauses))
    )


def _is_equal(clause: Clause) -> bool:
    return clause.op == Op.EQUAL and clause.field is not None and not (clause.negated or clause.of_other)


def _has_better_link(space: ActionSpace, clause: Clause) -> bool:
    """Whether a value is taken for a part of names, though it is a whole name or in none of these."""
    if not (clause.field and clause.value) or clause.of_other or clause.op not in (Op.EQUAL, *SEARCHES):
        return False
    attributes, link = space.ontology.attributes, clause.value.link(clause.field)
    names = [each.match for each in clause.value.links if attributes[each.field].is_name]
    if not (names and attributes[clause.field].is_name):
        return False
    return link is None or (link.match == Match.PART and min(names) == Match.VERBATIM)


def _gives_its_own_name(space: ActionSpace, query: Query) -> bool:
    """Whether it lists the one node that the question names, if that meets some condition."""
    if query.head != Op.LIST or len(query.clauses) < 2 or any(each.is_alternative for each in query.clauses):
        return False
    return not any(each.op in (*OUTPUTS, Op.EACH) for each in walk(query.clauses)) and any(
        each.field
        and _is_equal(each)
        and (attribute := space.ontology.attributes[each.field]).is_name
        and attribute.is_unique
        and (link := each.value.link(each.field))
        and link.match <= Match.FOLDED
        for each in query.clauses
    )
