"""Backs off when a device runs out of memory."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from models.errors import ModelError, is_out_of_memory

T = TypeVar("T")
log = logging.getLogger(__name__)


@contextmanager
def must_fit(what: str, advice: str = "choose a smaller model") -> Iterator[None]:
    """Turn running out of memory into one message, for work that cannot be split or tried again."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        other = ", or use --device cpu" if "CPU" not in str(error) else ""
        raise ModelError(f"There is not enough memory for {what}. Free some, or {advice}{other}.") from error


class Backoff:
    """A limit on a batch's size, in `unit`s. It halves whenever memory runs out, and stays there."""

    def __init__(self, limit: int, unit: str, item: str) -> None:
        self.limit, self._unit, self._item = limit, unit, item

    def batch_size(self, count: int, units_per_item: int = 1) -> int:
        return max(1, min(count, self.limit // units_per_item))

    def run(self, work: Callable[[int], T], count: int, units_per_item: int = 1) -> T:
        """Call `work(batch_size)` for `count` items until it fits. It must be safe to start over."""
        while self.limit > units_per_item:
            size = self.batch_size(count, units_per_item)
            try:
                return work(size)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            # Only here, after the handler, has the traceback let go of the failed attempt's tensors.
            gc.collect()
            torch.cuda.empty_cache()
            self.limit = (size + 1) // 2 * units_per_item
            log.info("  out of memory: going on with batches of at most %d %s", self.limit, self._unit)
        with must_fit(f"one {self._item}"):
            return work(1)
