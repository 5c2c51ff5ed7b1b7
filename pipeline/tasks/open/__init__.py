"""Open questions: the answers are among the graph's nodes near the question's topic."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cache import digest, file_digest, model_identity
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Learner, Prediction, Task
from pipeline.tasks.open.metrics import f1, hit_at_1

if TYPE_CHECKING:
    from pipeline.session import GraphSession
    from pipeline.shards import Pieces, Tables

_KNOWN_TOPICS = "topics.json"


class OpenQuestions(Task):
    name = "open"
    models = {  # noqa: RUF012
        "ranker": "pipeline.tasks.open.ranker:RankerLearner",
        "tanet": "pipeline.tasks.open.tanet:TAnetLearner",
        "bamnet": "pipeline.tasks.open.tanet:BAMnetLearner",
    }
    main_metric = "f1"

    def __init__(self, known_topics: list[list[str]] | None = None) -> None:
        """`known_topics` pairs training questions with their topics, for the linker to learn from."""
        self._known_topics = known_topics
        self._known_digest = digest(known_topics)

    def fitted(self, train: Sequence[Question]) -> Task:
        return OpenQuestions(_with_topics(train))

    def describe(self, folder: Path) -> None:
        (folder / _KNOWN_TOPICS).write_text(json.dumps(self._known_topics), encoding="utf-8")

    def restored(self, folder: Path) -> Task:
        try:
            return OpenQuestions(json.loads((folder / _KNOWN_TOPICS).read_bytes()))
        except (OSError, ValueError) as error:
            raise PipelineError(f"The model in {folder} cannot be loaded: {error}") from error

    def settings(self, stage: str, recipe: Recipe) -> Any:
        if stage == "retrieve":
            return [recipe.candidates.model_dump(exclude={"facts_a_path"}), self._known_digest]
        if stage == "prune":
            return recipe.candidates.facts_a_path
        section = "ranker" if recipe.model == "ranker" else "tanet"
        settings = recipe.model_dump(include={"model", "seed", "train", section})
        if section == "tanet" and recipe.tanet.glove:
            return [settings, _glove_identity(recipe.tanet.glove)]
        return [settings, model_identity(recipe.encoder.name)]

    def retrieve(self, graph: "GraphSession", recipe: Recipe, questions: Sequence[Question]) -> "Pieces":
        from pipeline.tasks.open.retriever import Retriever

        known = self._known_topics
        assert known is not None, "retrieval needs the task that `fitted` or `restored` returns"
        key = digest(self.settings("retrieve", recipe))
        retriever = graph.kept(key, lambda: Retriever(graph, recipe.candidates, known))
        # The linker has been shown the training questions' topics, so linking those would show nothing.
        return retriever.retrieve(questions, link_all=not _is_part_of(_with_topics(questions), known))

    def pruner(self, recipe: Recipe) -> Callable[[Sequence[Question], "Tables"], "Pieces"]:
        from pipeline.tasks.open.tables import prune

        return lambda questions, retrieved: prune(questions, retrieved, recipe.candidates.facts_a_path)

    def join(self, parts: Sequence["Tables"]) -> "Pieces":
        from pipeline.tasks.open.tables import join

        return join(parts)

    def coverage(self, questions: Sequence[Question], pruned: "Tables") -> dict[str, float]:
        from pipeline.tasks.open.tables import Pruned

        return Pruned(questions, pruned).coverage()

    def learner(self) -> type[Learner[Any, Any]]:
        from pipeline.tasks.open.learner import OpenLearner

        return OpenLearner

    def score(self, question: Question, prediction: Prediction) -> dict[str, float]:
        outcomes = {"": prediction} | ({"linked_": prediction["linked"]} if "linked" in prediction else {})
        return {
            f"{prefix}{name}": metric(question.answers or (), outcome["prediction"])
            for prefix, outcome in outcomes.items()
            for name, metric in (("f1", f1), ("hits_at_1", hit_at_1))
        }

    def slices(self, question: Question, prediction: Prediction) -> list[str]:
        from retrieval.open.wording import has_tense_word

        return [*question.tags, *(["tense_word"] if has_tense_word(question.text) else [])]


def _with_topics(questions: Sequence[Question]) -> list[list[str]]:
    return [[question.text, question.topics[0]] for question in questions if question.topics]


def _is_part_of(some: list[list[str]], known: list[list[str]]) -> bool:
    """All of them, or the stretch of them that is one rank's share."""
    starts = (start for start, pair in enumerate(known) if [pair] == some[:1])
    return any(known[start : start + len(some)] == some for start in starts)


def _glove_identity(file: str) -> str:
    if not Path(file).is_file():
        raise PipelineError(f"tanet.glove: {file} is not a file.")
    return file_digest(Path(file))
