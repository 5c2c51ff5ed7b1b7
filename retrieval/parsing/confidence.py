"""How likely a parse is to be right, and what is wrong with one that is not likely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.names.words import STOP_WORDS
from retrieval.parsing.choices import ActionSpace, used_terms
from retrieval.parsing.derivation import Action, Move
from retrieval.parsing.mentions import Linked
from retrieval.parsing.query import GROUPINGS, RANKINGS, Op, Query
from retrieval.parsing.terms import GLUE, MISSING, Terms
from retrieval.parsing.values import Match

_FLOOR = 1e-4
_ASKING = ("what", "which", "who", "where", "when", "how", "describe")
_NEGATIONS = frozenset(
    (
        "not",
        "no",
        "never",
        "without",
        "except",
        "excluding",
        "dont",
        "doesnt",
        "didnt",
        "isnt",
        "arent",
        "wasnt",
        "werent",
        "hasnt",
        "havent",
    )
)
_EXTREMES = frozenset(
    (
        "most",
        "fewest",
        "highest",
        "lowest",
        "largest",
        "smallest",
        "biggest",
        "latest",
        "earliest",
        "oldest",
        "newest",
        "top",
    )
)


class Evidence(NamedTuple):
    """The inputs of the logistic model that gives a parse its confidence."""

    log_probability: float
    log_odds: float
    # Over the question's words: the log-probabilities that the query explains them, and that none is missing.
    explained: float
    least_explained: float
    not_missing: float
    # The least that any word stands for one of the query's attributes that no value points to, or relations.
    attribute_support: float
    relation_support: float
    hops: float
    is_inexact: float
    ignores_value: float
    ignores_cue: float


class Verdict(NamedTuple):
    evidence: Evidence
    # For each word, the probabilities that the query explains it, and that the graph lacks it.
    explained: np.ndarray
    missing: np.ndarray


def judge(
    terms: Terms, linked: Linked, alignment: np.ndarray, actions: Sequence[Action], log_probability: float
) -> Verdict:
    """`alignment` is [words, terms]."""
    used = [action.mention for action in actions if action.mention]
    explained = alignment[:, list({*terms.free, *used_terms(terms, actions)})].sum(1)
    missing, is_free = alignment[:, MISSING].copy(), np.ones(len(alignment), bool)
    ignored = [
        each
        for each in linked.mentions
        if each.is_marked and each.text.lower() not in {other.text.lower() for other in used}
    ]
    for mention in ignored:
        explained[mention.start : mention.end] = alignment[mention.start, GLUE]
    for mention in used:
        (
            explained[mention.start : mention.end],
            missing[mention.start : mention.end],
            is_free[mention.start : mention.end],
        ) = 1, 0, False
    # A value of several words counts once.
    is_first = np.ones(len(alignment), bool)
    for mention in ignored:
        is_first[mention.start + 1 : mention.end] = False
    logs = np.log(explained[is_first].clip(_FLOOR, 1))

    def support(numbers: list[int]) -> float:
        return float(np.log(0.02 + alignment[is_free][:, numbers].max(0, initial=0)).min(initial=0))

    words, ops = (
        {word.key for word, free in zip(linked.words, is_free, strict=True) if free},
        {action.op for action in actions},
    )
    links = [
        action.mention.link(action.field)
        for action in actions
        if action.mention and action.field and action.op == Op.EQUAL
    ]
    probability = float(np.exp(log_probability).clip(_FLOOR, 1 - _FLOOR))
    evidence = Evidence(
        log_probability,
        float(np.log(probability / (1 - probability))),
        float(logs.sum()),
        float(logs.min()),
        float(np.log((1 - missing).clip(_FLOOR, 1)).sum()),
        support([terms.of_field[action.field] for action in actions if action.field and not action.mention]),
        support([terms.of_relation[action.step.relation] for action in actions if action.step]),
        sum(action.step is not None for action in actions),
        any(link and link.match > Match.PLURAL for link in links),
        bool(ignored),
        (bool(words & _NEGATIONS) and not ops & {Move.NOT, Op.AT_MOST, Op.AT_LEAST})
        or (bool(words & _EXTREMES) and ops.isdisjoint((*RANKINGS, *GROUPINGS, Op.AT_MOST))),
    )
    return Verdict(evidence, explained, missing)


def is_echo(space: ActionSpace, linked: Linked, alignment: np.ndarray, query: Query) -> bool:
    """Whether a query only gives back the node that the question names, though the question asks more."""
    if query.head != Op.LIST or len(query.clauses) != 1:
        return False
    (clause,) = query.clauses
    if (
        clause.op != Op.EQUAL
        or clause.of_other
        or clause.negated
        or not clause.field
        or not space.ontology.attributes[clause.field].is_name
    ):
        return False
    own = alignment[:, [space.terms.of_type[query.root], space.terms.of_field[clause.field]]].sum(1)
    return linked.words[0].key in _ASKING and any(
        word.key
        and word.key not in STOP_WORDS
        and own[place] < 0.5
        and not clause.value.start <= place < clause.value.end
        for place, word in enumerate(linked.words)
    )


def confidence(evidence: Evidence, weights: Sequence[float]) -> float:
    """The last of `weights` is the bias."""
    return float(1 / (1 + np.exp(-np.dot([*evidence, 1], weights))))


def why_declined(linked: Linked, verdict: Verdict) -> str:
    def around(place: int, is_bad: np.ndarray) -> str:
        start, end = place, place + 1
        while start and is_bad[start - 1]:
            start -= 1
        while end < len(is_bad) and is_bad[end]:
            end += 1
        return linked.question[linked.words[start].start : linked.words[end - 1].end]

    for mention in linked.mentions:
        if (
            mention.is_unknown
            and not mention.text.islower()
            and verdict.explained[mention.start : mention.end].min() < 0.5
        ):
            return f"The graph has no entity or value “{mention.text}”."
    if verdict.missing.max() > 0.4:
        words = around(int(verdict.missing.argmax()), verdict.missing > 0.4)
        return f"The graph has no relationship, property or value for “{words}”."
    if verdict.explained.min() < 0.4:
        words = around(int(verdict.explained.argmin()), verdict.explained < 0.4)
        return f"No query was found that accounts for “{words}”."
    return "It is not clear which query the question means. Try other words."
