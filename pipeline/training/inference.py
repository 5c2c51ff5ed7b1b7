"""Runs a model over examples, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from models.device import mixed_precision
from models.memory import Backoff
from models.products import quick_products
from pipeline.runtime import distributed
from pipeline.runtime.progress import progress
from pipeline.tasks.learner import Learner
from retrieval.streams import chunked, prefetch

Made = TypeVar("Made")
Result = TypeVar("Result")
_EVAL_BATCH_SIZE = {"cpu": 16, "cuda": 64}


def map_batches(
    work: Callable[[Iterator[Made]], Result],
    collate: Callable[[np.ndarray, int], list[Made]],
    batches: Sequence[np.ndarray],
    backoff: Backoff,
    device: torch.device,
) -> Iterator[Result]:
    """`work(collate(rows, size))` for each batch, where `size` is that of the micro-batches that fit."""

    def collate_ahead(rows: np.ndarray) -> dict[int, list[Made]]:
        size = backoff.batch_size(len(rows))
        return {size: collate(rows, size)}

    def attempt(rows: np.ndarray, prefetched: dict[int, list[Made]], size: int) -> Result:
        # What was prefetched before memory ran out is too large.
        micro_batches = prefetched.pop(size) if size in prefetched else collate(rows, size)
        # Each is freed after use, since PyG moves a batch to the GPU in place.
        return work(micro_batches.pop(0) for _ in range(len(micro_batches)))

    # The next batch is collated while a GPU works on this one.
    collated = (map if device.type == "cpu" else prefetch)(collate_ahead, batches)
    for rows, prefetched in zip(batches, collated, strict=True):
        yield backoff.run(partial(attempt, rows, prefetched), len(rows))


@torch.no_grad()
def score_all(learner: Learner[Any, Any], examples: Any, count: int) -> list[Any]:
    """Every question's scores. Each rank computes those of its shard of the batches."""
    if learner.model.training:
        learner.model.eval()
    backoff = Backoff(_EVAL_BATCH_SIZE[learner.device.type], "questions", "question")
    batches = chunked(np.arange(count), backoff.limit)
    batches = batches[distributed.shard(len(batches))]

    def collate(rows: np.ndarray, size: int) -> list[Any]:
        return [learner.collate(examples, part, None) for part in chunked(rows, size)]

    def score(micro_batches: Iterator[Any]) -> list[Any]:
        with quick_products(learner.device):
            return [each for batch in micro_batches for each in learner.scores(batch)]

    scores: list[Any] = []
    with progress("Scoring", sum(map(len, batches))) as bar, mixed_precision(learner.device):
        for found in map_batches(score, collate, batches, backoff, learner.device):
            scores += found
            bar.update(len(found))
    return [score for shard in distributed.all_gather(scores) for score in shard]
