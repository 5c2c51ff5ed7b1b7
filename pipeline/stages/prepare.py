"""Retrieves and prunes one split at a time. Neither stage is shown an answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import ranks
from pipeline.cache import Output, cached, digest, find, folder_of, key_of, read_output
from pipeline.datasets.questions import Question, input_digest
from pipeline.recipes.schema import Recipe
from pipeline.session import GraphSession
from pipeline.stages.code import preparation_code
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
            return {}

        return graph.cached("retrieve", self._retrieve_inputs(graph.fingerprint, questions), build)

    def prune(self, retrieved: Output, questions: Sequence[Question]) -> Output:
        def build(folder: Path) -> dict[str, Any]:
            from pipeline.shards import read_tables, write_tables

            write_tables(folder, self._pruner(_blind(questions), read_tables(retrieved.folder)))
            return {}

        return cached("prune", {"retrieved": retrieved.key} | self._settings("prune"), build)

    def pruned_key(self, fingerprint: str, questions: Sequence[Question]) -> str:
        return key_of("prune", self._prune_inputs(fingerprint, questions))

    def portable_key(self, fingerprint: str, questions: Sequence[Question]) -> str:
        """`pruned_key` without the code, which may differ on the machine that shards are carried to."""
        settings = [self._task.settings(stage, self._recipe) for stage in ("retrieve", "prune")]
        return digest([fingerprint, input_digest(questions), self._task.name, settings])

    def own_share(self, fingerprint: str, questions: Sequence[Question]) -> Sequence[Question]:
        """The questions that this rank retrieves and prunes, before `joined`."""
        can_join = type(self._task).join is not Task.join and 1 < ranks.count() <= len(questions)
        if can_join and not find("prune", self._prune_inputs(fingerprint, questions)):
            return ranks.shares(questions)[ranks.own()]
        return questions

    def joined(self, fingerprint: str, questions: Sequence[Question], own: Output) -> Output:
        """What one process would have pruned, from every rank's share."""
        if ranks.count() == 1:
            return own
        keys = ranks.gather(own.key)
        if own.key == self.pruned_key(fingerprint, questions):
            return own

        def build(folder: Path) -> dict[str, Any]:
            from pipeline.shards import read_tables, write_tables

            write_tables(folder, self._task.join([read_tables(own.folder.with_name(key)) for key in keys]))
            return {}

        whole = cached("prune", self._prune_inputs(fingerprint, questions), build)
        return replace(whole, seconds=own.seconds + whole.seconds, reused=False)

    def in_memory(self, graph: GraphSession, questions: Sequence[Question]) -> "Tables":
        """Both stages, without the cache."""
        from pipeline.shards import collect_tables

        retrieved = collect_tables(self._task.retrieve(graph, self._recipe, _blind(questions)))
        return collect_tables(self._pruner(_blind(questions), retrieved))

    def warm_up(self, key: str) -> None:
        """Preload the pruner from the cached shards with this key, if it would embed as theirs did."""
        from pipeline.shards import read_tables

        pruned = read_output(folder_of("prune", key))
        if pruned and key == key_of("prune", pruned.inputs | self._settings("prune")):
            self._task.warm_up(self._pruner, read_tables(pruned.folder))

    @cached_property
    def _pruner(self) -> Callable[[Sequence[Question], "Tables"], "Pieces"]:
        return self._task.pruner(self._recipe)

    def _retrieve_inputs(self, fingerprint: str, questions: Sequence[Question]) -> dict[str, Any]:
        return {"graph": fingerprint, "questions": input_digest(questions)} | self._settings("retrieve")

    def _prune_inputs(self, fingerprint: str, questions: Sequence[Question]) -> dict[str, Any]:
        retrieved = key_of("retrieve", self._retrieve_inputs(fingerprint, questions))
        return {"retrieved": retrieved} | self._settings("prune")

    def _settings(self, stage: str) -> dict[str, Any]:
        settings, code = self._task.settings(stage, self._recipe), preparation_code(self._task, stage)
        return {"task": self._task.name, "settings": settings, "code": code}


def _blind(questions: Sequence[Question]) -> list[Question]:
    return [question.without_answers() for question in questions]
