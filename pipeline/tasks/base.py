"""What differs between kinds of question. Stages, the trainer and reports know only these two classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from pipeline.answers import Explanation
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe

if TYPE_CHECKING:
    import numpy as np
    import torch

    from pipeline.session import GraphSession
    from pipeline.shards import Pieces, Tables

Examples = TypeVar("Examples")
Batch = TypeVar("Batch")
# JSON fields for one question. `prediction` is its choice's label or a list of names, and `probabilities`
# maps labels or names to numbers. `notes`, if there, are for the reader of the answer.
Prediction = dict[str, Any]


class Task(ABC):
    """Importing a task loads neither torch nor the driver, so a cached run stays quick."""

    name: str
    # Each model's "module:class". The first is the default.
    models: dict[str, str]
    # The key of `score` that chooses the model on dev.
    main_metric: str

    def fitted(self, train: Sequence[Question]) -> "Task":
        """The task with what its retrieval learns from the training questions, never from their answers."""
        return self

    def with_facts(self, facts: Sequence[str]) -> "Task":
        raise PipelineError("Facts are read for multiple-choice questions only.")

    def describe(self, folder: Path) -> None:  # noqa: B027
        """Save what `fitted` learnt, and the facts, beside a model."""

    def restored(self, folder: Path) -> "Task":
        """The fitted task of the model in `folder`."""
        return self

    @abstractmethod
    def settings(self, stage: str, recipe: Recipe) -> Any:
        """As JSON, the part of `recipe` that "retrieve", "prune" or "train" depends on."""

    @abstractmethod
    def retrieve(self, graph: "GraphSession", recipe: Recipe, questions: Sequence[Question]) -> "Pieces":
        """`questions` come without their answers, here and in pruning."""

    @abstractmethod
    def pruner(self, recipe: Recipe) -> Callable[[Sequence[Question], "Tables"], "Pieces"]:
        """Loads what pruning needs. The result turns retrieved tables into all that a learner reads."""

    def join(self, parts: Sequence["Tables"]) -> "Pieces":
        """The pruned tables of a split, from those of its consecutive parts. Lets ranks share the work."""
        raise NotImplementedError

    def warm_up(self, pruner: Any, pruned: "Tables") -> None:  # noqa: B027
        """Spare a `pruner` the work that it once did for these tables."""

    @abstractmethod
    def coverage(self, questions: Sequence[Question], pruned: "Tables") -> dict[str, float]:
        """For the report: how well the graph covers the questions."""

    @abstractmethod
    def learner(self) -> type["Learner[Any, Any]"]: ...

    def complete(
        self,
        graph: "GraphSession | None",
        recipe: Recipe,
        learner: "Learner[Any, Any]",
        questions: Sequence[Question],
        predictions: list[Prediction],
    ) -> dict[int, Explanation]:
        """In place: make whole the answers that a cap cut short, or mark them if there is no graph to read.

        Returns the explanations of the predictions that changed, by their index.
        """
        return {}

    @abstractmethod
    def score(self, question: Question, prediction: Prediction) -> dict[str, float]:
        """Numbers from 0 to 1, whose means over questions are the metrics."""

    def slices(self, question: Question, prediction: Prediction) -> list[str]:
        """The groups of questions, scored apart, that this one is in."""
        return list(question.tags)


class Learner(ABC, Generic[Examples, Batch]):
    """A model, with the way to feed it and to read its scores."""

    model: "torch.nn.Module"
    # The part of `model` that learns at `train.encoder_learning_rate`, if any.
    encoder: "torch.nn.Module | None" = None

    @classmethod
    @abstractmethod
    def create(cls, recipe: Recipe, questions: Sequence[Question], pruned: "Tables") -> Self:
        """A new model for this training split."""

    @classmethod
    @abstractmethod
    def from_description(cls, recipe: Recipe, folder: Path) -> Self:
        """The model that `describe` saved, before its weights are loaded."""

    @abstractmethod
    def describe(self, folder: Path) -> None:
        """Save all that is needed to rebuild the model, apart from its `state_dict`."""

    def notes(self) -> list[str]:
        """What `ask` says of faults in this model's weights."""
        return []

    @abstractmethod
    def examples(self, questions: Sequence[Question], pruned: "Tables") -> Examples: ...

    @abstractmethod
    def batch(self, examples: Examples, rows: "np.ndarray", rng: "np.random.Generator | None") -> Batch:
        """The questions at `rows`, on the CPU. `rng` is given for training, and None for scoring."""

    @abstractmethod
    def loss(self, batch: Batch) -> "torch.Tensor":
        """Summed over the batch's questions."""

    @abstractmethod
    def scores(self, batch: Batch) -> list[Any]:
        """For each question, what `predict` needs."""

    def tune(self, examples: Examples, scores: list[Any]) -> None:
        """Fit a decision rule on dev, before `predict`. It is kept in a buffer of `model`."""

    @abstractmethod
    def predict(self, examples: Examples, scores: list[Any]) -> list[Prediction]: ...

    @abstractmethod
    def explain(self, examples: Examples, row: int, prediction: Prediction) -> Explanation: ...

    def answer(self, examples: Examples) -> tuple[Prediction, Explanation]:
        """For examples of one question."""
        import numpy as np

        (prediction,) = self.predict(examples, self.scores(self.batch(examples, np.array([0]), None)))
        return prediction, self.explain(examples, 0, prediction)

    @property
    def device(self) -> "torch.device":
        return next(self.model.parameters()).device
