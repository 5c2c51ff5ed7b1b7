import difflib
from collections.abc import Iterable


class PipelineError(Exception):
    """A run cannot go on. The message is written for the user."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or else all of them."""
    known = sorted(known)
    folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"Did you mean {folded[nearest[0]]}?" if nearest else f"Choose from {', '.join(known)}."
