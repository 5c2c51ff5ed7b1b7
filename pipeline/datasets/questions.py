"""Questions, and sets of them."""

import random
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pipeline.errors import PipelineError
from pipeline.storage.cache import digest

MAX_QUESTION_CHARS = 20_000
MAX_CHOICES = 26
_LABELS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    # Empty for an open question.
    choices: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    # The names of an open question's topic entities, where they are given.
    topics: tuple[str, ...] = ()
    # The right choice's label, or the right names. None where they are not known.
    answers: tuple[str, ...] | None = None
    # Slices of the set that the report scores apart.
    tags: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        id: str,
        text: str,
        choices: Sequence[str] = (),
        labels: Sequence[str] = (),
        topics: Sequence[str] = (),
    ) -> Self:
        """A question from a user, with choices labelled A, B, ... unless they have labels of their own.

        A repeated choice is kept once, under its first label.
        """
        text, choices, topics = clean(text), list(map(clean, choices)), list(map(clean, topics))
        if not text:
            raise PipelineError("the question is empty.")
        if len(text) + sum(map(len, choices)) > MAX_QUESTION_CHARS:
            raise PipelineError(
                f"a question with its choices may have up to {MAX_QUESTION_CHARS:,} characters."
            )
        if len(choices) == 1 or len(choices) > MAX_CHOICES:
            raise PipelineError(f"a question needs 2 to {MAX_CHOICES} choices, not {len(choices)}.")
        if not all(choices):
            raise PipelineError("a choice is empty.")
        if len(set(labels)) < len(labels):
            raise PipelineError("two choices have the same label.")
        distinct: dict[str, tuple[str, str]] = {}
        for label, choice in zip(labels or _LABELS, choices, strict=False):
            distinct.setdefault(choice_key(choice), (label, choice))
        if len(distinct) == 1:
            raise PipelineError("the choices are all the same. A question needs two different ones.")
        kept = dict(distinct.values())
        return cls(id, text, tuple(kept.values()), tuple(kept), tuple(topics))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
        return cls(**values)

    @property
    def is_labelled(self) -> bool:
        return self.answers is not None

    @property
    def answer_lists(self) -> tuple[tuple[str, ...], ...]:
        """A prediction is scored against the one that it fits best."""
        return (self.answers or (),)

    @property
    def answer_index(self) -> int:
        assert self.answers is not None
        return self.labels.index(self.answers[0])

    def without_answers(self) -> Self:
        return replace(self, answers=None, tags=())


@dataclass(frozen=True)
class QueryQuestion(Question):
    """An open question with the Cypher that answers it."""

    cypher: str = ""
    # The query whose rows are the right answers, where that is not `cypher` itself.
    answer_cypher: str = ""

    @property
    def is_labelled(self) -> bool:
        return bool(self.cypher) or super().is_labelled

    def without_answers(self) -> Self:
        return replace(super().without_answers(), cypher="", answer_cypher="")


@dataclass(frozen=True)
class AmbiguousQuestion(Question):
    """An open question with several right readings. Models learn from the first, `answers`."""

    other_answers: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return super().from_json(fields | {"other_answers": list(map(tuple, fields["other_answers"]))})

    @property
    def answer_lists(self) -> tuple[tuple[str, ...], ...]:
        return (*super().answer_lists, *self.other_answers)

    def without_answers(self) -> Self:
        return replace(super().without_answers(), other_answers=())


@dataclass(frozen=True)
class QuestionSet:
    name: str
    # "train" and "dev", and "test" where there is one.
    splits: dict[str, list[Question]]
    default_graph: str | None = None
    # Sentences that come with the set, the same for all its questions.
    facts: tuple[str, ...] = ()
    # A file that describes the graph's schema, for `text2cypher`.
    glossary: Path | None = None

    @property
    def held_out(self) -> dict[str, list[Question]]:
        return {split: questions for split, questions in self.splits.items() if split != "train"}

    def limited(self, count: int | None) -> Self:
        return replace(self, splits={split: questions[:count] for split, questions in self.splits.items()})

    def selected(self, train_questions: int, test: bool) -> Self:
        """With that many training questions, evenly spread, or with all for 0; and with or without test."""
        train = self.splits["train"]
        count = min(train_questions or len(train), len(train))
        splits = {split: questions for split, questions in self.splits.items() if test or split != "test"}
        return replace(
            self, splits=splits | {"train": [train[len(train) * n // count] for n in range(count)]}
        )


def clean(text: str) -> str:
    """Strip the text, and replace lone surrogates, which JSON can spell but nothing can store."""
    return text.encode(errors="replace").decode().strip()


def choice_key(text: str) -> str:
    """A key that two spellings of one choice share. Case counts: `CO` is not `Co`, nor `Aa` `AA`."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def without_answers(questions: Sequence[Question]) -> list[Question]:
    return [question.without_answers() for question in questions]


def input_digest(questions: Sequence[Question]) -> str:
    """A digest of all that retrieval and a model may see."""
    return digest([(question.text, question.choices, question.topics) for question in questions])


def full_digest(questions: Sequence[Question]) -> str:
    return digest([vars(question) for question in questions])


def cut_dev(train: Sequence[Question], size: int | None = None) -> dict[str, list[Question]]:
    """Set `size` questions, by default a tenth, aside as dev. The choice is the same on every run."""
    if len(train) < 2:
        raise PipelineError("A set without dev questions needs at least two training questions.")
    # Only `random()` is promised to stay the same between Python versions.
    draw = random.Random(0).random
    dev = set(sorted(range(len(train)), key=lambda _: draw())[: size or max(1, len(train) // 10)])
    return {
        "train": [question for index, question in enumerate(train) if index not in dev],
        "dev": [train[index] for index in sorted(dev)],
    }
