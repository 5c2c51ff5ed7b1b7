"""Fetches everything within two hops of a topic: the candidate answers, with types, paths and context."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cypher.connection import Connection
from retrieval.neighbours import NodeCache
from retrieval.open.catalogue import Catalogue
from retrieval.open.dates import Period, marks_end, period_of, year_in

TYPES_A_NODE = 3
MARKS_A_NODE = 16
# Freebase notes on a CVT which of its fields were reviewed and which have no value.
_NOTATION = "freebase.valuenotation."
_NO_VALUE = f"{_NOTATION}has_no_value"
NONE = -1

# A relation's code, whether the other ends are CVTs, and their ids.
_Edges = list[tuple[int, bool, list[int]]]
_Node = tuple[str, _Edges]


@dataclass(frozen=True)
class CandidateRules:
    # "auto" is "cvt" on a graph that has CVTs and "any" on one that has none.
    second_hop: Literal["auto", "cvt", "any", "none"]
    # Of one node's edges of one relation and direction, how many are followed: those to the lowest ids.
    first_hop_cap: int
    second_hop_cap: int
    # How many middle nodes are opened and how many facts kept, taking from each relation path in turn.
    most_middles: int
    most_facts: int
    # A regular expression for the relations that lead to no answer.
    skipped_relations: str


@dataclass(frozen=True)
class Candidates:
    """One topic's facts. A fact is one way from the topic to a candidate. Node 0 is the topic."""

    ids: np.ndarray  # [nodes]
    names: list[str]  # empty for a CVT
    # The topic's and the middle nodes' names as the graph has them. Those nodes come first.
    middle_names: list[str]
    types: np.ndarray  # [nodes, TYPES_A_NODE], places in the catalogue, padded with 0
    periods: np.ndarray  # [nodes, 2]
    # [paths, 2]: each hop's relation, twice its place in the catalogue plus 1 if followed backwards, or NONE.
    paths: np.ndarray
    facts: np.ndarray  # [facts, 3]: path, middle node or NONE, candidate node; sorted by path
    # [middle nodes + 1, MARKS_A_NODE]: checksums of a middle node's fields and values, padded with 0.
    marks: np.ndarray


class _Details(NamedTuple):
    name: str
    types: tuple[int, ...]
    period: Period


_BLANK = _Details("", (0,) * TYPES_A_NODE, Period())


class _Walk(NamedTuple):
    topic: int
    # First relation, second relation, middle id, candidate id.
    facts: list[tuple[int, int, int | None, int]]
    # Each middle node's outgoing edges, as (relation code, id or None for a CVT).
    middles: dict[int, list[tuple[int, int | None]]]
    cvts: set[int]


class CandidateSource:
    def __init__(self, connection: Connection, catalogue: Catalogue, rules: CandidateRules) -> None:
        self._connection, self._catalogue, self._rules = connection, catalogue, rules
        automatic = "cvt" if catalogue.has_cvts else "any"
        self._second_hop = automatic if rules.second_hop == "auto" else rules.second_hop
        skipped = re.compile(rules.skipped_relations or "$^")
        codes = {relation: 2 * place for place, relation in enumerate(catalogue.relations)}
        followed = {relation: code for relation, code in codes.items() if not skipped.match(relation)}
        noted = {relation: code for relation, code in codes.items() if relation.startswith(_NOTATION)}
        self._notations = set(noted.values()) - set(followed.values())
        self._no_value = codes.get(_NO_VALUE)
        self._checksums = [zlib.crc32(relation.encode()) for relation in catalogue.relations]
        self._type_places = {kind: place for place, kind in enumerate(catalogue.types)}
        self._first_edges = self._edge_cache(followed, rules.first_hop_cap)
        self._second_edges = self._edge_cache(followed | noted, rules.second_hop_cap)
        self._details = NodeCache(self._fetch_details, lambda details: len(details.name))

    def fetch(self, topics: Sequence[int]) -> list[Candidates]:
        """A few queries serve all `topics`, so ask for a few hundred at once."""
        around = [edges for _, edges in self._first_edges(topics)]
        entries = [self._entries(topic, edges) for topic, edges in zip(topics, around, strict=True)]
        middles = list({middle for found in entries for _, _, middle in found})
        beyond = dict(zip(middles, self._second_edges(middles), strict=True))
        walks = [self._walk(*parts, beyond) for parts in zip(topics, around, entries, strict=True)]
        named = list({node for walk in walks for node in _named_nodes(walk)})
        details = dict(zip(named, self._details(named), strict=True))
        return [self._assemble(walk, beyond, details) for walk in walks]

    def _entries(self, topic: int, edges: _Edges) -> list[tuple[int, bool, int]]:
        """The first hops that go on. Freebase stores most edges both ways, so a CVT is entered only once."""
        entered: set[int] = set()
        entries = []
        for code, is_cvt, others in edges:
            if self._second_hop == "any" or (self._second_hop == "cvt" and is_cvt):
                new = [other for other in others if other not in entered and other != topic]
                entries += [(rank, code, is_cvt, other) for rank, other in enumerate(new)]
                entered.update(new if is_cvt else ())
        return [entry[1:] for entry in sorted(entries)[: self._rules.most_middles]]

    def _walk(
        self, topic: int, edges: _Edges, entries: list[tuple[int, bool, int]], beyond: dict[int, _Node]
    ) -> _Walk:
        walk = _Walk(topic, [], {}, {middle for _, is_cvt, middle in entries if is_cvt})
        walk.facts.extend(
            (code, NONE, None, end) for code, is_cvt, ends in edges if not is_cvt for end in ends
        )
        for first, through_cvt, middle in entries:
            fields = walk.middles[middle] = []
            reached = set()
            for second, is_cvt, ends in beyond[middle][1]:
                backwards = second & 1
                for end in ends:
                    if not backwards:
                        fields.append((second, None if is_cvt or end == topic else end))
                    if is_cvt or end == topic or second - backwards in self._notations:
                        continue
                    if not (through_cvt and backwards and end in reached):
                        reached.add(end)
                        walk.facts.append((first, second, middle, end))
        return walk

    def _assemble(self, walk: _Walk, beyond: dict[int, _Node], details: dict[int, _Details]) -> Candidates:
        places = {node: place for place, node in enumerate([walk.topic, *walk.middles])}
        rows = [
            (first, second, NONE if middle is None else places[middle], places.setdefault(end, len(places)))
            for first, second, middle, end in walk.facts
        ]
        facts = np.array(rows, np.int32).reshape(-1, 4)
        facts = facts[np.lexsort((facts[:, 1], facts[:, 0]))]
        opens_path = np.diff(facts[:, :2], axis=0, prepend=NONE - 1).any(axis=1)
        path = opens_path.cumsum(dtype=np.int32) - 1
        kept = np.sort(np.argsort(rank_in_group(path), kind="stable")[: self._rules.most_facts])
        nodes = [
            self._describe_cvt(walk.middles[node], details) if node in walk.cvts else details[node]
            for node in places
        ]
        marks = np.zeros((len(walk.middles) + 1, MARKS_A_NODE), np.uint32)
        for place, fields in enumerate(walk.middles.values(), start=1):
            found = {self._checksums[code >> 1] for code, _ in fields}.union(
                zlib.crc32(details[end].name.encode(), self._checksums[code >> 1])
                for code, end in fields[:MARKS_A_NODE]
                if end is not None
            )
            marks[place, : len(found)] = sorted(found)[:MARKS_A_NODE]
        return Candidates(
            ids=np.array(list(places), np.int64),
            names=[node.name for node in nodes],
            middle_names=[nodes[0].name, *(beyond[middle][0] for middle in walk.middles)],
            types=np.array([node.types for node in nodes], np.int32),
            periods=np.array([node.period for node in nodes], np.float32),
            paths=facts[opens_path, :2],
            facts=np.column_stack([path, facts[:, 2:]])[kept],
            marks=marks,
        )

    def _describe_cvt(self, fields: list[tuple[int, int | None]], details: dict[int, _Details]) -> _Details:
        """Dated by its date fields, or else by a year in one of its values, such as "2008 NBA Finals"."""
        relations, dated = self._catalogue.relations, self._catalogue.date_relations
        values = [(code, details[end]) for code, end in fields if end is not None]
        if not values:
            return _BLANK
        period = period_of(
            (relations[code >> 1], value.name) for code, value in values if relations[code >> 1] in dated
        )
        if math.isnan(period.start):
            years = [year for _, value in values if not math.isnan(year := year_in(value.name))]
            period = Period(min(years), max(years)) if years else period
        if any(code == self._no_value and marks_end(value.name.lower()) for code, value in values):
            period = Period(period.start, math.inf)
        return _Details("", _BLANK.types, period)

    def _edge_cache(self, codes: dict[str, int], cap: int) -> NodeCache[_Node]:
        def fetch(ids: list[int]) -> Iterator[tuple[int, _Node]]:
            for node, name, groups in self._connection.read("capped_edges", ids=ids, codes=codes, cap=cap)[0][
                0
            ]:
                # Outgoing edges first.
                yield node, (name, sorted(groups, key=lambda group: (group[0] & 1, group)))

        return NodeCache(fetch, lambda node: sum(200 + 40 * len(others) for _, _, others in node[1]))

    def _fetch_details(self, ids: list[int]) -> Iterator[tuple[int, _Details]]:
        wanted = dict.fromkeys(self._catalogue.date_relations, "date")
        wanted |= dict.fromkeys(self._catalogue.type_relations, "type")
        for node, name, kinds, dates in self._connection.read("entity_details", ids=ids, wanted=wanted)[0][0]:
            types = sorted({self._type_places.get(kind, 0) for kind in kinds} - {0}) + [0] * TYPES_A_NODE
            period = period_of(dates) if dates else Period(year := year_in(name), year)
            yield node, _Details(name, tuple(types[:TYPES_A_NODE]), period)


def rank_in_group(group: np.ndarray) -> np.ndarray:
    """Each item's place among those of its group. `group` is sorted."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def _named_nodes(walk: _Walk) -> Iterator[int]:
    yield walk.topic
    yield from (end for *_, end in walk.facts)
    yield from (middle for middle in walk.middles if middle not in walk.cvts)
    yield from (end for fields in walk.middles.values() for _, end in fields if end is not None)
