"""Example questions for a graph. Each is kept only if it is read as it was meant, and has rows."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

from cypher.errors import LimitError
from cypher.kinds import Kind
from pipeline.text2cypher.answerer import Answerer
from pipeline.text2cypher.corpus.english import plural
from pipeline.text2cypher.view import View
from retrieval.parsing.ontology import Direction, NodeType
from retrieval.parsing.query import Clause, Op, Query
from retrieval.parsing.reading import verb_phrase

_MAX_SUGGESTIONS = 8
_MAX_TRIES = 30
_MAX_TIES = 3
_MIN_CONFIDENCE = 0.7
_MAX_NAME_CHARACTERS = 40
# A question, and words that its reading must have.
_Draft = tuple[str, list[str]]


def suggest_questions(answerer: Answerer) -> list[str]:
    view = answerer.view
    types = sorted(view.ontology.types.values(), key=lambda each: -len(view.ontology.steps[each.name]))
    kinds = [chain.from_iterable(map(kind, [view] * len(types), types)) for kind in (_hops, _values, _counts)]

    def is_answered(draft: _Draft) -> bool:
        reply = answerer.ask(draft[0])
        is_meant = all(words in (reply.reading or "") for words in draft[1])
        # A ranking in which many tie is a poor example.
        most = _MAX_TIES if "keeping" in (reply.reading or "") else math.inf
        return is_meant and 0 < len(reply.answer) <= most and reply.confidence >= _MIN_CONFIDENCE

    drafts = islice(filter(None, chain.from_iterable(zip_longest(*kinds))), _MAX_TRIES)
    return [question for question, _ in islice(filter(is_answered, drafts), _MAX_SUGGESTIONS)]


def _hops(view: View, node: NodeType) -> Iterator[_Draft]:
    steps = (step for step in view.ontology.steps[node.name] if step.direction == Direction.OUT)
    for step in islice(steps, 2 if node.words else 6):
        back = Clause(Op.FOLLOW, step=step._replace(direction=Direction.IN, target=node.name))
        if name := _a_name(view, Query(Op.LIST, step.target, (back,))):
            verb = verb_phrase(
                view.ontology.relations[step.relation].words,
                node.words,
                view.ontology.types[step.target].words,
            )
            yield f"{f'Which {node.words}' if node.words else 'What'} {verb} {name}?", [f"{verb} a", name]


def _values(view: View, node: NodeType) -> Iterator[_Draft]:
    own = [each for each in view.ontology.attributes_of(node.name) if not each.is_name and not each.bounds]
    for number in [each for each in own if each.kind == Kind.NUMBER][:1]:
        yield f"Which {node.words or 'one'} has the highest {number.words}?", [f"highest by {number.words}"]
    for each in own[:1]:
        if name := _a_name(view, Query(Op.LIST, node.name, (Clause(Op.HAS, each.field),))):
            yield f"What is the {each.words} of {name}?", [f"The {each.words} of", name]


def _counts(view: View, node: NodeType) -> Iterator[_Draft]:
    if not node.words:
        return
    for step in view.ontology.steps[node.name][:1]:
        other = view.ontology.types[step.target].words
        if other != node.words:
            yield (
                f"Which {node.words} has the most {plural(other)}?",
                [f"Each {node.words}, keeping", "by count"],
            )
    yield f"How many {plural(node.words)} are there?", [f"A count of each {node.words}."]


def _a_name(view: View, query: Query) -> str | None:
    with suppress(LimitError):
        cypher = view.cypher(query).removesuffix(" ORDER BY answer")
        names = (str(name) for name, _ in view.rows(f"{cypher} LIMIT 20", 2).rows if name)
        return next((name for name in names if 2 < len(name) <= _MAX_NAME_CHARACTERS), None)
    return None
