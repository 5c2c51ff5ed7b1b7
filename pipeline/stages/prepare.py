"""Retrieves and prunes one split at a time. Neither stage is shown an answer."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cache import Output, cached
from pipeline.datasets.questions import Question, input_digest
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.session import GraphSession
from pipeline.tasks.base import Task

if TYPE_CHECKING:
    from pipeline.shards import Pieces, Tables


class Preparation:
    """One for a whole run, so that all its splits share what was fetched and embedded."""

    def __init__(self, task: Task, recipe: Recipe) -> None:
        self._task, self._recipe = task, recipe

    def retrieve(self, graph: GraphSession, questions: Sequence[Question]) -> Output:
        def build(folder: Path) -> dict[str, Any]:
            from pipeline.shards import write_tables

            write_tables(folder, self._task.retrieve(graph, self._recipe, _blind(questions)))
            if not graph.is_current():
                raise PipelineError("The graph was edited during retrieval. Run the command again.")
            return {}

        inputs = {"graph": graph.fingerprint, "questions": input_digest(questions)}
        return cached("retrieve", inputs | self._settings("retrieve"), build)

    def prune(self, retrieved: Output, questions: Sequence[Question]) -> Output:
        def build(folder: Path) -> dict[str, Any]:
            from pipeline.shards import read_tables, write_tables

            write_tables(folder, self._pruner(_blind(questions), read_tables(retrieved.folder)))
            return {}

        return cached("prune", {"retrieved": retrieved.key} | self._settings("prune"), build)

    def in_memory(self, graph: GraphSession, questions: Sequence[Question]) -> "Tables":
        """Both stages, without the cache."""
        from pipeline.shards import collect_tables

        retrieved = collect_tables(self._task.retrieve(graph, self._recipe, _blind(questions)))
        return collect_tables(self._pruner(_blind(questions), retrieved))

    def warm_up(self, pruned: Output) -> None:
        from pipeline.shards import read_tables

        self._task.warm_up(self._pruner, read_tables(pruned.folder))

    @cached_property
    def _pruner(self) -> Callable[[Sequence[Question], "Tables"], "Pieces"]:
        return self._task.pruner(self._recipe)

    def _settings(self, stage: str) -> dict[str, Any]:
        return {"task": self._task.name, "settings": self._task.settings(stage, self._recipe)}


def _blind(questions: Sequence[Question]) -> list[Question]:
    return [question.without_answers() for question in questions]
