"""Reads simple Cypher into a query tree to learn from: patterns, conditions joined by AND, one result."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cypher.kinds import Kind
from retrieval.parsing.literals import find_literals
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.ontology import Attribute, Direction, Field, Ontology, Step
from retrieval.parsing.predicates import SIGNS, days_for
from retrieval.parsing.query import SEARCHES, Clause, Op, Query

_OPS = {sign: op for op, sign in SIGNS.items()} | {
    "contains": Op.CONTAINS,
    "starts with": Op.STARTS,
    "ends with": Op.ENDS,
}
_HEADS = {"": Op.LIST, "count": Op.COUNT, "sum": Op.TOTAL, "avg": Op.MEAN}
_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*(?:")""")
_VALUE = r"(\$\d+|-?\d+(?:\.\d+)?)"
_INSIDE = r"(\w*)\s*(?::(\w+))?\s*(?:\{([^}]*)\})?\s*(?:WHERE ([^)\]]*))?"
_NODE, _EDGE = (re.compile(each, re.I) for each in (rf"\s*\({_INSIDE}\)", rf"\s*(<?)-\[{_INSIDE}\]-(>?)"))
_CONDITION = re.compile(rf"(\w+)\.(\w+)\s*({'|'.join(sorted(_OPS, reverse=True))})\s*{_VALUE}", re.I)
_RETURN = re.compile(
    r"(?:DISTINCT )?(?:(count|sum|avg)\((?:DISTINCT )?)?(\w+)(?:\.(\w+))?\)?(?: AS \w+)?"
    r"(?: ORDER BY (\w+)\.(\w+)(?: (ASC|DESC))? LIMIT (\d+))?;?",
    re.I,
)


def from_cypher(cypher: str, ontology: Ontology) -> Query | None:
    """Its values are texts. None if it does not fit the ontology, or is not that simple."""
    try:
        return _Reader(cypher, ontology).query()
    except (LookupError, ValueError):
        return None


def with_mentions(query: Query, ontology: Ontology, linked: Linked) -> Query | None:
    """With the question's mention for each value. None if one has no mention."""
    mentions = sorted(linked.mentions, key=lambda mention: (not mention.is_marked, mention.match))

    def linked_clauses(clauses: tuple[Clause, ...]) -> Iterator[Clause]:
        for clause in clauses:
            if clause.value is not None:
                attribute = ontology.attributes[clause.field] if clause.field else None
                found, *_ = (each for each in mentions if _means(each, clause, attribute))
                mentions.append(mentions.pop(mentions.index(found)))
                clause = clause._replace(value=found)
            yield clause._replace(clauses=tuple(linked_clauses(clause.clauses)))

    try:
        return query._replace(clauses=tuple(linked_clauses(query.clauses)))
    except ValueError:
        return None


def _means(mention: Mention, clause: Clause, attribute: Attribute | None) -> bool:
    if attribute and attribute.kind == Kind.TEXT:
        link = mention.link(attribute.field)
        return (
            mention.text.lower() == clause.value.lower()
            if clause.op in SEARCHES
            else bool(link and clause.value in link.values)
        )
    said, meant = mention.literal, next(iter(find_literals(clause.value, datetime.date.today())), None)
    if not said or not meant:
        return False
    if attribute and said.days and meant.days:
        return days_for(said, attribute.scalar) == days_for(meant, attribute.scalar)
    return (said.number, said.time) == (meant.number, meant.time) != (None, None)


class _Reader:
    def __init__(self, cypher: str, ontology: Ontology) -> None:
        self._ontology = ontology
        self._texts = [re.sub(r"\\(.)", r"\1", text[1:-1]) for text in _TEXT.findall(cypher)]
        numbers = iter(range(len(self._texts)))
        self._cypher = re.sub(
            r"date\((\$\d+)\)", r"\1", " ".join(_TEXT.sub(lambda _: f"${next(numbers)}", cypher).split())
        )
        # By variable: a node's label or a relationship's type, and what is said of it.
        self._owners: dict[str, Field] = {}
        self._said: dict[str, dict[tuple[Op, str, Any], None]] = defaultdict(dict)
        self._edges: list[tuple[str, str, Direction, str]] = []

    def query(self) -> Query:
        body, result = re.split(r"\bRETURN ", self._cypher, flags=re.I)
        start, *matches = re.split(r"\bMATCH\b", body, flags=re.I)
        if start.strip() or not (found := _RETURN.fullmatch(result)):
            raise ValueError
        for text in matches:
            self._match(text)
        function, root, key, ranked, rank_key, order, limit = found.groups("")
        if key:
            self._said[root][Op.SHOW, key, None] = None
        if ranked:
            self._said[ranked][Op.HIGHEST if order.upper() == "DESC" else Op.LOWEST, rank_key, None] = None
            self._said[ranked] |= {(Op.LIMIT, "", limit): None} if limit != "1" else {}
        clauses = self._clauses(root, {root})
        if self._edges or self._said:
            raise ValueError
        return Query(_HEADS[function.lower()], self._owners[root].owner, clauses)

    def _match(self, text: str) -> None:
        before, edge = "", None
        while node := _NODE.match(text):
            variable, text = self._element(node.groups(""), False), text[node.end() :]
            if edge:
                direction = Direction.IN if edge[1] else Direction.OUT if edge[6] else Direction.BOTH
                self._edges.append((before, self._element(edge.groups("")[1:5], True), direction, variable))
            before, edge = variable, _EDGE.match(text)
            text = text[edge.end() :] if edge else text.strip().removeprefix(",")
        if text.strip():
            self._conditions(re.sub(r"^\s*WHERE ", "", text, flags=re.I))

    def _element(self, parts: Sequence[str], on_relation: bool) -> str:
        variable, owner, entries, where = parts
        variable = variable or f"_{len(self._owners)}"
        if owner:
            self._owners[variable] = Field(owner, "", on_relation)
        for entry in filter(str.strip, entries.split(",")):
            self._conditions(f"{variable}.{entry.strip().replace(':', '=')}")
        if where:
            self._conditions(where)
        return variable

    def _conditions(self, text: str) -> None:
        for part in re.split(" AND ", text, flags=re.I):
            if not (found := _CONDITION.fullmatch(part.strip())):
                raise ValueError
            variable, key, sign, value = found.groups()
            self._said[variable][
                _OPS[sign.lower()], key, self._texts[int(value[1:])] if value[0] == "$" else value
            ] = None

    def _own(self, variable: str) -> list[Clause]:
        owner = self._owners[variable]
        said = self._said.pop(variable, {})
        return [
            Clause(op, self._ontology.attributes[owner._replace(key=key)].field if key else None, value)
            for op, key, value in said
        ]

    def _clauses(self, variable: str, seen: set[str]) -> tuple[Clause, ...]:
        clauses = self._own(variable)
        while edge := next((each for each in self._edges if variable in (each[0], each[3])), None):
            self._edges.remove(edge)
            first, relation, direction, second = edge
            other, direction = (second, direction) if first == variable else (first, direction.reverse)
            if other in seen:
                raise ValueError
            ways = [direction, Direction.OUT, Direction.IN][: 3 if direction == Direction.BOTH else 1]
            steps = (Step(self._owners[relation].owner, way, self._owners[other].owner) for way in ways)
            step, *_ = (each for each in steps if each in self._ontology.steps[self._owners[variable].owner])
            clauses.append(
                Clause(
                    Op.FOLLOW,
                    step=step,
                    clauses=(*self._own(relation), *self._clauses(other, seen | {other})),
                )
            )
        return tuple(clauses)
