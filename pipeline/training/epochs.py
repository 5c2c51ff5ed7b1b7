"""Trains any task's learner epoch by epoch, from its last checkpoint, and keeps the best epoch on dev."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from models.device import best_device, describe
from models.memory import must_fit
from pipeline import ranks
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Learner, Prediction, Task
from pipeline.training.checkpoints import Checkpoint, Checkpoints
from pipeline.training.inference import score_all
from pipeline.training.trainer import Split, Trainer

log = logging.getLogger(__name__)


@dataclass
class History:
    # Each one's number, `loss`, `dev` score and `seconds`.
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    # For dev.
    best_predictions: list[Prediction] = field(default_factory=list)
    plateaus: int = 0

    @property
    def epochs_since_best(self) -> int:
        return len(self.epochs) - self.best_epoch


def train_learner(
    task: Task, recipe: Recipe, train: Split, dev: Split, checkpoints: Path
) -> tuple[Learner[Any, Any], History]:
    """The learner with its best weights, and how it came by them."""
    torch.manual_seed(recipe.seed)
    learner = task.learner().create(recipe, *train)
    with must_fit("the model"):
        learner.model.to(best_device())
    if not ranks.leads():
        # The weights start alike; dropout should not.
        torch.manual_seed(recipe.seed + ranks.own())
    processes = f", in {ranks.count()} processes" if ranks.count() > 1 else ""
    log.info("train: %s on the %s%s", recipe.model, describe(learner.device), processes)
    return learner, _Training(task, recipe, learner, train, dev, Checkpoints(checkpoints)).finish()


class _Training:
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        learner: Learner[Any, Any],
        train: Split,
        dev: Split,
        checkpoints: Checkpoints,
    ) -> None:
        self._task, self._settings, self._learner = task, recipe.train, learner
        self._trainer, self._checkpoints = Trainer(learner, recipe, train), checkpoints
        self._dev_questions, self._dev = dev.questions, learner.examples(*dev)
        # What training can change. These are the model's own tensors, not copies.
        self._weights = {
            name: tensor
            for name, tensor in learner.model.state_dict(keep_vars=True).items()
            if tensor.requires_grad or not isinstance(tensor, nn.Parameter)
        }
        self._best_weights: dict[str, Tensor] = {}
        self._history = History()
        self._epoch_started = time.perf_counter()

    def finish(self) -> History:
        if checkpoint := self._checkpoints.last():
            self._resume(checkpoint)
        history, settings = self._history, self._settings
        while (
            len(history.epochs) < settings.epochs and not 0 < settings.patience <= history.epochs_since_best
        ):
            self._run_epoch(len(history.epochs) + 1)
            self._save_if_due(between_epochs=True)
        if not history.epochs:
            history.best_predictions = self._predict_dev()
        self._set_weights(self._best_weights)
        return history

    def _run_epoch(self, epoch: int) -> None:
        history, metric = self._history, self._task.main_metric
        loss = self._trainer.run_epoch(
            epoch, history.plateaus, lambda: self._save_if_due(between_epochs=False)
        )
        predictions = self._predict_dev()
        pairs = zip(self._dev_questions, predictions, strict=True)
        score = fmean(self._task.score(*pair)[metric] for pair in pairs)
        seconds = time.perf_counter() - self._epoch_started
        self._epoch_started += seconds
        log.info("  epoch %d: loss %.3f, dev %s %.3f (%.0f s)", epoch, loss, metric, score, seconds)
        if all(score > earlier["dev"] for earlier in history.epochs):
            history.best_epoch = epoch
        # Of equal epochs the last, which has also learnt what dev does not ask.
        if all(score >= earlier["dev"] for earlier in history.epochs):
            history.best_predictions = predictions
            # Not on a GPU, where the copy might not fit beside the optimiser's state.
            self._best_weights = {name: w.detach().to("cpu", copy=True) for name, w in self._weights.items()}
        history.epochs.append({"epoch": epoch, "loss": loss, "dev": score, "seconds": seconds})
        if history.epochs_since_best and not history.epochs_since_best % self._settings.plateau_epochs:
            history.plateaus += 1

    def _predict_dev(self) -> list[Prediction]:
        # Each rank has gathered batch-norm statistics of its own.
        ranks.follow_leader(
            [tensor for tensor in self._weights.values() if not isinstance(tensor, nn.Parameter)]
        )
        scores = score_all(self._learner, self._dev, len(self._dev_questions))
        self._learner.tune(self._dev, scores)
        return self._learner.predict(self._dev, scores)

    def _save_if_due(self, *, between_epochs: bool) -> None:
        if self._checkpoints.is_due(between_epochs=between_epochs):
            progress = {
                "history": vars(self._history),
                "positions": ranks.gather(self._trainer.position()),
                "seconds": time.perf_counter() - self._epoch_started,
            }
            groups = {
                "weights": self._weights,
                "best": self._best_weights,
                "optimiser": self._trainer.optimiser.state(),
            }
            self._checkpoints.save(Checkpoint(progress, groups))

    def _resume(self, checkpoint: Checkpoint) -> None:
        progress, groups = checkpoint
        self._history = History(**progress["history"])
        self._epoch_started = time.perf_counter() - progress["seconds"]
        position = progress["positions"][ranks.own() % len(progress["positions"])]
        self._trainer.go_to(position)
        self._trainer.optimiser.restore(groups["optimiser"])
        self._set_weights(groups["weights"])
        self._best_weights = groups.get("best", {})
        log.info("  resuming after %d epochs and %d steps", len(self._history.epochs), position["steps_done"])

    @torch.no_grad()
    def _set_weights(self, weights: dict[str, Tensor]) -> None:
        for name, tensor in weights.items():
            self._weights[name].copy_(tensor)
