"""Lays a question and its choices out as the encoder's input."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# "pair" reads each choice in a sequence of its own. "shared" reads the question once, then all choices.
Layout = Literal["pair", "shared"]
Pooling = Literal["first", "mean"]
UNPOOLED = -1
SHARED = -2


class Tokens(NamedTuple):
    """Sequences end to end, without padding."""

    ids: np.ndarray
    segments: np.ndarray
    # Which output vector each token is averaged into, or UNPOOLED. The mean of a sequence's SHARED tokens
    # is added to each of its vectors.
    owners: np.ndarray
    lengths: np.ndarray
    vectors: int

    @classmethod
    def join(cls, parts: Sequence["Tokens"]) -> "Tokens":
        ids, segments, owners, lengths = (np.concatenate([part[i] for part in parts]) for i in range(4))
        counts = np.array([part.vectors for part in parts])
        shift = np.repeat(counts.cumsum() - counts, [len(part.ids) for part in parts])
        return cls(ids, segments, np.where(owners < 0, owners, owners + shift), lengths, int(counts.sum()))


class ContextTokenizer:
    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", layout: Layout, pooling: Pooling, max_tokens: int
    ) -> None:
        self._tokenizer, self._layout, self._pooling = tokenizer, layout, pooling
        self._max_tokens = min(max_tokens, tokenizer.model_max_length)
        # The tokenizer shows, on a probe, which special tokens it puts around a pair.
        probe = tokenizer("a", "a", return_token_type_ids=True)
        ids, sides = probe["input_ids"], probe.sequence_ids()
        first, second = sides.index(0), sides.index(1)
        self._start = ids[:first]
        self._middle = ids[first + sides.count(0) : second]
        self._end = ids[second + sides.count(1) :]
        self._choice_segment = probe["token_type_ids"][second]

    def __call__(self, questions: Sequence[str], choices: Sequence[Sequence[str]]) -> list[Tokens]:
        """One `Tokens` a question, with a vector for each of its choices."""
        choice_ids = iter(self._encode([text for texts in choices for text in texts]))
        return [
            self._lay_out(question, [next(choice_ids) for _ in texts])
            for question, texts in zip(self._encode(list(questions)), choices, strict=True)
        ]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"] if texts else []

    def _lay_out(self, question: list[int], choices: list[list[int]]) -> Tokens:
        if self._layout == "pair":
            return Tokens.join([self._sequence(question, [choice]) for choice in choices])
        return self._sequence(question, choices)

    def _sequence(self, question: list[int], choices: list[list[int]]) -> Tokens:
        room = self._max_tokens - len(self._start) - len(self._middle) - len(self._end) * len(choices)
        # When not everything fits, the question is sure of half the room.
        longest = _fair_cap([len(choice) for choice in choices], room - min(len(question), room // 2))
        choices = [choice[:longest] for choice in choices]
        ids = self._start + _cut_middle(question, max(room - sum(map(len, choices)), 0)) + self._middle
        question_length = len(ids)
        owners = [0 if self._layout == "pair" else SHARED] * question_length
        # In a fixed order, so that the order in which choices are given cannot change the answer.
        for number in sorted(range(len(choices)), key=choices.__getitem__):
            ids += choices[number] + self._end
            owners += [number] * (len(ids) - len(owners))
        if self._pooling == "first":
            owners = [owner if owners.index(owner) == at else UNPOOLED for at, owner in enumerate(owners)]
        segments = (np.arange(len(ids)) >= question_length) * self._choice_segment
        ids_array, segments, owners_array = np.array([ids, segments, owners], np.int32)
        return Tokens(ids_array, segments, owners_array, np.array([len(ids)]), len(choices))


def _fair_cap(lengths: list[int], room: int) -> int:
    """The most tokens that a choice may keep, so that all fit in `room`. Short choices stay whole."""
    for position, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - position)
        if length > share:
            return max(share, 1)
        room -= length
    return max(lengths)


def _cut_middle(ids: list[int], room: int) -> list[int]:
    """What is asked stands at the end of a long question, or else at its start, so both stay."""
    if len(ids) <= room:
        return ids
    head = room // 4
    return ids[:head] + ids[len(ids) - (room - head) :]
