from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from pipeline.runtime import distributed

T = TypeVar("T")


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
