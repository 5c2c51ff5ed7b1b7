"""Lowers the probability of parses that the network is known to favour too much."""

import math
from collections.abc import Sequence

import numpy as np

from retrieval.parsing.choices import ActionSpace
from retrieval.parsing.query import OUTPUTS, SEARCHES, Clause, Op, Query, walk
from retrieval.parsing.terms import Role
from retrieval.parsing.values import Match

# Each was chosen on dev.
_RIVAL_POWER, _PASSED_OVER = 0.7, 0.3
_WORSE_LINK, _SELF_ANSWER, _LEAF_POWER = 0.2, 0.2, 0.7


def share_kept(
    space: ActionSpace, query: Query, shares: np.ndarray, is_akin: np.ndarray, used: Sequence[int]
) -> float:
    """`shares` and `is_akin` are an `Alignment`'s, less the words of values. `used` are the query's terms."""
    terms, clauses = space.terms, list(walk(query.clauses))
    said = 0.02 + np.maximum(shares, 0.8 * is_akin).max(0, initial=0)
    followed = [terms.of_relation[each.step.relation] for each in clauses if each.step]
    # Of several relations between the same types, the words decide.
    beside_rival = min((said[each] / said[terms.rivals[each]].max() for each in followed), default=1)
    passes_over = (is_akin[:, list(terms.of_relation.values())].any(1) & ~is_akin[:, used].any(1)).any()
    factors = [
        beside_rival**_RIVAL_POWER,
        _PASSED_OVER**passes_over,
        _WORSE_LINK ** any(_has_better_link(space, each) for each in clauses),
        _SELF_ANSWER ** _gives_its_own_name(space, query),
    ]
    # The noun for a thing also fits its categories, which have no name. A question for these names the link.
    if followed and terms.all[terms.of_type[query.root]].role == Role.INDUCED_LEAF:
        factors.append(min(1, 2 * said[followed[0]]) ** _LEAF_POWER)
    return float(math.prod(factors))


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
        each.op == Op.EQUAL
        and each.field
        and not (each.negated or each.of_other)
        and (attribute := space.ontology.attributes[each.field]).is_name
        and attribute.is_unique
        and (link := each.value.link(each.field))
        and link.match <= Match.FOLDED
        for each in query.clauses
    )
