"""Settles what a value in a question refers to, or shows each thing that it may."""

from collections.abc import Iterator, Sequence

from pipeline.text2cypher.ranking import Candidate
from pipeline.text2cypher.reply import Reading
from pipeline.text2cypher.view import Rows, View
from retrieval.parsing.mentions import Linked
from retrieval.parsing.ontology import Direction
from retrieval.parsing.predicates import days_for
from retrieval.parsing.query import Clause, Op, Query, walk
from retrieval.parsing.reading import to_english
from retrieval.parsing.values import Match

_TOSS_UP = 0.5
_MAX_TWINS = 3
# A less likely twin is run only in place of one that found nothing.
_MIN_TWIN = 0.05
# A twin may explain the question's words this much worse, in log-probability.
_TWIN_SLACK = 0.5
_MAX_NAMESAKES = 5


def toss_up(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best two, if they differ only in which way a hop runs, and neither is much the likelier."""

    def blank(clause: Clause) -> Clause:
        step = clause.step
        if step and step.direction == Direction.IN:
            step = step._replace(direction=Direction.OUT)
        return clause._replace(step=step, clauses=tuple(map(blank, clause.clauses)))

    shapes = [
        each.parse.query._replace(clauses=tuple(map(blank, each.parse.query.clauses))) for each in candidates
    ]
    close = [
        each
        for each, shape in zip(candidates, shapes, strict=True)
        if shape == shapes[0] and each.confidence > _TOSS_UP * candidates[0].confidence
    ]
    return close[:2] if len(close) > 1 else []


def twins_of(best: Candidate, candidates: Sequence[Candidate]) -> list[Candidate]:
    """`best`, and those that only link a value to another attribute, where no word says which is meant."""
    shape, explained = _shape(best.parse.query), best.verdict.evidence.explained - _TWIN_SLACK
    alike = (each for each in candidates if _shape(each.parse.query) == shape)
    return [each for each in alike if each.verdict.evidence.explained >= explained][:_MAX_TWINS]


def decide(view: View, twins: Sequence[Candidate]) -> tuple[Candidate, Rows]:
    """The first twin that has rows, with the confidence of all that do not contradict it.

    This is the only place where rows choose a query.
    """
    found: list[tuple[Candidate, Rows]] = []
    for each in twins:
        if each.confidence > _MIN_TWIN or all(rows.is_empty for _, rows in found):
            found.append((each, view.run(each.parse.query)))
    best, rows = next((pair for pair in found if not pair[1].is_empty), found[0])
    rivals = [each for each, other in found if not other.is_empty and other.answer != rows.answer]
    confidence = sum(each.confidence for each in twins) - sum(each.confidence for each in rivals)
    return best._replace(confidence=confidence), rows


def namesakes(view: View, query: Query, confidence: float) -> tuple[list[str], list[Reading]]:
    """If a name fits a few nodes that each give rows: a note that says so, and the query for each."""
    for clause in walk(query.clauses):
        found = list(_by_node(view, query, clause))
        if len(found) > 1:
            note = f"“{clause.value.text}” fits {len(found)} nodes. The answer is for all of them together."
            reading, share = to_english(query, view.ontology), round(confidence / len(found), 3)
            return [note], [
                Reading(f"For {node} alone: {reading}", rows.cypher, share, rows.answer)
                for node, rows in found
            ]
    return [], []


def linked_names(view: View, query: Query) -> list[str]:
    """The names of the nodes that the question was taken to be about."""
    names = (
        name
        for each in walk(query.clauses)
        if each.op == Op.EQUAL and each.field and (link := each.value.link(each.field))
        for name in link.values
        if view.ontology.attributes[each.field].is_name
    )
    return list(dict.fromkeys(names))


def respellings(view: View, linked: Linked, query: Query) -> Iterator[str]:
    """A note for each word and value that is not read just as it was written."""
    yield from (f"“{slip}” was read as “{word}”." for slip, word in linked.slips)
    for clause in walk(query.clauses):
        if not (mention := clause.value) or not clause.field:
            continue
        link = mention.link_to_node(clause.field.owner) if clause.of_other else mention.link(clause.field)
        if link and link.values and link.match in (Match.MISSPELT, Match.DERIVED):
            yield f"“{mention.text}” was read as “{link.values[0]}”."
        kind = view.ontology.attributes[clause.field].scalar
        is_unsettled = kind.day_first is None or kind.ambiguous
        if is_unsettled and mention.literal and mention.literal.month_first:
            days = days_for(mention.literal, kind)
            assert days
            yield f"{mention.text} was read as {days.first.day} {days.first:%B %Y}."


def _by_node(view: View, query: Query, clause: Clause) -> Iterator[tuple[str, Rows]]:
    if clause.op != Op.EQUAL or clause.of_other or clause.negated or not clause.field:
        return
    attribute, link = view.ontology.attributes[clause.field], clause.value.link(clause.field)
    if not (attribute.is_name and link) or (attribute.is_unique and len(link.values) == 1):
        return
    nodes = view.run(Query(Op.LIST, clause.field.owner, (clause._replace(is_alternative=False),)))
    if 1 < len(nodes.keys) <= _MAX_NAMESAKES:
        for name, key, stored in zip(nodes.answer, nodes.keys, nodes.ids, strict=True):
            if not (rows := view.run(query, {clause.value: stored})).is_empty:
                yield name if key == name else f"{name} ({key})", rows


def _shape(query: Query) -> Query:
    """The query without the attributes that its values are linked to."""

    def blank(clause: Clause) -> Clause:
        is_linked = clause.op == Op.EQUAL and clause.value.links and not clause.of_other
        return clause._replace(
            field=None if is_linked else clause.field, clauses=tuple(map(blank, clause.clauses))
        )

    return query._replace(clauses=tuple(map(blank, query.clauses)))
