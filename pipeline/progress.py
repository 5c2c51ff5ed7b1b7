from typing import Any

from tqdm import tqdm


def progress(description: str, total: int, unit: str = "question") -> "tqdm[Any]":
    """A bar on stderr. Short jobs, and jobs without a terminal, show none."""
    return tqdm(desc=description, total=total, unit=unit, leave=False, delay=1, disable=None)
