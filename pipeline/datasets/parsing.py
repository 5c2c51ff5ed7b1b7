"""Turns a file's records into questions, or says which line is wrong and why."""

import functools
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from ingest.errors import InputError
from pipeline.datasets.questions import Question, clean
from pipeline.datasets.records import Records, read_records
from pipeline.errors import PipelineError

_ANSWER_FIELDS = ("answerkey", "answer_key", "answer_idx", "answer", "answers")
# Each field's names, with the usual one first.
_FIELDS = (("question",), ("choices", "options"), ("answer", *_ANSWER_FIELDS), ("topic", "topics"))
# A way to read `answer`, as the places of the choices that it could mean.
_Reading = Callable[[Question, str], list[int]]


def read_questions(path: Path, records: Records | None = None) -> list[Question]:
    """The design's own fields, and those that OpenBookQA, CommonsenseQA and MedQA use for them."""
    questions: dict[int, Question] = {}
    lines_by_id: dict[str, int] = {}
    has_own_labels = False
    for line, record in read_records(path) if records is None else records:
        try:
            question, labelled = _parse(record, f"{path.name.partition('.')[0].lower()}-{len(questions) + 1}")
        except PipelineError as error:
            raise InputError.at(path, line, str(error)) from None
        if (first := lines_by_id.setdefault(question.id, line)) != line:
            raise InputError.at(path, line, f"the id {question.id!r} is on line {first} too.")
        questions[line] = question
        has_own_labels |= labelled
    if not questions:
        raise InputError(f"{path}: there are no questions in this file.")
    _require_alike(path, questions, lambda question: bool(question.choices), "choices")
    _require_alike(path, questions, lambda question: question.answers is not None, "answer")
    example = next(iter(questions.values()))
    if example.choices and example.answers is not None:
        return _with_answer_labels(path, questions, has_own_labels)
    return list(questions.values())


def _parse(record: dict[str, Any], default_id: str) -> tuple[Question, bool]:
    _refuse_misspelt(tuple(record))
    text = record.get("question")
    choices = record.get("choices", record.get("options"))
    if isinstance(text, dict):
        choices, text = text.get("choices"), text.get("stem")
    if text is None:
        raise PipelineError("there is no question.")
    labels, texts = _labelled(choices or [])
    question = Question.checked(
        _text(record.get("id") or default_id, "id"),
        _text(text, "question"),
        _texts(texts, "choice"),
        _texts(labels, "label"),
        # Beside choices, a topic is the question's subject area.
        [] if texts else _texts(record.get("topic") or record.get("topics") or [], "topic"),
    )
    given = next((record[field] for field in _ANSWER_FIELDS if record.get(field) not in (None, "")), None)
    answers = None if given is None else tuple(_texts(given, "answer"))
    if texts and answers is not None and len(answers) != 1:
        raise PipelineError("a question with choices has exactly one answer.")
    return replace(question, answers=answers), bool(labels)


@functools.lru_cache(maxsize=64)
def _refuse_misspelt(fields: tuple[str, ...]) -> None:
    """Other fields are ignored, so a slip would silently leave a question without its choices or answer."""
    # A numbered field, such as `choice_1`, is no slip.
    unread = {field for field in fields[:100] if field.isalpha()}.difference(*_FIELDS)
    for names in _FIELDS:
        if set(names).isdisjoint(fields) and (near := get_close_matches(names[0], unread, n=1, cutoff=0.8)):
            raise PipelineError(f"there is no field {near[0]!r}. Did you mean {names[0]}?")


def _labelled(choices: Any) -> tuple[list[Any], list[Any]]:
    match choices:
        case {"label": [*labels], "text": [*texts]} if len(labels) == len(texts):
            return labels, texts
        case dict():
            return list(choices), list(choices.values())
        case [dict(), *_] if all(isinstance(choice, dict) for choice in choices):
            return [choice.get("label") for choice in choices], [choice.get("text") for choice in choices]
        case list():
            return [], choices
    raise PipelineError("the choices must be a list, or an object from label to text.")


def _text(value: Any, what: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise PipelineError(f"the {what} must be text, not {str(value)[:40]}.")
    return clean(value)


def _texts(value: Any, what: str) -> list[str]:
    return [_text(item, what) for item in (value if isinstance(value, list) else [value])]


def _require_alike(
    path: Path, questions: dict[int, Question], has: Callable[[Question], bool], what: str
) -> None:
    lacking = [line for line, question in questions.items() if not has(question)]
    if 0 < len(lacking) < len(questions):
        raise InputError.at(path, lacking[0], f"this question has no {what}, while others in the file have.")


def _matching(field: str) -> _Reading:
    def places(question: Question, answer: str) -> list[int]:
        items = list(enumerate(getattr(question, field)))
        exact = [place for place, item in items if item == answer]
        return exact or [place for place, item in items if item.casefold() == answer.casefold()]

    return places


def _counted_from(first: int) -> _Reading:
    def places(question: Question, answer: str) -> list[int]:
        # With A, C and D, as where the cell under B is empty, the third could be C or D.
        if question.labels[0] == "A" and not ascii_uppercase.startswith("".join(question.labels)):
            return []
        return [place for place in range(len(question.choices)) if str(place + first) == answer]

    return places


def _with_answer_labels(path: Path, questions: dict[int, Question], has_own_labels: bool) -> list[Question]:
    """A whole file is read one way: its answers are the choices' texts, their labels or their numbers."""
    text, label, from_zero, from_one = (
        {line: reading(question, (question.answers or [""])[0]) for line, question in questions.items()}
        for reading in (_matching("choices"), _matching("labels"), _counted_from(0), _counted_from(1))
    )
    readings = [label, text, from_zero, from_one] if has_own_labels else [text, label, from_zero, from_one]
    best = max(readings, key=lambda places: sum(map(bool, places.values())))
    for line, question in questions.items():
        if not best[line]:
            mixed = any(places[line] for places in readings)
            cause = "is not written like the file's other answers" if mixed else "is not among the choices"
            raise InputError.at(path, line, f"the answer {(question.answers or [''])[0]!r} {cause}.")
    if best is from_zero and all(from_one.values()):
        raise InputError(
            f"{path}: the answers could be counted from 0 or from 1. Give each as its choice's text."
        )
    return [replace(q, answers=(q.labels[best[line][0]],)) for line, q in questions.items()]
