from typing import Any

from tqdm import tqdm


def progress(description: str, total: int) -> "tqdm[Any]":
    """A bar of questions on stderr. Short jobs, and jobs without a terminal, show none."""
    return tqdm(desc=description, total=total, unit="question", leave=False, delay=1, disable=None)
