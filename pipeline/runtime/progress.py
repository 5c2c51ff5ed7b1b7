import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from pipeline.runtime import distributed

T = TypeVar("T")
_TIMED_STEPS, _TIMED_SECONDS = 5, 20


def progress(description: str, total: int, unit: str = "question") -> "tqdm[Any]":
    """A bar on stderr. Short jobs, and jobs without a terminal, show none. Only rank 0 shows it."""
    disable = None if distributed.is_main_process() else True
    return tqdm(desc=description, total=total, unit=unit, leave=False, delay=1, disable=disable)


def tracked(items: Collection[T], description: str) -> Iterator[T]:
    """The items, with a bar."""
    with progress(description, len(items)) as bar:
        for item in items:
            yield item
            bar.update()


class Forecast:
    """Estimates once, from its first steps, how long a job has left."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock, self._started, self._steps, self._is_made = clock, 0.0, -1, False

    def after_step(self, steps_left: int) -> float | None:
        """The seconds left, after the one step at which the pace is known."""
        self._steps += 1
        if not self._steps:
            # The first step also warms up, so it is not timed.
            self._started = self._clock()
        seconds = self._clock() - self._started
        if self._is_made or self._steps < _TIMED_STEPS or seconds < _TIMED_SECONDS:
            return None
        self._is_made = True
        return steps_left * seconds / self._steps
