"""Puts a query into plain English."""

import calendar
import datetime
import re

from cypher.kinds import Kind
from retrieval.parsing.literals import Days
from retrieval.parsing.ontology import Attribute, Direction, Ontology, Step
from retrieval.parsing.predicates import days_for, searched_text
from retrieval.parsing.query import COMPARISONS, MEASURES, OUTPUTS, Clause, Op, Query, disjunctions, walk

_AMOUNTS = {
    Op.EQUAL: "",
    Op.ABOVE: "more than ",
    Op.AT_LEAST: "at least ",
    Op.BELOW: "less than ",
    Op.AT_MOST: "at most ",
}
_MOMENTS = {
    Op.EQUAL: "{} ",
    Op.ABOVE: "after ",
    Op.AT_LEAST: "{} or after ",
    Op.BELOW: "before ",
    Op.AT_MOST: "{} or before ",
}
_SEARCHES = {Op.CONTAINS: "contains", Op.STARTS: "starts with", Op.ENDS: "ends with"}
_EXTREMES = {
    Op.HIGHEST: ("highest", "latest"),
    Op.LOWEST: ("lowest", "earliest"),
    Op.MOST: ("highest",) * 2,
    Op.FEWEST: ("lowest",) * 2,
}
_PREPOSITION = "(in|on|at|of|for|from|to|by|with|near|under|within|during)"
_FINITE = re.compile(r"(\w+[^s]s|is|had|can|may|won|wrote|took|ran|led|sent|bought)\b")
_INTRANSITIVE = re.compile(
    r"(occurred|happened|worked|lived|acted|played|appeared|starred|studied|participated|died|belonged|replied"
    r"|stayed|competed|contributed|voted|graduated|arrived)\b(?! by)"
)
_PAST = re.compile(rf"(\w+ed|made|sold|paid)\b(?! {_PREPOSITION}\b)")


def to_english(query: Query, ontology: Ontology) -> str:
    return _Reader(query, ontology).sentence()


class _Reader:
    def __init__(self, query: Query, ontology: Ontology) -> None:
        self._query, self._ontology = query, ontology
        self._limit = next(
            (clause.value.literal.number for clause in walk(query.clauses) if clause.op == Op.LIMIT), None
        )

    def sentence(self) -> str:
        head, root, clauses = self._query
        outputs = [clause for clause in walk(clauses) if clause.op in OUTPUTS]
        shown = " and ".join(self._attribute(clause).words for clause in outputs if clause.field)
        owner = (
            " of the link from"
            if any(clause.field is None or clause.field.on_relation for clause in outputs)
            else " of"
        )
        nodes = self._node(root, clauses, None)
        if head == Op.WHETHER:
            return f"Whether there is {_a(nodes)}."
        if head == Op.COUNT and not shown:
            return f"The number of links from {_a(nodes)}." if outputs else f"A count of each {nodes}."
        opening = {Op.COUNT: "The number of values of the", Op.TOTAL: "The total", Op.MEAN: "The mean"}.get(
            head, "The"
        )
        return f"{opening} {shown}{owner} each {nodes}." if shown else f"Each {nodes}."

    def _attribute(self, clause: Clause) -> Attribute:
        assert clause.field
        return self._ontology.attributes[clause.field]

    def _node(self, name: str, clauses: tuple[Clause, ...], step: Step | None) -> str:
        runs = [run for run in disjunctions(clauses) if run[0].is_filter and not _is_measured(run[0])]
        texts = [
            " or ".join(self._clause(name, clause, step, len(runs) > 1 or len(run) > 1) for clause in run)
            for run in runs
        ]
        text = f"{self._ontology.types[name].words or 'thing'} {' and '.join(texts)}".strip()
        for clause in clauses:
            if clause.op in _EXTREMES or clause.is_grouping:
                text += f", {self._selection(name, clause, clauses)}"
        return text

    def _selection(self, name: str, clause: Clause, clauses: tuple[Clause, ...]) -> str:
        if clause.field:
            measure, is_moment = self._owned(clause), self._attribute(clause).kind != Kind.NUMBER
        else:
            found, is_moment = next(each for each in walk(clauses) if each.op in MEASURES), False
            measure = (
                f"{'total' if found.op == Op.SUMMED else 'mean'} {self._owned(found)}"
                if found.field
                else "count"
            )
            for hop in filter(_is_measured, clauses):
                measure += f" over those {self._clause(name, hop, None, False)}" if hop.step else ""
            measure += "".join(
                f" for each {self._attribute(each).words}" for each in clauses if each.op == Op.BY
            )
        if clause.op in COMPARISONS:
            return f"with a {measure} of {_AMOUNTS[clause.op]}{clause.value.literal.number:,}"
        if clause.op == Op.EACH:
            return f"with its {measure}"
        count = f"{self._limit} " if self._limit else ""
        return f"keeping the {count}{_EXTREMES[clause.op][is_moment]} by {measure}"

    def _owned(self, clause: Clause) -> str:
        attribute = self._attribute(clause)
        return "link's " * attribute.field.on_relation + attribute.words

    def _hop(self, name: str, clause: Clause, came_by: Step | None, is_nested: bool) -> str:
        step, types = clause.step, self._ontology.types
        assert step
        is_back = came_by and step[:2] == (came_by.relation, came_by.direction.reverse)

        def one(noun: str) -> str:
            return f"no {noun}" if clause.negated else f"another {noun}" if is_back else _a(noun)

        other, ends = one(self._node(step.target, clause.clauses, step)), (types[name], types[step.target])
        is_long, words = (
            any(each.step for each in clause.clauses),
            self._ontology.relations[step.relation].words,
        )
        if step.direction == Direction.IN:
            verb = verb_phrase(words, ends[1].words, ends[0].words)
            # The verb must not wait for the end of a long subject.
            return (
                f"that {one(ends[1].words or 'thing')} {verb} ({other})"
                if is_long
                else f"that {other} {verb}"
            )
        verb = verb_phrase(words, ends[0].words, ends[1].words) + ", either way," * (
            step.direction == Direction.BOTH
        )
        return f"that {verb} ({other})" if is_long and is_nested else f"that {verb} {other}"

    def _clause(self, name: str, clause: Clause, came_by: Step | None, is_nested: bool) -> str:
        if clause.step:
            return self._hop(name, clause, came_by, is_nested)
        attribute, mention, is_not = self._attribute(clause), clause.value, "not " * clause.negated
        if attribute.bounds:
            when = self._moment(clause, attribute) if mention else "now"
            state = "has ended" if clause.negated and not mention else f"is {is_not}in force {when}"
            return f"whose link {state}" if attribute.field.on_relation else f"that {state}"
        subject = f"whose {self._owned(clause)}"
        if clause.op == Op.HAS:
            return f"{subject} is {is_not}{'true' if attribute.kind == Kind.BOOLEAN else 'given'}"
        if clause.of_other:
            comparison = {Op.EQUAL: "the same as", Op.ABOVE: "above", Op.BELOW: "below"}[clause.op]
            return (
                f"{subject} is {is_not}{comparison} that of {' or '.join(mention.link_to_node(name).values)}"
            )
        if attribute.kind == Kind.NUMBER:
            return f"{subject} is {is_not}{_AMOUNTS[clause.op]}{mention.literal.number}"
        if attribute.kind != Kind.TEXT:
            return f"{subject} is {is_not}{self._moment(clause, attribute)}"
        link = mention.link(attribute.field)
        if clause.op == Op.EQUAL and link.values:
            return f"{subject} is {is_not}{' or '.join(f'“{value}”' for value in link.values)}"
        verb = "never " * clause.negated + _SEARCHES.get(clause.op, "contains")
        return f"{subject} {verb} “{searched_text(mention, attribute.field)}”"

    def _moment(self, clause: Clause, attribute: Attribute) -> str:
        found = clause.value.literal
        if found.time is not None:
            word, text = "at", found.time.isoformat("seconds" if found.time.second else "minutes")
        elif days := days_for(found, attribute.scalar):
            word, text = "on" if days.first == days.last else "in", _days(days)
        else:
            month, day = found.month_day
            word, text = (
                "on" if day else "in",
                f"{day or ''} {calendar.month_name[month]} of any year".strip(),
            )
        return _MOMENTS[clause.op].format(word) + text


def _is_measured(clause: Clause) -> bool:
    """Whether a hop leads to the measure of a grouping above it."""
    ops = [each for each in walk((clause,)) if each.op in MEASURES or each.is_grouping]
    return bool(ops) and ops[0].op in MEASURES


def _days(days: Days) -> str:
    first, after = days.first, days.last + datetime.timedelta(days.last < datetime.date.max)
    if first == days.last:
        return f"{first.day} {first:%B %Y}"
    months = (after.year - first.year) * 12 + after.month - first.month if first.day == after.day == 1 else 0
    if months == 1 or (months == 12 and first.month == 1):
        return f"{first:%B %Y}" if months == 1 else str(first.year)
    return f"the days from {_days(Days(first, first))} to {_days(Days(days.last, days.last))}"


def verb_phrase(words: str, source: str = "", target: str = "") -> str:
    """A relation's name as a verb phrase: "works at", "is part of", "has as manager".

    The nouns for its ends are not said twice: ROOM_IN_HOUSE gives "is in".
    """
    words = words.removeprefix(f"{source} ").removesuffix(f" {target}")
    if _INTRANSITIVE.match(words):
        return words
    if (_FINITE.match(words) and not words.endswith(" of")) or words.startswith("is ") or _PAST.match(words):
        return words
    return f"is {words}" if re.search(rf"\b{_PREPOSITION}\b", words) else f"has as {words}"


def _a(noun: str) -> str:
    return f"{'an' if re.match('[aeio]', noun) else 'a'} {noun}"
