"""What a run remembers of its questions: dev and test whole, and the training questions as digests."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from ingest.errors import InputError
from pipeline.cache import digest
from pipeline.datasets import load_dataset
from pipeline.datasets.logical import LogicalQuestion
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe

SPLITS_FILE = "splits.json"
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
    def of(cls, splits: Mapping[str, list[Question]]) -> Self:
        held_out = {split: questions for split, questions in splits.items() if split != "train"}
        return cls(frozenset(map(question_digest, splits["train"])), held_out)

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
    """Of the text and the choices, whatever their case, spacing and order. Stored runs depend on it."""
    text, *choices = (" ".join(part.casefold().split()) for part in (question.text, *question.choices))
    return digest([text.rstrip("?. "), sorted(set(choices))])[:16]


def read_splits(folder: Path, report: dict[str, Any], recipe: Recipe) -> Splits:
    kind = LogicalQuestion if report["task"] == "logical" else Question
    try:
        if report["format"] < 3:
            return _recover(folder, report, recipe, kind)
        stored = json.loads((folder / SPLITS_FILE).read_bytes())
        train = frozenset(stored.pop("train"))
        return Splits(
            train, {split: [_question(kind, row) for row in rows] for split, rows in stored.items()}
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        name = "a file of predictions" if report["format"] < 3 else SPLITS_FILE
        raise PipelineError(f"{folder}: {name} is missing or damaged.") from error


def _question(kind: type[Question], fields: dict[str, Any]) -> Question:
    lists: dict[str, Any] = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return kind(**fields | lists)


def _recover(folder: Path, report: dict[str, Any], recipe: Recipe, kind: type[Question]) -> Splits:
    """Formats 1 and 2 kept only predictions. The question files, if they are still there, supply the rest."""
    offered: list[Question] = []
    now: dict[str, list[Question]] = {"train": []}
    with suppress(PipelineError, InputError):
        source = load_dataset(report["dataset_source"])
        offered = [q for split, questions in source.splits.items() if split != "test" for q in questions]
        now = source.limited(report["limit"]).selected(**recipe.data.model_dump()).splits
    known: dict[Any, Question] = {}
    for question in (*offered, *now.get("test", ())):
        known[question_digest(question)] = known[question_digest(question), question.id] = question
    held_out = {
        split: [_from_record(json.loads(line), kind, known) for line in path.read_bytes().splitlines()]
        for split in ("dev", "test")
        if (path := folder / f"predictions.{split}.jsonl").exists()
    }
    dev, dev_now = ([*map(question_digest, splits.get("dev", ()))] for splits in (held_out, now))
    if len(now["train"]) == report["questions"]["train"] and (dev == dev_now or not held_out):
        return Splits(Splits.of(now).train, held_out or Splits.of(now).held_out)
    recorded = {question_digest(question) for questions in held_out.values() for question in questions}
    train = frozenset(map(question_digest, offered)) - recorded
    return Splits(train, held_out or Splits.of(now).held_out, is_exact=False)


def _from_record(record: dict[str, Any], kind: type[Question], known: Mapping[Any, Question]) -> Question:
    choices, answer = record.get("choices", {}), record.get("answer")
    answers = [answer] if isinstance(answer, str) else answer
    fields = {
        "id": record["id"],
        "text": record["question"],
        "choices": list(choices.values()),
        "labels": list(choices),
        "answers": answers,
    }
    question = _question(kind, fields)
    key = question_digest(question)
    if same := known.get((key, question.id), known.get(key)):
        return replace(same, **{name: getattr(question, name) for name in fields})
    # A topic that the linker did not choose must have been given.
    topic = record.get("topic") or ""
    was_given = topic and topic != record.get("linked", {}).get("topic")
    return replace(question, topics=(topic,)) if was_given else question
