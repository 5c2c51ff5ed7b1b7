"""What a run remembers of its questions: dev and test whole, and the training questions as digests."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from pipeline.datasets.questions import AmbiguousQuestion, QueryQuestion, Question, QuestionSet
from pipeline.storage.cache import digest

# The field by which each is known.
_KINDS: dict[str, type[Question]] = {"cypher": QueryQuestion, "other_answers": AmbiguousQuestion}
_UNSURE = (
    "An earlier release stored this run without its training questions, and their files have changed or "
    "gone. The count of questions that it trained on is a guess from the files as they are now."
)


class Splits(NamedTuple):
    # Each training question's `question_digest`.
    train: frozenset[str]
    held_out: dict[str, list[Question]]
    # False where `train` had to be guessed.
    is_exact: bool = True

    @classmethod
    def of(cls, questions: QuestionSet) -> Self:
        return cls(frozenset(map(question_digest, questions.splits["train"])), questions.held_out)

    @classmethod
    def from_json(cls, text: bytes, question_type: type[Question]) -> Self:
        stored = json.loads(text)
        train = frozenset(stored.pop("train"))

        def question(fields: dict[str, Any]) -> Question:
            return next((kind for key, kind in _KINDS.items() if key in fields), question_type).from_json(
                fields
            )

        return cls(train, {split: list(map(question, rows)) for split, rows in stored.items()})

    def to_json(self) -> str:
        return json.dumps({"train": sorted(self.train)} | self.held_out, default=vars)

    def count_trained_on(self, splits: Mapping[str, Sequence[Question]]) -> dict[str, int]:
        return {
            split: sum(question_digest(question) in self.train for question in questions)
            for split, questions in splits.items()
        }

    def warnings(self, splits: Mapping[str, Sequence[Question]]) -> list[str]:
        counts = [
            f"The model trained on {count} of the {len(splits[split])} {split} questions."
            for split, count in self.count_trained_on(splits).items()
            if count
        ]
        return counts if self.is_exact else [*counts, _UNSURE]


def question_digest(question: Question) -> str:
    """A digest of text and choices that ignores case, spacing and order. Stored runs depend on it."""
    text, *choices = (" ".join(part.casefold().split()) for part in (question.text, *question.choices))
    return digest([text.rstrip("?. "), sorted(set(choices))])[:16]
