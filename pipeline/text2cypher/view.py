"""One state of a graph, ready for questions: its ontology, its values, and the means to run a query on it."""

import datetime
import json
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter

from cypher.adhoc import Result, run_query, run_read
from cypher.connection import Connection
from cypher.graph import Graph
from cypher.managed import ManagedGraph
from cypher.schema import read_parts
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.graphs import state_of
from pipeline.storage import cache
from pipeline.text2cypher.glossary import Glossary, with_glossary
from pipeline.text2cypher.survey import Survey, survey
from retrieval.names.words import lower_words
from retrieval.parsing.choices import ActionSpace
from retrieval.parsing.compiler import to_cypher
from retrieval.parsing.linker import MentionLinker
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.ontology import Field
from retrieval.parsing.query import Op, Query
from retrieval.parsing.slips import Speller
from retrieval.parsing.values import Embed, Link, ValueIndex

QUERY_SECONDS = 20
# Other words for values: a field, its value, and a phrase.
Aliases = Sequence[tuple[Field, str, str]]
_SURVEY = TypeAdapter(Survey)


class Rows(NamedTuple):
    cypher: str
    answer: list[str]
    keys: list[str]
    # The keys as they are stored.
    ids: list[Any]
    # Whether nothing matched.
    is_empty: bool


class View:
    def __init__(
        self,
        graph: Graph,
        connection: Connection,
        glossary: Glossary,
        aliases: Aliases,
        embed: Embed | None,
    ) -> None:
        started, self._connection = time.monotonic(), connection
        self.state = state_of(graph, connection)
        # What a user may read of a server depends on who that is.
        self.identity = [graph.name, "" if isinstance(graph, ManagedGraph) else graph.address().user]
        found = _cached_survey(graph, self.identity, self.state)
        ontology = found.ontology
        values = dict(zip(ontology.attributes, found.values, strict=True))
        self.ontology = with_glossary(ontology, glossary)
        self.index = ValueIndex(self.ontology, values, embed)
        for field, value, phrase in aliases:
            self.index.add_alias(Field(*field), value, phrase)
        self.space, self._linker = (
            ActionSpace(self.ontology, self.index),
            MentionLinker(self.ontology, self.index),
        )
        self._speller = Speller(self.ontology)
        self._names = [found for field, found in values.items() if ontology.attributes[field].is_name]
        self.made, self.seconds = time.monotonic(), time.monotonic() - started

    @cached_property
    def names(self) -> pl.Series:
        return pl.Series(
            [name for names in self._names for name in names if isinstance(name, str)], dtype=pl.String
        )

    def links_of(self, name: str) -> list[Link]:
        return self.index.whole(lower_words(name), name)

    def with_known_topics(self, questions: Sequence[Question]) -> list[Question]:
        """In a file, one topic that the graph lacks must not stop the rest."""
        return [replace(each, topics=tuple(filter(self.links_of, each.topics))) for each in questions]

    def link(self, question: str, topics: Sequence[str] = ()) -> Linked:
        found = list(map(self.links_of, topics))
        for name, links in zip(topics, found, strict=True):
            if not links:
                raise PipelineError(f"The graph has no entity named {name!r}.")
        given = [link for links in found for link in links]
        mended, slips = self._speller.mended(linked := self._linker.link(question, given))
        return self._linker.link(mended, given)._replace(slips=tuple(slips.items())) if slips else linked

    def cypher(self, query: Query, pinned: Mapping[Mention, object] | None = None) -> str:
        return to_cypher(query, self.ontology, datetime.date.today(), pinned)

    def run(
        self, query: Query, pinned: Mapping[Mention, object] | None = None, seconds: float = QUERY_SECONDS
    ) -> Rows:
        cypher = self.cypher(query, pinned)
        rows = as_answers(cypher, self.rows(cypher, seconds))
        return rows._replace(
            is_empty=rows.is_empty or (query.head != Op.LIST and rows.answer in (["0"], ["no"]))
        )

    def rows(self, cypher: str, seconds: float = QUERY_SECONDS) -> Result:
        """Only for Cypher that the pipeline wrote."""
        return run_read(self._connection, cypher, seconds)

    def read(self, name: str, **parameters: Any) -> list[list[Any]]:
        return read_parts(self._connection, [name], parameters, QUERY_SECONDS)

    def answers_of(self, cypher: str) -> list[str]:
        """The distinct rows of a user's query, which may only read. A node stands as its key, or its name."""

        def text(value: Any) -> str:
            if not isinstance(value, dict):
                return _text(value)
            types = self.ontology.types.values()
            keys = [
                *([each.id_key] for each in types if each.id_key),
                *(each.name_keys for each in types if each.name_keys),
            ]
            return next(
                (" ".join(_text(value[key]) for key in own) for own in keys if value.keys() >= set(own)),
                _text(value),
            )

        result = run_query(self._connection, cypher, seconds=QUERY_SECONDS)
        if result.columns[:1] == ["answer"] and {"key", "measure"} & set(result.columns):
            # It is the Cypher of one of our own replies.
            own = as_answers(cypher, result)
            return own.answer if "measure" in result.columns else own.keys
        rows = (row for row in result.rows if any(each is not None for each in row))
        return list(dict.fromkeys(", ".join(map(text, row)) for row in rows))


def as_answers(cypher: str, result: Result) -> Rows:
    """The result of a query that `to_cypher` wrote."""
    answer, keys, ids = [], [], []
    for row in result.records():
        key, measure = row.pop("key", None), row.pop("measure", None)
        if any(value is not None for value in row.values()) or key is not None:
            text = ", ".join(map(_text, row.values())) or _text(key)
            answer.append(text if measure is None else f"{text}: {_text(measure)}")
            keys += [text if key is None else _text(key)] * ("key" in result.columns)
            ids.append(key)
    return Rows(cypher, answer, keys, ids, not answer)


def _cached_survey(graph: Graph, owner: list[str], state: str) -> Survey:
    def build(folder: Path) -> None:
        (folder / "survey.json").write_bytes(_SURVEY.dump_json(survey(graph)))

    output = cache.cached("survey", [owner, state], build)
    found = _SURVEY.validate_json((output.folder / "survey.json").read_bytes())
    # Each write to a graph would otherwise leave another copy of its values.
    for folder in [] if output.reused else output.folder.parent.iterdir():
        if folder != output.folder and (other := cache.read_output(folder)) and other.inputs[0] == owner:
            shutil.rmtree(folder, ignore_errors=True)
    return found


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) < 1e15 else repr(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
