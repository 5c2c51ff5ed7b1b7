"""Takes the optimizer steps of an epoch, for any task's learner."""

import logging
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
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.runtime import distributed
from pipeline.runtime.progress import Forecast, progress
from pipeline.storage.shards import Tables
from pipeline.tasks.learner import Learner
from pipeline.training.inference import map_batches
from pipeline.training.optimizer import Optimizer
from retrieval.streams import chunked

# More questions at once are no quicker on a CPU.
_CPU_MICRO_BATCH_SIZE = 32
_MAX_RAM_SHARE = 0.5
log = logging.getLogger(__name__)


class Split(NamedTuple):
    questions: Sequence[Question]
    tables: Tables


class Trainer:
    """Shards each step among the ranks, and accumulates gradients over micro-batches if it is too large."""

    def __init__(self, learner: Learner[Any, Any], train: Split) -> None:
        recipe = learner.recipe
        self._learner, self._seed = learner, recipe.seed
        self._examples, self._count = learner.examples(*train), len(train.questions)
        self._batch_size, self._use_amp = recipe.train.batch_size, recipe.train.precision == "auto"
        limit = (
            min(self._batch_size, _CPU_MICRO_BATCH_SIZE) if learner.device.type == "cpu" else self._batch_size
        )
        self._backoff = Backoff(limit, "questions", "question")
        self._steps_per_epoch = math.ceil(self._count / self._batch_size)
        self.optimizer = Optimizer(learner, recipe.train, recipe.train.epochs * self._steps_per_epoch)
        self._forecast = Forecast()
        # In the current epoch. The loss is this rank's.
        self._steps_done, self._loss = 0, torch.zeros((), device=learner.device)

    def run_epoch(self, epoch: int, plateaus: int, after_step: Callable[[], None] = lambda: None) -> float:
        """Train for the rest of the epoch, and return its mean loss."""
        self._learner.model.train()
        self.optimizer.start_epoch(epoch, plateaus)
        order = np.random.default_rng([self._seed, epoch]).permutation(self._count)
        steps = chunked(order, self._batch_size)[self._steps_done :]
        shards = [rows[distributed.shard(len(rows))] for rows in steps]
        collate = partial(self._micro_batches, epoch)
        losses = map_batches(self._accumulate_gradients, collate, shards, self._backoff, self._learner.device)
        with progress(f"Epoch {epoch}", sum(map(len, steps))) as bar:
            for rows, loss in zip(steps, losses, strict=True):
                self.optimizer.step()
                # Scoring and checkpoints can use the gradients' memory.
                self.optimizer.zero_grad()
                self._loss += loss
                self._steps_done += 1
                bar.update(len(rows))
                self._announce_time_left(epoch)
                after_step()
        mean = sum(distributed.all_gather(self._loss.item())) / self._count
        self._steps_done, self._loss = 0, torch.zeros_like(self._loss)
        if not math.isfinite(mean):
            raise PipelineError(f"The loss is no longer finite in epoch {epoch}. Lower the learning rates.")
        return mean

    def state_dict(self) -> dict[str, Any]:
        """As JSON, how far this rank is in the epoch, and the state of its random numbers."""
        return {
            "steps_done": self._steps_done,
            "loss": sum(distributed.all_gather(self._loss.item())),
            "micro_batch_size": self._backoff.limit,
            "random": {self._learner.device.type: self._generator().get_state().numpy().tobytes().hex()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps_done, self._backoff.limit = state["steps_done"], state["micro_batch_size"]
        self._loss.fill_(state["loss"] * distributed.is_main_process())
        if saved := state["random"].get(self._learner.device.type):
            self._generator().set_state(torch.frombuffer(bytearray.fromhex(saved), dtype=torch.uint8))

    def _announce_time_left(self, epoch: int) -> None:
        settings = self._learner.recipe.train
        steps_left = (settings.epochs - epoch + 1) * self._steps_per_epoch - self._steps_done
        if (seconds := self._forecast.after_step(steps_left)) and (minutes := round(seconds / 60)) > 1:
            log.info(
                "  at this pace, training takes %s %s more, without scoring dev",
                "at most" if settings.patience else "about",
                f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:.1f} hours",
            )

    def _generator(self) -> torch.Generator:
        device = self._learner.device
        return (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )

    def _micro_batches(self, epoch: int, rows: np.ndarray, size: int) -> list[Any]:
        if not len(rows):
            return []
        rng = np.random.default_rng([self._seed, epoch, rows[0]])
        parts = np.array_split(rows, math.ceil(len(rows) / size))
        return [self._learner.collate(self._examples, part, rng) for part in parts]

    def _accumulate_gradients(self, micro_batches: Iterator[Any]) -> Tensor:
        """The summed loss. An attempt that ran out of memory may have left gradients, which are dropped."""
        self.optimizer.zero_grad()
        device = self._learner.device
        questions = min(self._batch_size, self._count - self._steps_done * self._batch_size)
        total = torch.zeros((), device=device)
        for batch in micro_batches:
            with mixed_precision(device, self._use_amp), self._memory_limit():
                loss = self._learner.loss(batch)
            # The ranks' gradients are averaged, not summed.
            (loss * distributed.world_size() / questions).backward()
            total += loss.detach()
        return total

    def _memory_limit(self) -> AbstractContextManager[Any]:
        """Raise an out-of-memory error, which a CPU never does, when saved activations pass half the RAM."""
        if self._learner.device.type != "cpu" or self._backoff.limit == 1:
            return nullcontext()
        room = _MAX_RAM_SHARE * psutil.virtual_memory().total / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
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
