"""The Cypher for a node's name, an attribute's value, and a condition on an attribute."""

import datetime
from collections.abc import Callable

from cypher.expressions import (
    day_bound,
    day_key,
    day_spellings,
    identifier,
    is_true,
    literal,
    month_and_day,
    seconds_of_day,
    sort_key,
)
from cypher.kinds import Kind, ValueKind
from retrieval.parsing.literals import Days, Literal
from retrieval.parsing.mentions import Mention
from retrieval.parsing.ontology import ORDERED, Attribute, Field, NodeType, Ontology
from retrieval.parsing.query import SEARCHES, Clause, Op
from retrieval.parsing.values import Link, Match

SIGNS = {Op.EQUAL: "=", Op.ABOVE: ">", Op.AT_LEAST: ">=", Op.BELOW: "<", Op.AT_MOST: "<="}
_SEARCHES = {Op.CONTAINS: "CONTAINS", Op.STARTS: "STARTS WITH", Op.ENDS: "ENDS WITH"}


def name_of(variable: str, node: NodeType) -> str:
    parts = [f"{variable}.{identifier(key)}" for key in node.name_keys]
    if len(parts) > 1:
        return "trim(" + " + ' ' + ".join(f"coalesce({part}, '')" for part in parts) + ")"
    return parts[0] if parts else f"{literal(f'{node.label} '.lstrip())} + {id_of(variable, node)}"


def id_of(variable: str, node: NodeType) -> str:
    return f"{variable}.{identifier(node.id_key)}" if node.id_key else f"elementId({variable})"


def days_for(found: Literal, kind: ValueKind) -> Days | None:
    """04/08/2017 is read as the attribute's own dates are, and else with the day first."""
    return (kind.day_first is False and found.month_first) or found.days


def searched_text(mention: Mention, field: Field) -> str:
    """The question's words, unless only another spelling of them is stored."""
    link = mention.link(field)
    if link and link.match in (Match.PLURAL, Match.MISSPELT, Match.DERIVED) and len(link.values) == 1:
        return link.values[0].lower()
    text = mention.text.lower()
    is_plural = link and link.values and not any(text in value.lower() for value in link.values)
    return text.removesuffix("s") if is_plural else text


class Predicates:
    def __init__(self, ontology: Ontology, today: datetime.date) -> None:
        self._ontology, self._today = ontology, today

    def stored(self, variable: str, field: Field) -> str:
        """The attribute's value as it is stored, which may be a list."""
        attribute = self._ontology.attributes[field]
        if attribute.is_relation:
            name = name_of("target", self._ontology.types[field.owner])
            return f"[({variable})-[:{identifier(field.key)}]->(target) | {name}]"
        if attribute.is_joined:
            return name_of(variable, self._ontology.types[field.owner])
        value = f"{variable}.{identifier(field.key)}"
        return (
            f"toStringOrNull({value})"
            if attribute.is_mixed and (attribute.values.format or attribute.kind == Kind.TEXT)
            else value
        )

    def sort_key(self, value: str, field: Field) -> str:
        """For one stored value, or one item of a list."""
        attribute = self._ontology.attributes[field]
        return sort_key(value, attribute.scalar) if attribute.kind in ORDERED else value

    def holds(self, variable: str, clause: Clause) -> str:
        assert clause.field
        attribute = self._ontology.attributes[clause.field]
        if attribute.bounds:
            return self._during(variable, attribute, clause)
        text = self._any(variable, clause.field, lambda value: self._test(value, attribute, clause))
        return negation(text) if clause.negated else text

    def is_linked(self, variable: str, link: Link, mention: Mention) -> str:
        return self.holds(variable, Clause(Op.EQUAL, link.field, mention))

    def compared(self, variable: str, others: str, clause: Clause) -> str:
        """A comparison with any of the nodes in the list `others`."""
        field = clause.field
        assert field

        def against(mine: str) -> str:
            sign, key = SIGNS[clause.op], self.sort_key
            return self._any(
                "other", field, lambda theirs: f"{key(mine, field)} {sign} {key(theirs, field)}", "theirs"
            )

        text = f"any(other IN {others} WHERE other <> {variable} AND {self._any(variable, field, against)})"
        return negation(text) if clause.negated else text

    def _any(self, variable: str, field: Field, test: Callable[[str], str], item: str = "item") -> str:
        stored = self.stored(variable, field)
        return (
            f"any({item} IN {stored} WHERE {test(item)})"
            if self._ontology.attributes[field].is_list
            else test(stored)
        )

    def _test(self, value: str, attribute: Attribute, clause: Clause) -> str:
        op, mention, kind = clause.op, clause.value, attribute.scalar
        if op == Op.HAS:
            if kind.kind == Kind.BOOLEAN:
                return is_true(value, kind)
            return (
                f"{value} <> ''"
                if kind.kind == Kind.TEXT
                else f"{self.sort_key(value, attribute.field)} IS NOT NULL"
            )
        if kind.kind == Kind.TEXT:
            link = mention.link(attribute.field)
            if op in SEARCHES or not link.values:
                text = literal(searched_text(mention, attribute.field))
                return f"toLower({value}) {_SEARCHES.get(op, 'CONTAINS')} {text}"
            return _is_among(value, list(link.values))
        found: Literal = mention.literal
        if kind.kind == Kind.NUMBER:
            return f"{sort_key(value, kind)} {SIGNS[op]} {literal(found.number)}"
        if found.time is not None:
            start = found.time.hour * 3600 + found.time.minute * 60 + found.time.second
            return _in_range(
                seconds_of_day(value, kind),
                op,
                str(start),
                str(start + (1 if found.time.second else 60)),
            )
        if days := days_for(found, kind):
            if op == Op.EQUAL and days.first == days.last and (spellings := day_spellings(days.first, kind)):
                return _is_among(value, spellings)
            if kind.kind == Kind.YEAR and days.first.year == days.last.year:
                return f"{day_key(value, kind)} {SIGNS[op]} {days.first.year}"
            return _in_range(day_key(value, kind), op, day_bound(days.first, kind), _after(days.last, kind))
        assert found.month_day
        month, day = found.month_day
        return _in_range(
            month_and_day(value, kind),
            op,
            str(100 * month + day),
            str(100 * month + (day or 99) + 1),
        )

    def _during(self, variable: str, period: Attribute, clause: Clause) -> str:
        """A period without a start or an end is open on that side."""
        assert period.bounds
        days = (clause.value and days_for(clause.value.literal, period.values)) or Days(
            self._today, self._today
        )
        kinds = [self._ontology.attributes[field].values for field in period.bounds]
        start, end = (
            day_key(self.stored(variable, field), kind)
            for field, kind in zip(period.bounds, kinds, strict=True)
        )
        if clause.negated and not clause.value:
            return f"{end} < {day_bound(days.first, kinds[1])}"
        tests = f"{start} < {_after(days.last, kinds[0])}", f"{end} >= {day_bound(days.first, kinds[1])}"
        text = " AND ".join(f"coalesce({test}, true)" for test in tests)
        return f"NOT ({text})" if clause.negated else text


def negation(text: str) -> str:
    """Also true of a node that lacks the property."""
    return f"NOT coalesce({text}, false)"


def _is_among(value: str, texts: list[str]) -> str:
    return f"{value} = {literal(texts[0])}" if len(texts) == 1 else f"{value} IN {literal(texts)}"


def _after(day: datetime.date, kind: ValueKind) -> str:
    return (
        str(day.year + 1)
        if kind.kind == Kind.YEAR
        else day_bound(day + datetime.timedelta(day < day.max), kind)
    )


def _in_range(key: str, op: Op, start: str, after: str) -> str:
    """Compares with a whole day, month or minute, which runs from `start` to just before `after`."""
    if op == Op.EQUAL:
        return f"{start} <= {key} < {after}"
    bound = after if op in (Op.ABOVE, Op.AT_MOST) else start
    return f"{key} {'>=' if op in (Op.ABOVE, Op.AT_LEAST) else '<'} {bound}"
