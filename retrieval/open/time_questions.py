"""Generated questions that teach the ranker's encoder which time a question asks for."""

import functools
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.open.wording import TENSE_WORDS

# The last is a question about no time, or about all times.
INTENTS = (*TENSE_WORDS, "any")


def generate(count: int, rng: np.random.Generator) -> tuple[list[list[str]], np.ndarray]:
    """Each question's words, and its index in `INTENTS`."""
    intents = rng.integers(len(INTENTS), size=count)
    sections = (_patterns()["words"] | _patterns()[INTENTS[intent]] for intent in intents)
    return [_expand("{questions}", section, rng).split() for section in sections], intents


def _expand(pattern: str, options: dict[str, list[str]], rng: np.random.Generator) -> str:
    def fill(slot: re.Match[str]) -> str:
        return _expand(options[slot[1]][rng.integers(len(options[slot[1]]))], options, rng)

    return re.sub(r"\{(\w+)\}", fill, pattern)


@functools.cache
def _patterns() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
