from typing import Any

from tqdm import tqdm

from pipeline import ranks


def progress(description: str, total: int, unit: str = "question") -> "tqdm[Any]":
    """A bar on stderr. Short jobs, and jobs without a terminal, show none. Of ranks, the leader shows it."""
    disable = None if ranks.leads() else True
    return tqdm(desc=description, total=total, unit=unit, leave=False, delay=1, disable=disable)
