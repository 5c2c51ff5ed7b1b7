"""The settings and metrics of open questions."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pipeline.datasets.questions import Question, QuestionSet
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.registry.spec import ModelSpec
from pipeline.report.metrics import f1, hit_at_1
from pipeline.storage.cache import digest, file_digest
from pipeline.storage.shards import Tables
from pipeline.tasks.base import Prediction, Task


@dataclass(frozen=True)
class OpenQuestions(Task):
    name = "open"
    main_metric = "f1"

    # A fitted topic linker's state, or the [question, topic] pairs to fit one on.
    linker: dict[str, Any] | list[list[str]]
    # Whether the topic itself can be a candidate.
    returns_to_topic: bool = True

    @classmethod
    def create(cls, recipe: Recipe, model: ModelSpec, questions: QuestionSet) -> Self:
        return cls(
            recipe, model, [[q.text, q.topics[0] if q.topics else ""] for q in questions.splits["train"]]
        )

    def config(self, train: Tables) -> dict[str, Any]:
        return {"linker": json.loads(train["linker"]["json"][0].as_py())}

    @cached_property
    def _linker_digest(self) -> str:
        return digest([self.linker, self.returns_to_topic])

    def retrieve_settings(self) -> Any:
        return [self.recipe.candidates.model_dump(exclude={"facts_a_path"}), self._linker_digest]

    def prune_settings(self) -> Any:
        return self.recipe.candidates.facts_a_path

    def train_settings(self) -> Any:
        if not (glove := self.model.section == "tanet" and self.recipe.tanet.glove):
            return super().train_settings()
        if not Path(glove).is_file():
            raise PipelineError(f"tanet.glove: {glove} is not a file.")
        return [super().train_settings(), file_digest(Path(glove))]

    def score(self, question: Question, prediction: Prediction) -> dict[str, float]:
        outcomes = {"": prediction} | ({"linked_": prediction["linked"]} if "linked" in prediction else {})
        return {
            f"{prefix}{name}": max(metric(each, outcome["prediction"]) for each in question.answer_lists)
            for prefix, outcome in outcomes.items()
            for name, metric in (("f1", f1), ("hits_at_1", hit_at_1))
        }

    def slices(self, question: Question, prediction: Prediction) -> list[str]:
        from retrieval.open.wording import has_tense_word

        return [*question.tags, *(["tense_word"] if has_tense_word(question.text) else [])]
