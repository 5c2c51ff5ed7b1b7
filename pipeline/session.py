"""A graph opened for retrieval. Nothing connects, or even imports the driver, until it is needed."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cypher.graph import Graph, refuse_shared_ids
from pipeline import cache
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from retrieval.linking import Linker
    from retrieval.neighbours import Neighbours

T = TypeVar("T")


class GraphSession:
    """What it fetches it remembers, so after an edit to the graph a new session is needed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.info = graph.info()
        self.connection = graph.connect()
        self.fingerprint = graph.fingerprint()
        self._kept: dict[str, Any] = {}
        self.connection.all_numbered = (
            graph.last_edit() is None
            or self.cached("ids", self.fingerprint, self._check_ids).summary["all_numbered"]
        )

    @cached_property
    def linker(self) -> "Linker":
        from retrieval.lexicon import read_lexicon, write_lexicon
        from retrieval.linking import Linker

        def build(folder: Path) -> dict[str, Any]:
            write_lexicon(self.connection, folder / "lexicon.arrow")
            return {}

        return Linker(read_lexicon(self.cached("lexicon", self.fingerprint, build).folder / "lexicon.arrow"))

    @cached_property
    def neighbours(self) -> "Neighbours":
        from retrieval.neighbours import Neighbours

        return Neighbours(self.connection, self.info)

    def cached(self, stage: str, inputs: Any, build: Callable[[Path], dict[str, Any]]) -> cache.Output:
        """`cache.cached` for what is read from the graph. `inputs` must hold its fingerprint."""

        def checked(folder: Path) -> dict[str, Any]:
            summary = build(folder)
            if not self.is_current():
                raise PipelineError("The graph was edited during retrieval. Run the command again.")
            return summary

        return cache.cached(stage, inputs, checked)

    def kept(self, key: str, make: Callable[[], T]) -> T:
        """What a task reads the graph with, made once a session."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def is_current(self) -> bool:
        return self.graph.fingerprint() == self.fingerprint

    def refreshed(self) -> "GraphSession":
        """This session, or a new one if the graph has been edited."""
        if self.is_current():
            return self
        self.close()
        return GraphSession(self.graph)

    def close(self) -> None:
        self._kept.clear()
        self.connection.close()

    def _check_ids(self, _folder: Path) -> dict[str, Any]:
        with self.graph.connect() as connection:
            refuse_shared_ids(connection)
            return {"all_numbered": not connection.read("stand_in_ids")[0][0]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
