"""What all models for open questions share: from scores to a topic, and to a list of answers."""

import functools
import json
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from pipeline.answers import Explanation, Heatmap
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks import model_class
from pipeline.tasks.base import Learner, Prediction
from pipeline.tasks.open import LINKER_FILE
from pipeline.tasks.open.explanation import best_facts, explain_example
from pipeline.tasks.open.tables import CAPPED, Pruned
from retrieval.open.batches import Numbering
from retrieval.open.catalogue import Catalogue
from retrieval.open.matching import Example
from retrieval.open.wording import text_key

_MARGINS = np.arange(1, 81) / 20
_FIT_WEIGHTS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0)
_RUNNERS_UP = 5
_TRAINED_EARLIER = (
    "An earlier release trained this model. It never answers with the topic itself, it misses time that is "
    "put in unusual words, and its folder holds training questions as text. Training again would help."
)


class Scored(NamedTuple):
    """For each answer of an example: its score, and the path of its best fact."""

    scores: np.ndarray
    paths: np.ndarray


# For one question, by the rows of its examples.
Scores = dict[int, Scored]


class Lesson(NamedTuple):
    """An example that can be learnt from, because one of its answers is right."""

    question: Question
    example: Example
    right: np.ndarray


@dataclass(frozen=True)
class OpenBatch:
    # Each question's example rows, in the order of `facts`; empty in training.
    rows: list[list[int]]
    # None if no question of the batch has an example.
    facts: Batch | None


class OpenLearner(Learner[Pruned, OpenBatch]):
    """`shape` is the JSON that, with the recipe, rebuilds a model. It lists the `relations` and `types`."""

    model: nn.ModuleDict

    def __init__(self, shape: dict[str, Any], **parts: nn.Module) -> None:
        self.shape = shape
        # The fitted topic linker's JSON, which is saved with the model. Earlier releases saved none.
        self._linker: str | None = None
        self.model = nn.ModuleDict(parts)
        # How far below the best an answer may score, and what a topic's best score counts beside its link.
        self._rule = nn.Module()
        self._rule.register_buffer("values", torch.tensor([1.0, 0.5], dtype=torch.float64))
        self.model["rule"] = self._rule
        self._numbering = functools.lru_cache(maxsize=2)(self._number)

    @classmethod
    @abstractmethod
    def untrained(cls, recipe: Recipe, catalogue: Catalogue, lessons: Sequence[Lesson]) -> Self: ...

    @classmethod
    @abstractmethod
    def rebuilt(cls, recipe: Recipe, shape: dict[str, Any], folder: Path) -> Self: ...

    @abstractmethod
    def scoring_batch(self, examples: Sequence[Example], numbering: Numbering) -> Batch: ...

    @abstractmethod
    def training_batch(
        self, lessons: Sequence[Lesson], numbering: Numbering, rng: np.random.Generator
    ) -> Batch: ...

    @abstractmethod
    def summed_loss(self, facts: Batch) -> Tensor: ...

    @abstractmethod
    def fact_and_answer_scores(self, facts: Batch) -> tuple[Tensor, Tensor]: ...

    def heatmap(self, example: Example, facts: Batch) -> Heatmap | None:
        return None

    @classmethod
    def create(cls, recipe: Recipe, questions: Sequence[Question], pruned: Tables) -> Self:
        split = Pruned(questions, pruned)
        if not (lessons := _lessons(split, range(len(questions)))):
            raise PipelineError(
                "No training question has an answer within two hops of its topic. "
                "Check that topics and answers are spelled like the graph's names."
            )
        learner = model_class("open", recipe.model).untrained(recipe, split.catalogue, lessons)
        learner._linker = pruned["linker"]["json"][0].as_py()
        return learner

    @classmethod
    def from_description(cls, recipe: Recipe, folder: Path) -> Self:
        shape = json.loads((folder / "shape.json").read_text(encoding="utf-8"))
        learner = model_class("open", recipe.model).rebuilt(recipe, shape, folder)
        if (folder / LINKER_FILE).exists():
            learner._linker = (folder / LINKER_FILE).read_text(encoding="utf-8")
        return learner

    def describe(self, folder: Path) -> None:
        (folder / "shape.json").write_text(json.dumps(self.shape), encoding="utf-8")
        assert self._linker is not None
        (folder / LINKER_FILE).write_text(self._linker, encoding="utf-8")

    def notes(self) -> list[str]:
        return [] if self._linker else [_TRAINED_EARLIER]

    def examples(self, questions: Sequence[Question], pruned: Tables) -> Pruned:
        return Pruned(questions, pruned)

    def batch(self, examples: Pruned, rows: np.ndarray, rng: np.random.Generator | None) -> OpenBatch:
        numbering = self._numbering(examples.catalogue)
        if rng is None:
            wanted = [list(examples.given[row] | examples.linked[row]) for row in rows]
            found = [examples.examples[row] for question in wanted for row in question]
            return OpenBatch(wanted, self.scoring_batch(found, numbering) if found else None)
        if not (lessons := _lessons(examples, rows.tolist())):
            return OpenBatch([], None)
        facts = self.training_batch(lessons, numbering, rng)
        facts.right = torch.from_numpy(np.concatenate([lesson.right for lesson in lessons]))
        return OpenBatch([], facts)

    def loss(self, batch: OpenBatch) -> Tensor:
        if batch.facts is None:
            return torch.zeros((), device=self.device, requires_grad=True)
        return self.summed_loss(batch.facts.to(self.device, non_blocking=True))

    def scores(self, batch: OpenBatch) -> list[Scores]:
        if batch.facts is None:
            return [{} for _ in batch.rows]
        owners = batch.facts.answer_example, batch.facts.path_example, batch.facts.fact_answer
        answer_example, path_example, fact_answer = (tensor.numpy() for tensor in owners)
        fact_path = batch.facts.fact_path.numpy()
        on_device = self.fact_and_answer_scores(batch.facts.to(self.device, non_blocking=True))
        facts, answers = (tensor.float().cpu().numpy() for tensor in on_device)
        paths = fact_path[best_facts(facts, fact_answer)] - np.searchsorted(path_example, answer_example)
        starts = np.bincount(answer_example).cumsum()[:-1]
        parts = map(Scored, np.split(answers, starts), np.split(paths, starts))
        return [{row: next(parts) for row in rows} for rows in batch.rows]

    def tune(self, examples: Pruned, scores: list[Scores]) -> None:
        curves = [
            {row: _f1_by_margin(examples, question, row, found.scores) for row, found in rows.items()}
            for question, rows in enumerate(scores)
        ]

        def total_f1(topics: list[dict[int, float]], weight: float) -> np.ndarray:
            chosen = (_choose(*pair, weight) for pair in zip(topics, scores, strict=True))
            found = (curve[row] for curve, row in zip(curves, chosen, strict=True) if row is not None)
            return sum(found, np.zeros(len(_MARGINS)))

        weight = max(_FIT_WEIGHTS, key=lambda weight: total_f1(examples.linked, weight).max())
        totals = total_f1(examples.given, weight)
        # The middle of a flat top is the safest.
        best = np.flatnonzero(totals == totals.max())
        self._rule.get_buffer("values").copy_(torch.tensor([_MARGINS[best[len(best) // 2]], weight]))

    def predict(self, examples: Pruned, scores: list[Scores]) -> list[Prediction]:
        margin, weight = self._rule.get_buffer("values").tolist()

        def answer(question: int, linked: bool) -> Prediction:
            found = scores[question]
            row = _choose((examples.linked if linked else examples.given)[question], found, weight)
            notes = examples.notes(question, row, linked=linked)
            outcome: Prediction = {"prediction": [], "probabilities": {}, "topic": None}
            if row is not None:
                outcome = _within_margin(examples.examples[row], found[row], margin)
            return outcome | ({"notes": notes} if notes else {})

        predictions = [answer(question, False) for question in range(len(scores))]
        for question, prediction in enumerate(predictions if examples.was_linked else ()):
            prediction["linked"] = answer(question, True)
            del prediction["linked"]["probabilities"]
        return predictions

    def explain(self, examples: Pruned, row: int, prediction: Prediction) -> Explanation:
        found = [examples.examples[place] for place in examples.given[row]]
        names = set(prediction["probabilities"])
        # Two topics may share a name.
        fitting = (e for e in found if e.middle_names[0] == prediction["topic"] and names.issubset(e.answers))
        if (example := next(fitting, None)) is None:
            return Explanation([], [], [])
        facts = self.scoring_batch([example], self._numbering(examples.catalogue)).to(self.device)
        scores = self.fact_and_answer_scores(facts)[0].float().cpu().numpy()
        return explain_example(example, scores, prediction, examples.catalogue, self.heatmap(example, facts))

    def _number(self, catalogue: Catalogue) -> Numbering:
        return Numbering(catalogue, self.shape["relations"], self.shape["types"])


def _lessons(split: Pruned, questions: Sequence[int]) -> list[Lesson]:
    """For each question, the likeliest of its topics that has a right answer."""
    lessons = []
    for question in questions:
        for row in split.given[question]:
            example = split.examples[row]
            if (right := split.right(question, example)).any():
                lessons.append(Lesson(split.questions[question], example, right))
                break
    return lessons


def _within_margin(example: Example, scored: Scored, margin: float) -> Prediction:
    # Rounded, so that equal answers keep one order whatever else was in the batch.
    behind = (scored.scores - scored.scores.max()).round(3)
    order, count = np.argsort(-behind, kind="stable").tolist(), int((behind >= -margin).sum())
    chances = (np.exp(behind) / np.exp(behind).sum()).tolist()
    outcome = {
        "prediction": [example.answers[place] for place in order[:count]],
        "probabilities": {example.answers[place]: chances[place] for place in order[: count + _RUNNERS_UP]},
        "topic": example.middle_names[0],
    }
    paths = np.unique(scored.paths[order[:count]])
    if example.is_capped[paths].any():
        outcome[CAPPED] = [int(example.middle_ids[0]), example.paths[paths].tolist()]
    return outcome


def _choose(topics: dict[int, float], scores: Scores, weight: float) -> int | None:
    """The example whose topic is both well linked and has a good answer."""

    def merit(row: int) -> tuple[float, float]:
        best = float(scores[row].scores.max())
        return math.log(topics[row]) + weight * best, best

    return max(topics, key=merit, default=None)


def _f1_by_margin(split: Pruned, question: int, row: int, scores: np.ndarray) -> np.ndarray:
    order = np.argsort(-scores, kind="stable")
    counts = np.searchsorted(scores.max() - scores[order], _MARGINS, side="right")
    hits = split.right(question, split.examples[row])[order].cumsum()[counts - 1]
    return 2 * hits / (counts + len(set(map(text_key, split.questions[question].answers or ()))))
