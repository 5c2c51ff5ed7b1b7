"""Ranks facts for a question: the paths that its readings follow, then what surrounds its names."""

import datetime
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cypher.errors import LimitError
from pipeline.text2cypher.facts import Element, read_facts
from pipeline.text2cypher.ranking import Candidate
from pipeline.text2cypher.reply import Fact
from pipeline.text2cypher.view import View
from retrieval.parsing.evidence import evidence_cypher
from retrieval.parsing.mentions import Linked
from retrieval.parsing.ontology import Field
from retrieval.parsing.query import Clause, Op, Query, walk
from retrieval.parsing.reading import to_english
from retrieval.parsing.values import Match

_SECONDS = 5
_MAX_READINGS = 3
_MIN_READING = 0.05
_MAX_SEED_QUERIES = 4
_MAX_SEEDS = 5
# How many relationships are looked at around a named node, and around each of its neighbours.
_SCANNED = (5000, 100)
_MAX_NEIGHBOURS = 12
# The score of a fact about a named node, and what a hop further leaves of it. A sure reading's path has 1.
_AROUND, _FURTHER = 0.25, 0.3
# The weight of a relationship that no word of the question stands for.
_UNSAID = 0.3


class _Group(NamedTuple):
    """Facts that are of use only together, as a path's are."""

    score: float
    elements: list[Element]


class Retriever:
    """For one question. `shares` has, for each word and term, the chance that the word stands for it."""

    def __init__(self, view: View, linked: Linked, shares: np.ndarray, limit: int) -> None:
        self._view, self._linked, self._said, self._limit = view, linked, shares.max(0), limit

    def facts(self, candidates: Sequence[Candidate]) -> list[Fact]:
        readings = [each for each in candidates[:_MAX_READINGS] if each.confidence >= _MIN_READING]
        with ThreadPoolExecutor(1) as pool:
            # Both mostly wait for the server.
            along = pool.submit(lambda: list(self._along(readings)))
            around = list(self._around())
            groups = along.result() + around
        groups.sort(key=lambda group: -group.score)
        # Some nodes have nothing to tell, so more are read than are needed.
        wanted = _within(groups, 2 * self._limit)
        found = read_facts(self._view, list(wanted), self._weight) if wanted else {}
        computed = list(self._computed(readings[0])) if readings else []
        # Parallel relationships may read alike.
        first = {found[each].text: each for each in reversed(wanted) if each in found}
        groups = [
            _Group(score, [first[found[each].text] for each in elements if each in found])
            for score, elements in groups
            if all(each in wanted for each in elements)
        ]
        scores = _within(groups, self._limit - len(computed))
        return computed + [replace(found[each], score=round(score, 4)) for each, score in scores.items()]

    def _computed(self, best: Candidate) -> Iterator[Fact]:
        """A count, a ranking or an absence cannot be seen in a few facts, so it is told as one."""
        query = best.parse.query
        is_plain = all(
            each.op == Op.SHOW or (each.is_filter and not each.negated) for each in walk(query.clauses)
        )
        if best.confidence >= 0.5 and not (query.head == Op.LIST and is_plain):
            with suppress(LimitError):
                answer = self._view.run(query, seconds=_SECONDS).answer
                more = f"; and {len(answer) - self._limit:,} more" * (len(answer) > self._limit)
                listed = "; ".join(answer[: self._limit]) or "none"
                yield Fact(f"{to_english(query, self._view.ontology)[:-1]}: {listed}{more}.", None, [], 1.0)

    def _along(self, readings: Sequence[Candidate]) -> Iterator[_Group]:
        for each in readings:
            for place, (root, edges, described) in enumerate(self._matches(each.parse.query, self._limit)):
                elements = [Element(id, True) for id in reversed(edges)]
                elements += [Element(id, False) for id in described]
                yield _Group(each.confidence / (1 + place / 10), elements or [Element(root, False)])

    def _around(self) -> Iterator[_Group]:
        paths = {id: _Group(_AROUND * weight, []) for id, weight in self._seeds().items()}
        yield from (_Group(score, [Element(id, False)]) for id, (score, _) in paths.items())
        seen = set(paths)
        for scanned in _SCANNED:
            reached: dict[str, _Group] = {}
            ids = sorted(paths, key=lambda id: -paths[id].score)[:_MAX_NEIGHBOURS]
            rows = (
                self._view.read("fact_neighbours", ids=ids, scanned=scanned, limit=self._limit)
                if ids
                else [[[]]]
            )
            for id, relation, count, edges in rows[0][0]:
                # One of many says little.
                score = paths[id].score * self._weight(Field(relation, "", True)) / (1 + math.log10(count))
                for place, (edge, far) in enumerate(edges):
                    path = _Group(score / (1 + place / 3), [*paths[id].elements, Element(edge, True)])
                    yield path
                    if far not in seen:
                        seen.add(far)
                        reached[far] = path._replace(score=_FURTHER * path.score)
                        yield _Group(reached[far].score, [*path.elements, Element(far, False)])
            paths = reached

    def _seeds(self) -> dict[str, float]:
        """The nodes that the question names. A plain word that happens to match counts for less."""
        weights: dict[Query, float] = {}
        mentions = [each for each in self._linked.mentions if each.links]
        # Beside a name, a plain word that is only part of other names brings noise, and costs a scan.
        for mention in [each for each in mentions if each.is_marked or each.match < Match.PART] or mentions:
            for link in mention.links:
                if link.match == mention.match and not link.field.on_relation:
                    is_name = self._view.ontology.attributes[link.field].is_name
                    query = Query(Op.LIST, link.field.owner, (Clause(Op.EQUAL, link.field, mention),))
                    weights[query] = (1 if mention.is_marked else 0.4) * (1 if is_name else 0.5)
        seeds: dict[str, float] = {}
        for query in sorted(weights, key=lambda each: -weights[each])[:_MAX_SEED_QUERIES]:
            rows = self._matches(query, _MAX_SEEDS)
            for root, _, _ in rows:
                seeds.setdefault(root, weights[query] / math.sqrt(len(rows)))
        return seeds

    def _matches(self, query: Query, limit: int) -> list[list]:
        with suppress(LimitError):
            if cypher := evidence_cypher(query, self._view.ontology, datetime.date.today(), limit):
                return self._view.rows(cypher, _SECONDS).rows
        return []

    def _weight(self, field: Field) -> float:
        """How far the question speaks of an attribute, or with no key of a relation."""
        terms = self._view.space.terms
        term = terms.of_field.get(field) if field.key else terms.of_relation.get(field.owner)
        return _UNSAID + (1 - _UNSAID) * (0 if term is None else float(self._said[term]))


def _within(groups: Sequence[_Group], limit: int) -> dict[Element, float]:
    """The elements of the first groups that fit whole, each with the score of its first group."""
    scores: dict[Element, float] = {}
    for score, elements in groups:
        new = dict.fromkeys((each for each in elements if each not in scores), score)
        if len(scores) + len(new) <= limit:
            scores |= new
    return scores
