"""The retrieve stage of open questions: each question's topics, and each topic's candidates."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline import cache
from pipeline.datasets.questions import Question
from pipeline.progress import progress
from pipeline.recipes.schema import CandidateSettings
from pipeline.session import GraphSession
from pipeline.shards import Pieces
from pipeline.tasks.open.tables import LINKS, TOPICS_A_BLOCK, parse_catalogue
from retrieval.open.candidates import CandidateRules, CandidateSource
from retrieval.open.catalogue import CATALOGUE_FILE, write_catalogue
from retrieval.open.linker import TopicLinker
from retrieval.open.name_index import NameIndex
from retrieval.open.records import to_table

# A given name that many nodes share gives this many topics.
_MOST_NAMESAKES = 8
# After its best, the linker offers only topics that are at least this likely.
_LEAST_LIKELY = 0.02


class Retriever:
    """The graph's catalogue and the linker's weights are made once, and cached."""

    def __init__(
        self, graph: GraphSession, settings: CandidateSettings, known_topics: list[list[str]]
    ) -> None:
        def build(folder: Path) -> dict[str, Any]:
            write_catalogue(graph.connection, graph.info, settings.type_relations.split(), folder)
            return {}

        self._stored = graph.cached("catalogue", [graph.fingerprint, settings.type_relations], build)
        self._settings, self._known_topics = settings, known_topics
        self._catalogue = (self._stored.folder / CATALOGUE_FILE).read_text(encoding="utf-8")
        self._index = NameIndex(self._stored.folder)
        rules = CandidateRules(
            **settings.model_dump(exclude={"type_relations", "linked_topics", "facts_a_path"})
        )
        self._source = CandidateSource(graph.connection, parse_catalogue(self._catalogue), rules)

    def retrieve(self, questions: Sequence[Question], *, link_all: bool) -> Pieces:
        """Without `link_all`, only the questions that name no topic are linked."""
        yield "catalogue", pa.table({"json": [self._catalogue]})
        rows: dict[int, int] = {}
        links = []
        with progress("Linking", len(questions)) as bar:
            for question in questions:
                is_linked = link_all or not question.topics
                given, linked = self._given(question), self._linked(question) if is_linked else {}
                links.append(
                    {
                        "has_topic": bool(given if question.topics else linked),
                        "was_linked": is_linked,
                        "given": [rows.setdefault(topic, len(rows)) for topic in given],
                        "linked": [rows.setdefault(topic, len(rows)) for topic in linked],
                        "probabilities": list(linked.values()),
                    }
                )
                bar.update()
        yield "links", pa.Table.from_pylist(links, LINKS)
        topics = list(rows)
        blocks = [topics[start : start + TOPICS_A_BLOCK] for start in range(0, len(topics), TOPICS_A_BLOCK)]
        with progress("Retrieving", len(topics), "topic") as bar, _without_cycle_collection():
            for found in self._source.fetch(blocks):
                yield "topics", to_table(found)
                bar.update(len(found))

    def _given(self, question: Question) -> list[int]:
        """The nodes of the first of its topics that the graph has."""
        rows = next(filter(None, map(self._index.rows_named, question.topics)), [])[:_MOST_NAMESAKES]
        return list(dict.fromkeys(name.entity for name in self._index.names(rows)))

    def _linked(self, question: Question) -> dict[int, float]:
        links = self._linker.link(question.text)[: self._settings.linked_topics]
        likely = links[:1] + [link for link in links[1:] if link.probability >= _LEAST_LIKELY]
        return {link.entity: link.probability for link in likely}

    @cached_property
    def _linker(self) -> TopicLinker:
        inputs = [self._stored.key, cache.digest(self._known_topics)]
        fitted = cache.cached(
            "linker", inputs, lambda _: TopicLinker.fit(self._index, self._known_topics).weights
        )
        return TopicLinker(self._index, self._known_topics, fitted.summary)


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Fetching makes millions of small lists and no cycles. Searching them took a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
