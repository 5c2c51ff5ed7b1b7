"""Takes the optimiser steps of an epoch, for any task's learner."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

from models.device import mixed_precision
from models.memory import Backoff
from pipeline import ranks
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.progress import progress
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks.base import Learner
from pipeline.training.inference import in_runs, map_batches
from pipeline.training.optimiser import Optimiser

# More questions at once are no quicker on a CPU.
_CPU_PART = 32
_SHARE_OF_RAM = 0.5


class Split(NamedTuple):
    questions: Sequence[Question]
    tables: Tables


class Trainer:
    """A step is shared among the ranks, and split further if it is too large. Its gradients are added up."""

    def __init__(self, learner: Learner[Any, Any], recipe: Recipe, train: Split) -> None:
        self._learner, self._seed = learner, recipe.seed
        self._examples, self._count = learner.examples(*train), len(train.questions)
        self._batch_size, self._may_round = recipe.train.batch_size, recipe.train.precision == "auto"
        limit = min(self._batch_size, _CPU_PART) if learner.device.type == "cpu" else self._batch_size
        self._backoff = Backoff(limit, "questions", "question")
        steps = recipe.train.epochs * math.ceil(self._count / self._batch_size)
        self.optimiser = Optimiser(learner, recipe.train, steps)
        # Of the epoch that is under way.
        self._steps_done, self._loss = 0, torch.zeros((), device=learner.device)

    def run_epoch(self, epoch: int, plateaus: int, after_step: Callable[[], None] = lambda: None) -> float:
        """The mean loss."""
        self._learner.model.train()
        self.optimiser.start_epoch(epoch, plateaus)
        order = np.random.default_rng([self._seed, epoch]).permutation(self._count)
        steps = in_runs(order, self._batch_size)[self._steps_done :]
        shares = [np.array_split(rows, ranks.count())[ranks.own()] for rows in steps]
        collate = partial(self._parts, epoch)
        losses = map_batches(self._add_gradients, collate, shares, self._backoff, self._learner.device)
        with progress(f"Epoch {epoch}", sum(map(len, steps))) as bar:
            for rows, loss in zip(steps, losses, strict=True):
                self.optimiser.step()
                # Scoring and checkpoints can use the gradients' memory.
                self.optimiser.clear()
                ranks.add_up(loss)
                self._loss += loss
                self._steps_done += 1
                bar.update(len(rows))
                after_step()
        mean = self._loss.item() / self._count
        self._steps_done, self._loss = 0, torch.zeros_like(self._loss)
        if not math.isfinite(mean):
            raise PipelineError(f"The loss is no longer finite in epoch {epoch}. Lower the learning rates.")
        return mean

    def position(self) -> dict[str, Any]:
        """As JSON, how far this rank is in the epoch, and the state of its random numbers."""
        return {
            "steps_done": self._steps_done,
            "loss": self._loss.item(),
            "part_size": self._backoff.limit,
            "random": {self._learner.device.type: self._generator().get_state().numpy().tobytes().hex()},
        }

    def go_to(self, position: dict[str, Any]) -> None:
        self._steps_done, self._backoff.limit = position["steps_done"], position["part_size"]
        self._loss.fill_(position["loss"])
        if state := position["random"].get(self._learner.device.type):
            self._generator().set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))

    def _generator(self) -> torch.Generator:
        device = self._learner.device
        return (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )

    def _parts(self, epoch: int, rows: np.ndarray, size: int) -> list[Any]:
        if not len(rows):
            return []
        rng = np.random.default_rng([self._seed, epoch, rows[0]])
        parts = np.array_split(rows, math.ceil(len(rows) / size))
        return [self._learner.batch(self._examples, part, rng) for part in parts]

    def _add_gradients(self, parts: Iterator[Any]) -> Tensor:
        """The summed loss. An attempt that ran out of memory may have left gradients, which are dropped."""
        self.optimiser.clear()
        device = self._learner.device
        questions = min(self._batch_size, self._count - self._steps_done * self._batch_size)
        total = torch.zeros((), device=device)
        for part in parts:
            with mixed_precision(device, self._may_round), self._memory_limit():
                loss = self._learner.loss(part)
            (loss / questions).backward()
            total += loss.detach()
        return total

    def _memory_limit(self) -> AbstractContextManager[Any]:
        """A CPU does not tell when memory runs short, so what is kept for the backward pass is counted."""
        if self._learner.device.type != "cpu" or self._backoff.limit == 1:
            return nullcontext()
        room = _SHARE_OF_RAM * psutil.virtual_memory().total / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        seen: set[int] = set()

        def count(tensor: Tensor) -> Tensor:
            nonlocal room
            if not tensor.is_sparse and (storage := tensor.untyped_storage()).data_ptr() not in seen:
                seen.add(storage.data_ptr())
                room -= storage.nbytes()
            if room < 0:
                raise torch.OutOfMemoryError
            return tensor.detach()

        return torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor)
