"""Trains any task's learner, and keeps the epoch that is best on dev."""

import logging
import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from models.device import best_device, describe, mixed_precision
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.progress import progress
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks.base import Learner, Task
from pipeline.training.inference import in_runs, one_ahead, score_all
from pipeline.training.optimiser import Optimiser

# A CPU does not tell when memory runs short, so a step is always taken in parts of this many questions.
_CPU_PART = 32
log = logging.getLogger(__name__)


class Split(NamedTuple):
    questions: Sequence[Question]
    tables: Tables


def train_learner(
    task: Task, recipe: Recipe, train: Split, dev: Split
) -> tuple[Learner[Any, Any], list[dict[str, float]]]:
    """The learner with its best weights, and each epoch's `loss`, `dev` score and `seconds`."""
    torch.manual_seed(recipe.seed)
    learner = task.learner().create(recipe, *train)
    learner.model.to(best_device())
    log.info("train: %s on the %s", recipe.model, describe(learner.device))
    trainer = Trainer(learner, recipe, train)
    dev_examples = learner.examples(*dev)
    epochs: list[dict[str, float]] = []
    best_epoch, best_state = 0, {}
    for epoch in range(1, recipe.train.epochs + 1):
        started = time.perf_counter()
        loss = trainer.run_epoch(epoch, epoch - 1 - best_epoch)
        scores = score_all(learner, dev_examples, len(dev.questions))
        learner.tune(dev_examples, scores)
        pairs = zip(dev.questions, learner.predict(dev_examples, scores), strict=True)
        score = fmean(task.score(*pair)[task.main_metric] for pair in pairs)
        seconds = time.perf_counter() - started
        log.info("  epoch %d: loss %.3f, dev %s %.3f (%.0f s)", epoch, loss, task.main_metric, score, seconds)
        if all(score > earlier["dev"] for earlier in epochs):
            best_epoch = epoch
            best_state = {name: tensor.clone() for name, tensor in learner.model.state_dict().items()}
        epochs.append({"epoch": epoch, "loss": loss, "dev": score, "seconds": seconds})
        if 0 < recipe.train.patience <= epoch - best_epoch:
            break
    learner.model.load_state_dict(best_state)
    return learner, epochs


class Trainer:
    """Takes optimiser steps. A step too large for the device is split, and its gradients are added up."""

    def __init__(self, learner: Learner[Any, Any], recipe: Recipe, train: Split) -> None:
        self._learner, self._seed = learner, recipe.seed
        self._examples, self._count = learner.examples(*train), len(train.questions)
        self._batch_size = recipe.train.batch_size
        self._part_size = _CPU_PART if learner.device.type == "cpu" else self._batch_size
        steps = recipe.train.epochs * math.ceil(self._count / self._batch_size)
        self._optimiser = Optimiser(learner, recipe.train, steps)

    def run_epoch(self, epoch: int, epochs_since_best: int) -> float:
        """The mean loss."""
        self._learner.model.train()
        self._optimiser.start_epoch(epoch, epochs_since_best)
        steps = in_runs(np.random.default_rng([self._seed, epoch]).permutation(self._count), self._batch_size)
        total = torch.zeros((), device=self._learner.device)
        made = one_ahead(lambda rows: self._parts(rows, epoch), steps, self._learner.device)
        with progress(f"Epoch {epoch}", self._count) as bar:
            for rows, parts in zip(steps, made, strict=True):
                while (loss := self._add_gradients(parts, len(rows))) is None:
                    self._halve_parts()
                    parts = self._parts(rows, epoch)
                self._optimiser.step()
                total += loss
                bar.update(len(rows))
        if not total.isfinite():
            raise PipelineError(f"The loss is no longer finite in epoch {epoch}. Lower the learning rates.")
        return total.item() / self._count

    def _parts(self, rows: np.ndarray, epoch: int) -> list[Any]:
        rng = np.random.default_rng([self._seed, epoch, rows[0]])
        parts = np.array_split(rows, math.ceil(len(rows) / self._part_size))
        return [self._learner.batch(self._examples, part, rng) for part in parts]

    def _add_gradients(self, parts: list[Any], questions: int) -> torch.Tensor | None:
        """The summed loss, or None if the GPU ran out of memory."""
        self._optimiser.clear()
        total = torch.zeros((), device=self._learner.device)
        try:
            for part in parts:
                with mixed_precision(self._learner.device):
                    loss = self._learner.loss(part)
                (loss / questions).backward()
                total += loss.detach()
        except torch.OutOfMemoryError:
            return None
        return total

    def _halve_parts(self) -> None:
        if self._part_size == 1:
            raise PipelineError("One question does not fit in the GPU's memory. Choose a smaller encoder.")
        self._part_size //= 2
        log.info("  out of memory: taking each step %d questions at a time", self._part_size)
