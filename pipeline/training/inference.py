"""Runs a model over examples, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

from models.device import mixed_precision
from pipeline import ranks
from pipeline.answers import Explanation
from pipeline.progress import progress
from pipeline.tasks.base import Learner, Prediction

Item = TypeVar("Item")
Made = TypeVar("Made")
_QUESTIONS_A_BATCH = {"cpu": 16, "cuda": 64}


def one_ahead(make: Callable[[Item], Made], items: Sequence[Item], device: torch.device) -> Iterator[Made]:
    """`map`, which makes the next batch while a GPU works on this one."""
    if device.type == "cpu" or len(items) < 2:
        yield from map(make, items)
        return
    with ThreadPoolExecutor(1) as pool:
        ready = pool.submit(make, items[0])
        for item in items[1:]:
            current, ready = ready.result(), pool.submit(make, item)
            yield current
        yield ready.result()


def in_runs(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


@torch.no_grad()
def score_all(learner: Learner[Any, Any], examples: Any, count: int) -> list[Any]:
    """Each rank scores its share of the batches, and all get all the scores."""
    if learner.model.training:
        learner.model.eval()
    runs = ranks.shares(in_runs(np.arange(count), _QUESTIONS_A_BATCH[learner.device.type]))[ranks.own()]
    scores: list[Any] = []
    with progress("Scoring", sum(map(len, runs))) as bar, mixed_precision(learner.device):
        for batch in one_ahead(lambda rows: learner.batch(examples, rows, None), runs, learner.device):
            scores += learner.scores(batch)
            bar.update(len(scores) - bar.n)
    return [score for share in ranks.gather(scores) for score in share]


@torch.no_grad()
def explain(learner: Learner[Any, Any], examples: Any, row: int, prediction: Prediction) -> Explanation:
    with mixed_precision(learner.device):
        return learner.explain(examples, row, prediction)


@torch.no_grad()
def answer_one(learner: Learner[Any, Any], examples: Any) -> tuple[Prediction, Explanation]:
    with mixed_precision(learner.device):
        return learner.answer(examples)
