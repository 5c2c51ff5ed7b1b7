"""Finds the query that a training question means, from its Cypher or from its answers."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cypher.errors import LimitError
from pipeline.datasets.questions import QueryQuestion, Question
from pipeline.text2cypher.answerer import Answerer
from pipeline.text2cypher.examples import Example, make_example
from pipeline.text2cypher.scoring import score
from pipeline.text2cypher.search import search
from pipeline.text2cypher.view import Aliases, View
from retrieval.names.words import STOP_WORDS
from retrieval.parsing.from_cypher import from_cypher, with_mentions
from retrieval.parsing.mentions import Linked
from retrieval.parsing.ontology import Field
from retrieval.parsing.query import Op, Query, walk

# The search is wider than for an answer, since the right query may still be an unlikely one.
_BEAMS, _MARGIN, _MAX_RUNS = 16, 12.0, 12
_MIN_F1 = 0.6
_SECONDS = 5
# Answers that many a wrong query gives too.
_EASY = ((), ("0",), ("1",), ("yes",), ("no",))
_MIN_ALIAS_USES, _MIN_ALIAS_SHARE, _MAX_ALIAS_WORDS = 2, 0.75, 4


def given_query(view: View, question: Question) -> Query | None:
    return from_cypher(question.cypher, view.ontology) if isinstance(question, QueryQuestion) else None


def from_query(answerer: Answerer, question: Question) -> Example | None:
    view, linked = answerer.view, answerer.link(question)
    if linked and isinstance(question, QueryQuestion) and " AS answer" in question.cypher:
        # It may be one of our own readings, which a user has marked as right.
        for parse in search(answerer.parser, answerer.schema, linked, _BEAMS, _MARGIN)[0]:
            if view.cypher(parse.query) == question.cypher:
                return make_example(view.space, linked, parse.query)
    if (
        linked
        and (query := given_query(view, question))
        and (query := with_mentions(query, view.ontology, linked))
    ):
        return make_example(view.space, linked, query)
    return None


def from_answers(answerer: Answerer, question: Question) -> Example | None:
    """The likeliest query that gives the answers, or else the one that comes nearest."""
    view, linked, answers = answerer.view, answerer.link(question), question.answers or ()
    if not linked:
        return None
    best, best_f1 = None, _MIN_F1
    parses, _ = search(answerer.parser, answerer.schema, linked, _BEAMS, _MARGIN)
    for parse in parses[: 2 if answers in _EASY else _MAX_RUNS]:
        try:
            rows = view.run(parse.query, seconds=_SECONDS)
        except LimitError:
            continue
        if (f1 := score(answers, rows.answer, rows.keys)["f1"]) > best_f1:
            best, best_f1 = parse.query, f1
        if f1 == 1:
            break
    return best and make_example(view.space, linked, best)


def learn_aliases(answerer: Answerer, questions: Sequence[Question]) -> Aliases:
    """Phrases that nearly always go with one value in the questions' Cypher, where the linker misses it."""
    view = answerer.view
    uses: Counter[str] = Counter()
    with_value: dict[tuple[Field, str], Counter[str]] = defaultdict(Counter)
    missed: dict[tuple[Field, str], list[set[str]]] = defaultdict(list)
    for question in questions:
        if (query := given_query(view, question)) and (linked := answerer.link(question)):
            uses.update(phrases := _phrases(linked))
            for clause in walk(query.clauses):
                if clause.op == Op.EQUAL and clause.field and clause.field not in view.index.numbers:
                    with_value[clause.field, clause.value].update(phrases)
                    if not any(
                        clause.value in link.values
                        for each in linked.mentions
                        if (link := each.link(clause.field))
                    ):
                        missed[clause.field, clause.value].append(phrases)
    aliases = []
    for (field, value), lacking in missed.items():
        counts = with_value[field, value]
        good = {
            each
            for each, count in counts.items()
            if count >= max(_MIN_ALIAS_USES, _MIN_ALIAS_SHARE * uses[each])
        }
        chosen = {
            max(good & phrases, key=lambda each: (counts[each], -len(each), each))
            for phrases in lacking
            if good & phrases
        }
        aliases += [(field, value, phrase) for phrase in sorted(chosen)]
    return aliases


def _phrases(linked: Linked) -> set[str]:
    """Runs of words outside the marked mentions."""
    marked = {
        place
        for each in linked.mentions
        if each.is_marked and not each.is_unknown
        for place in range(each.start, each.end)
    }
    keys = ["|" if place in marked else word.key for place, word in enumerate(linked.words) if word.key]
    runs = (
        keys[start : start + size] for start in range(len(keys)) for size in range(1, _MAX_ALIAS_WORDS + 1)
    )
    return {" ".join(run) for run in runs if "|" not in run and STOP_WORDS.isdisjoint((run[0], run[-1]))}
