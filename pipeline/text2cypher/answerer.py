"""Answers a question, or says why not."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from cypher.adhoc import DEFAULT_MAX_ROWS
from cypher.connection import Closeable, Connection
from cypher.errors import LimitError
from cypher.graph import Graph
from models.device import single_thread
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.graphs import state_of
from pipeline.text2cypher import PRETRAINED
from pipeline.text2cypher.ambiguity import (
    decide,
    linked_names,
    namesakes,
    respellings,
    toss_up,
    twins_of,
)
from pipeline.text2cypher.glossary import Glossary
from pipeline.text2cypher.inputs import MAX_WORDS, tokens_of
from pipeline.text2cypher.parser import Parser
from pipeline.text2cypher.ranking import Candidate, rank, rank_parses
from pipeline.text2cypher.reply import DEFAULT_FACTS, MAX_FACTS, Fact, Reading, Reply
from pipeline.text2cypher.retriever import Retriever
from pipeline.text2cypher.search import search
from pipeline.text2cypher.view import QUERY_SECONDS, Rows, View, as_answers
from retrieval.parsing.confidence import why_declined
from retrieval.parsing.mentions import Linked
from retrieval.parsing.reading import to_english
from retrieval.parsing.values import Match

T = TypeVar("T")
MAX_CHARACTERS = 1000
MIN_CONFIDENCE = 0.1
# It declines if some word is this likely to mean what the graph lacks.
MAX_MISSING = 0.6
_MIN_ALTERNATIVE = 0.05
_MAX_ALTERNATIVES = 3
# The most of its time that is spent in reading a busy database again, unless a question needs that.
_SURVEY_SHARE = 0.05
_UNREADABLE = f"A question needs a word, and may have up to {MAX_WORDS}, in {MAX_CHARACTERS:,} characters."
_DOUBTFUL = "This is more likely wrong than right. Use it only if the reading is what you meant."
_EITHER_WAY = "It is not clear which way the relationship is meant. Each reading has its own answer."
_CHOSEN = "This reading was chosen by hand."
_TOO_LARGE = f"The query takes over {QUERY_SECONDS} s, or returns over {DEFAULT_MAX_ROWS:,} rows. Narrow it."


class Answerer(Closeable):
    """The parser with a graph. Thread-safe: calls to `ask` are serialised."""

    def __init__(self, graph: Graph, glossary: Glossary | None = None, model: Path = PRETRAINED) -> None:
        self.graph, self.glossary, self.parser = graph, glossary or {}, Parser.load(model)
        self._connection, self._lock = Connection(graph.address), threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Read the graph as it is now."""
        aliases = self.parser.config.get("aliases", ())
        self.view = View(self.graph, self._connection, self.glossary, aliases, self.parser.embed)
        self.schema = self.parser.prepare(self.view.space)

    def ask(self, question: str, *, topics: Sequence[str] = ()) -> Reply:
        return self._on_current_graph(question, topics, self._reply, lambda reply: not reply.declined)

    def retrieve(
        self, question: str, limit: int = DEFAULT_FACTS, *, topics: Sequence[str] = ()
    ) -> list[Fact]:
        if not 1 <= limit <= MAX_FACTS:
            raise PipelineError(f"The limit must be from 1 to {MAX_FACTS:,}.")
        return self._on_current_graph(question, topics, partial(self._facts, limit=limit), bool)

    def read_as(self, question: str, cypher: str, *, topics: Sequence[str] = ()) -> Reply:
        """The reply under one of the question's readings, which `cypher` names. No other Cypher is run."""
        reply = self.ask(question, topics=topics)
        if cypher == reply.cypher:
            return reply
        if not (chosen := next((each for each in reply.alternatives if each.cypher == cypher), None)):
            raise PipelineError("That is no longer a reading of this question. Ask it again.")
        rows, others = as_answers(cypher, self.view.rows(cypher)), list(reply.alternatives)
        others.remove(chosen)
        if reply.cypher and reply.reading:
            others.insert(0, Reading(reply.reading, reply.cypher, reply.confidence, reply.answer))
        fields = rows.answer, rows.keys, cypher, chosen.reading, chosen.confidence
        return Reply(reply.question, *fields, notes=[_CHOSEN], alternatives=others, linked=reply.linked)

    def current_view(self) -> View:
        with self._lock:
            if state_of(self.graph, self._connection) != self.view.state:
                self.refresh()
            return self.view

    def link(self, question: Question) -> Linked | None:
        """None if the parser cannot read a question of this length."""
        if len(question.text) > MAX_CHARACTERS:
            return None
        linked = self.view.link(question.text, question.topics)
        return (
            linked if any(word.key for word in linked.words) and len(tokens_of(linked)) <= MAX_WORDS else None
        )

    def close(self) -> None:
        self._connection.close()

    def _on_current_graph(
        self,
        question: str,
        topics: Sequence[str],
        work: Callable[[Question], T],
        is_found: Callable[[T], bool],
    ) -> T:
        if isinstance(topics, str):
            raise PipelineError("Give topics as a list of texts.")
        asked = Question.checked("asked", question, topics=topics)
        with self._lock, single_thread():
            if state_of(self.graph, self._connection) != self.view.state:
                if self._may_lag(asked) and is_found(result := work(asked)):
                    return result
                self.refresh()
            return work(asked)

    def _facts(self, asked: Question, limit: int) -> list[Fact]:
        if not (linked := self.link(asked)):
            raise PipelineError(_UNREADABLE)
        parses, alignment = search(self.parser, self.schema, linked)
        candidates = rank_parses(self.parser, self.schema, linked, parses, alignment)
        return Retriever(self.view, linked, alignment.shares, limit).facts(candidates)

    def _may_lag(self, asked: Question) -> bool:
        """Whether the values as they were a moment ago will do. The query itself always reads the graph."""
        view = self.view
        if (
            view.ontology.has_entities
            or asked.topics
            or (time.monotonic() - view.made) * _SURVEY_SHARE > view.seconds
        ):
            return False
        linked = self.link(asked)
        return not linked or all(each.literal or each.match <= Match.FOLDED for each in linked.mentions)

    def _reply(self, asked: Question) -> Reply:
        if not (linked := self.link(asked)):
            return Reply(asked.text, declined=_UNREADABLE)
        if not (candidates := rank(self.parser, self.schema, linked)):
            return Reply(asked.text, declined="No query was found for this question.")
        twins, reason = twins_of(candidates[0], candidates), why_declined(linked, candidates[0].verdict)
        try:
            is_covered = candidates[0].verdict.missing.max() < MAX_MISSING
            if is_covered and candidates[0].confidence >= MIN_CONFIDENCE and (both := toss_up(candidates)):
                return Reply(asked.text, declined=_EITHER_WAY, alternatives=self._readings(both, run=True))
            if is_covered and sum(each.confidence for each in twins) >= MIN_CONFIDENCE:
                best, rows = decide(self.view, twins)
                if best.confidence >= MIN_CONFIDENCE:
                    return self._answered(asked, linked, best, rows, candidates)
        except LimitError:
            reason = _TOO_LARGE
        return Reply(asked.text, declined=reason, alternatives=self._readings(candidates))

    def _answered(
        self, asked: Question, linked: Linked, best: Candidate, rows: Rows, candidates: list[Candidate]
    ) -> Reply:
        view, query = self.view, best.parse.query
        notes, readings = ([], []) if rows.is_empty else namesakes(view, query, best.confidence)
        return Reply(
            asked.text,
            rows.answer,
            rows.keys,
            rows.cypher,
            to_english(query, view.ontology),
            round(best.confidence, 3),
            notes=[*respellings(view, linked, query), *notes, *[_DOUBTFUL] * (best.confidence < 0.5)],
            alternatives=readings
            + self._readings([each for each in candidates if each.parse.query != query]),
            linked=linked_names(view, query),
        )

    def _readings(self, candidates: list[Candidate], run: bool = False) -> list[Reading]:
        return [
            Reading(
                to_english(parse.query, self.view.ontology),
                self.view.cypher(parse.query),
                round(confidence, 3),
                self.view.run(parse.query).answer if run else None,
            )
            for parse, _, confidence in candidates[:_MAX_ALTERNATIVES]
            if confidence >= _MIN_ALTERNATIVE
        ]
