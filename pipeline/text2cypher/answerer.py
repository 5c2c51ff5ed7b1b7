"""Answers a question, or says why not."""

import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cypher.connection import Closeable, Connection
from cypher.graph import Graph
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.text2cypher.glossary import Glossary
from pipeline.text2cypher.inputs import MAX_WORDS, tokens_of
from pipeline.text2cypher.parser import PRETRAINED, Parser
from pipeline.text2cypher.ranking import Candidate, rank
from pipeline.text2cypher.reply import Reading, Reply
from pipeline.text2cypher.view import Rows, View, state_of
from retrieval.parsing.confidence import why_declined
from retrieval.parsing.predicates import days_for
from retrieval.parsing.query import Clause, Op, Query, walk
from retrieval.parsing.reading import to_english
from retrieval.parsing.values import Match

MAX_CHARACTERS = 1000
MIN_CONFIDENCE = 0.2
# Another reading is shown from this confidence on.
_MIN_ALTERNATIVE = 0.05
_MAX_ALTERNATIVES = 3
_MAX_NAMESAKES = 5
# A graph that is written to all the time is read again in at most this share of the time, unless a question needs it.
_SURVEY_SHARE = 0.05


class Answerer(Closeable):
    """The parser with a graph. Thread-safe: calls are serialised."""

    def __init__(self, graph: Graph, glossary: Glossary | None = None, model: Path = PRETRAINED) -> None:
        self.graph, self.glossary, self.parser = graph, glossary or {}, Parser.load(model)
        self._connection, self._lock = Connection(graph.address), threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        self.view = View(self.graph, self._connection, self.glossary, self.parser.embed)
        self.schema = self.parser.prepare(self.view.space)

    def ask(self, question: str, *, topics: Sequence[str] = ()) -> Reply:
        if isinstance(topics, str):
            raise PipelineError("Give topics as a list of texts.")
        asked = Question.checked("asked", question, topics=topics)
        with self._lock:
            if state_of(self.graph, self._connection) == self.view.state:
                return self._reply(asked)
            if (time.monotonic() - self.view.made) * _SURVEY_SHARE < self.view.seconds and not self.view.ontology.has_entities and not topics:
                # Queries read the graph as it is now. Only a value that is new could be mistaken.
                mentions = self.view.link(asked.text[:MAX_CHARACTERS]).mentions
                if all(each.literal or each.match <= Match.FOLDED for each in mentions) and not (reply := self._reply(asked)).declined:
                    return reply
            self.refresh()
            return self._reply(asked)

    def close(self) -> None:
        self._connection.close()

    def _reply(self, asked: Question) -> Reply:
        too_long = f"A question may have up to {MAX_WORDS} words and {MAX_CHARACTERS:,} characters."
        if len(asked.text) > MAX_CHARACTERS:
            return Reply(asked.text, declined=too_long)
        linked = self.view.link(asked.text, asked.topics)
        if len(tokens_of(linked)) > MAX_WORDS:
            return Reply(asked.text, declined=too_long)
        candidates = rank(self.parser, self.schema, linked)
        if not candidates:
            return Reply(asked.text, declined="No query was found for this question.")
        best, rows = self._decided(candidates)
        if rows is None:
            return Reply(asked.text, declined=why_declined(linked, best.verdict), alternatives=self._readings(candidates))
        query = best.parse.query
        notes, namesakes = list(self._notes(query)), []
        for clause in walk(query.clauses) if not rows.is_empty else ():
            if not namesakes and len(namesakes := self._namesakes(query, clause, best.confidence)) > 1:
                notes.append(f"“{clause.value.text}” fits {len(namesakes)} nodes. The answer is for all of them, and the other readings give each one's.")
            namesakes = namesakes if len(namesakes) > 1 else []
        others = self._readings([each for each in candidates if each.parse.query != query])
        reading = to_english(query, self.view.ontology)
        return Reply(asked.text, rows.answer, rows.keys, rows.cypher, reading, round(best.confidence, 3), None, notes, namesakes + others)

    def _decided(self, candidates: list[Candidate]) -> tuple[Candidate, Rows | None]:
        """The best candidate, and its rows unless it is too unlikely.

        Only where a value fits several attributes may the rows decide. No other query is tried for having some.
        """
        best = candidates[0]
        twins = [each for each in candidates if _shape(each.parse.query) == _shape(best.parse.query)][:_MAX_ALTERNATIVES]
        total = sum(each.confidence for each in twins)
        if total < MIN_CONFIDENCE:
            return best, None
        found = []
        for each in twins:
            # A twin that is far less likely is run only in place of one that found nothing.
            if not found or each.confidence > _MIN_ALTERNATIVE or all(rows.is_empty for _, rows in found):
                found.append((each, self.view.run(each.parse.query)))
        best, rows = next((pair for pair in found if not pair[1].is_empty), found[0])
        rivals = sum(each.confidence for each, other in found if not other.is_empty and other.answer != rows.answer)
        return best._replace(confidence=total - rivals), rows if total - rivals >= MIN_CONFIDENCE else None

    def _readings(self, candidates: list[Candidate]) -> list[Reading]:
        return [
            Reading(to_english(each.parse.query, self.view.ontology), self.view.cypher(each.parse.query), round(each.confidence, 3))
            for each in candidates[:_MAX_ALTERNATIVES]
            if each.confidence >= _MIN_ALTERNATIVE
        ]

    def _notes(self, query: Query) -> Iterator[str]:
        for clause in walk(query.clauses):
            if not (mention := clause.value) or not clause.field:
                continue
            link = mention.link_to_node(clause.field.owner) if clause.of_other else mention.link(clause.field)
            if link and link.values and link.match in (Match.MISSPELT, Match.DERIVED):
                yield f"“{mention.text}” was read as “{link.values[0]}”."
            kind = self.view.ontology.attributes[clause.field].scalar
            if mention.literal and mention.literal.month_first and (kind.day_first is None or kind.ambiguous):
                days = days_for(mention.literal, kind)
                assert days
                yield f"{mention.text} was read as {days.first.day} {days.first:%B %Y}."

    def _namesakes(self, query: Query, clause: Clause, confidence: float) -> list[Reading]:
        """The query for each of a few nodes that a name fits, if that has rows."""
        if clause.op != Op.EQUAL or clause.of_other or clause.negated or not clause.field or clause.field.on_relation:
            return []
        attribute, link = self.view.ontology.attributes[clause.field], clause.value.link(clause.field)
        if not (attribute.is_name and link) or (attribute.is_unique and len(link.values) == 1):
            return []
        nodes = self.view.run(Query(Op.LIST, clause.field.owner, (clause._replace(is_alternative=False),)))
        if not 1 < len(nodes.keys) <= _MAX_NAMESAKES:
            return []
        reading, found = to_english(query, self.view.ontology), []
        for name, key, pin in zip(nodes.answer, nodes.keys, nodes.ids, strict=True):
            if not (rows := self.view.run(query, {clause.value: pin})).is_empty:
                found.append((f"For {name}{f' ({key})' * (key != name)}: {reading[0].lower()}{reading[1:]}", rows))
        return [Reading(text, rows.cypher, round(confidence / len(found), 3), rows.answer) for text, rows in found]


def _shape(query: Query) -> Query:
    """The query without the attributes that its names and values are linked to."""

    def blank(clauses: tuple[Clause, ...]) -> tuple[Clause, ...]:
        return tuple(
            each._replace(field=None if each.op == Op.EQUAL and each.value.links and not each.of_other else each.field, clauses=blank(each.clauses))
            for each in clauses
        )

    return query._replace(clauses=blank(query.clauses))
