"""Open questions: the answers are among the graph's nodes near the question's topic."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.answers import Explanation
from pipeline.cache import digest, file_digest, model_identity
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Learner, Prediction, Task
from pipeline.tasks.open.metrics import f1, hit_at_1

if TYPE_CHECKING:
    from pipeline.session import GraphSession
    from pipeline.shards import Pieces, Tables
    from pipeline.tasks.open.retriever import Retriever

LINKER_FILE = "linker.json"
# In its place, runs of format 2 and earlier have the training questions and their topics.
_KNOWN_TOPICS = "topics.json"


class OpenQuestions(Task):
    name = "open"
    models = {  # noqa: RUF012
        "ranker": "pipeline.tasks.open.ranker:RankerLearner",
        "tanet": "pipeline.tasks.open.tanet:TAnetLearner",
        "bamnet": "pipeline.tasks.open.tanet:BAMnetLearner",
    }
    main_metric = "f1"

    def __init__(
        self, linker: dict[str, Any] | list[list[str]] | None = None, returns_to_topic: bool = True
    ) -> None:
        """`linker` is a fitted linker's state, or the training questions and their topics."""
        self._linker, self._returns_to_topic = linker, returns_to_topic
        self._digest = digest([linker, returns_to_topic])

    def fitted(self, train: Sequence[Question]) -> Task:
        return OpenQuestions(_with_topics(train))

    def restored(self, folder: Path) -> Task:
        # A model that never had the topic among its candidates would not know when to leave it out.
        is_earlier = (folder / _KNOWN_TOPICS).exists()
        try:
            linker = json.loads((folder / (_KNOWN_TOPICS if is_earlier else LINKER_FILE)).read_bytes())
        except (OSError, ValueError) as error:
            raise PipelineError(f"The model in {folder} cannot be loaded: {error}") from error
        return OpenQuestions(linker, returns_to_topic=not is_earlier)

    def settings(self, stage: str, recipe: Recipe) -> Any:
        if stage == "retrieve":
            return [recipe.candidates.model_dump(exclude={"facts_a_path"}), self._digest]
        if stage == "prune":
            return recipe.candidates.facts_a_path
        section = "ranker" if recipe.model == "ranker" else "tanet"
        settings = recipe.model_dump(include={"model", "seed", "train", section})
        if section == "tanet" and recipe.tanet.glove:
            return [settings, _glove_identity(recipe.tanet.glove)]
        return [settings, model_identity(recipe.encoder.name)]

    def retrieve(self, graph: "GraphSession", recipe: Recipe, questions: Sequence[Question]) -> "Pieces":
        # The linker has been shown the training questions' topics, so linking those would show nothing.
        is_train = isinstance(self._linker, list) and _is_part_of(_with_topics(questions), self._linker)
        return self._retriever(graph, recipe).retrieve(questions, link_all=not is_train)

    def complete(
        self,
        graph: "GraphSession | None",
        recipe: Recipe,
        learner: Learner[Any, Any],
        questions: Sequence[Question],
        predictions: list[Prediction],
    ) -> dict[int, Explanation]:
        from pipeline.tasks.open.completion import complete_answers

        retriever = functools.partial(self._retriever, graph, recipe) if graph else None
        return complete_answers(retriever, learner, questions, predictions)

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

    def _retriever(self, graph: "GraphSession", recipe: Recipe) -> "Retriever":
        from pipeline.tasks.open.retriever import Retriever

        linker = self._linker
        assert linker is not None, "retrieval needs the task that `fitted` or `restored` returns"
        key = digest(self.settings("retrieve", recipe))
        return graph.kept(key, lambda: Retriever(graph, recipe.candidates, linker, self._returns_to_topic))


def _with_topics(questions: Sequence[Question]) -> list[list[str]]:
    return [[question.text, question.topics[0] if question.topics else ""] for question in questions]


def _is_part_of(some: list[list[str]], known: list[list[str]]) -> bool:
    """All of them, or the stretch of them that is one rank's share."""
    starts = (start for start, pair in enumerate(known) if [pair] == some[:1])
    return any(known[start : start + len(some)] == some for start in starts)


def _glove_identity(file: str) -> str:
    if not Path(file).is_file():
        raise PipelineError(f"tanet.glove: {file} is not a file.")
    return file_digest(Path(file))
