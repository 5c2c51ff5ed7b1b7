"""Turns a file's records into questions, or says which line is wrong and why."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ingest.errors import InputError
from pipeline.datasets.answer_keys import Keyed, meanings, right_choices
from pipeline.datasets.fields import EXPLICIT, Fields, find_fields
from pipeline.datasets.questions import QueryQuestion, Question, choice_key, clean
from pipeline.datasets.records import Record, as_list, read_records
from pipeline.errors import PipelineError

_LABEL = re.compile(r"\(?[A-Ha-h0-8][).]?")
_LISTED_IN_TEXT = re.compile(r"\bA[).:]\s.{1,500}\bB[).:]\s", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class _Row:
    # An open question has its answers; one with choices has them in `keyed`.
    question: Question
    keyed: Keyed
    fields: Fields
    # The other fields that are not empty.
    unread: dict[str, Any]

    @property
    def answer(self) -> str:
        """An open question's answer, as it was written."""
        return "|".join(self.question.answers or ())


def read_questions(path: Path, records: Iterable[Record] | None = None) -> list[Question]:
    """Read a question file, under our field names or those of published sets and quiz sheets."""
    rows: list[_Row] = []
    by_id: dict[str, Record] = {}
    for record in read_records(path, ["question"]) if records is None else records:
        with record.located():
            rows.append(_parse(record, f"{path.name.partition('.')[0].lower()}-{len(rows) + 1}"))
        id = rows[-1].question.id
        if (first := by_id.setdefault(id, record)) is not record:
            where = f"in item {first.item}" if first.item else f"on line {first.line}"
            raise record.error(f"the id {id!r} is {where} too.")
    if not rows:
        raise InputError(f"{path}: there are no questions in this file.")
    if not _have_all(rows, lambda row: bool(row.question.choices), "choices"):
        if _have_all(rows, lambda row: row.question.is_labelled, "answer"):
            _refuse_unread_choices(rows)
        return [row.question for row in rows]
    if not any(row.keyed.answers for row in rows):
        rows = _with_possible_answers(rows)
    if not _have_all(rows, lambda row: bool(row.keyed.answers), "answer"):
        return [row.question for row in rows]
    return [
        replace(row.question, answers=(_label_of(row.question, right),))
        for row, right in zip(rows, right_choices([row.keyed for row in rows]), strict=True)
    ]


def _parse(record: Record, default_id: str) -> _Row:
    values = record.fields()
    fields = find_fields(tuple(values))
    text = values.get("question")
    if text is None:
        raise PipelineError("there is no question.")
    values = {name: value for name, value in values.items() if not _is_empty(value)}
    answers = {usual: values[name] for name, usual in fields.answers.items() if name in values}
    if isinstance(text, dict):
        (labels, texts), text = _labelled(text.get("choices") or []), text.get("stem")
    else:
        labels, texts = _choices(fields, values)
    texts, labels = _texts(texts, "choice"), _texts(labels, "label")
    if not texts and answers and (wrong := _distractors(fields, values)):
        right = _one_answer(*next(iter(answers.items())))
        # Sorted, so that its place does not give the answer away.
        texts, answers = sorted([right, *wrong]), {"answer_text": right}
    # Beside choices, a topic is the question's subject area.
    topics = [] if texts else _names(_first(values, fields.topics) or [], "topic")
    id = _text(values.get("id") or default_id, "id")
    question = Question.checked(id, _text(text, "question"), texts, labels, topics)
    if not texts:
        question, answers = replace(question, answers=_open_answers(answers)), {}
        if "cypher" in values:
            question = QueryQuestion(**vars(question), cypher=_text(values["cypher"], "Cypher"))
    # A further field that holds no single answer cannot contradict the first.
    given = {
        name: _one_answer(name, value)
        for index, (name, value) in enumerate(answers.items())
        if index == 0 or isinstance(value, str)
    }
    unread = {name: values[name] for name in fields.unread if name in values}
    return _Row(question, Keyed(record, texts, labels, given), fields, unread)


def _choices(fields: Fields, values: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    if given := _first(values, fields.choices):
        if isinstance(given, str) and len(as_list(given)) == 1:
            raise PipelineError('the choices must be a list, such as one|two or ["one", "two"].')
        return _labelled(as_list(given))
    return _labelled({label: values[name] for label, name in fields.choice_columns.items() if name in values})


def _distractors(fields: Fields, values: dict[str, Any]) -> list[str]:
    lists = (
        as_list(values[name]) if name.endswith("s") else values[name]
        for name in fields.distractors
        if name in values
    )
    return [text for each in lists for text in _texts(each, "choice")]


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


def _one_answer(field: str, value: Any) -> str:
    texts = _texts(as_list(value) if field.endswith("s") else value, "answer")
    if len(texts) != 1:
        raise PipelineError("a question with choices has exactly one answer.")
    return texts[0]


def _open_answers(answers: dict[str, Any]) -> tuple[str, ...] | None:
    if not answers:
        return None
    if names := [
        name for name in ("answers", "answer", *answers) if name in answers and name not in EXPLICIT[1:]
    ]:
        return tuple(_names(answers[names[0]], "answer"))
    raise PipelineError(f"there are no choices for {next(iter(answers))} to point at.")


def _with_possible_answers(rows: list[_Row]) -> list[_Row]:
    """A field such as `label` holds the answers if most of its values name a choice."""
    for name in rows[0].fields.possible_answers:
        given = [
            _text(value, name) if isinstance(value := row.unread.get(name), str | bool) else ""
            for row in rows
        ]
        fitting = sum(
            any(meanings(row.keyed, name, each).values()) for row, each in zip(rows, given, strict=True)
        )
        if fitting > len(rows) / 2:
            return [
                replace(row, keyed=replace(row.keyed, answers={name: each} if each else {}))
                for row, each in zip(rows, given, strict=True)
            ]
    return rows


def _refuse_unread_choices(rows: list[_Row]) -> None:
    """Raise if the questions seem to have choices that were not recognised."""
    if any({"answers", "answer_text"} & set(row.fields.answers.values()) for row in rows):
        return
    # One field that always equals the answer is a copy of it.
    is_copied = any(all(row.unread.get(name) == row.answer for row in rows) for name in rows[0].unread)
    if all(map(_has_label_for_answer, rows)) or (not is_copied and all(map(_has_answer_elsewhere, rows))):
        raise rows[0].keyed.record.error(
            f"the answer {rows[0].answer[:80]!r} seems to name a choice, but no field is known to hold "
            "choices. Name them choices, or A, B, ... If the questions are open, rename answer to answers."
        )


def _has_label_for_answer(row: _Row) -> bool:
    """Whether the answer looks like a label, and the row has something that it could point at."""
    lists = (isinstance(value, list | dict) or "|" in str(value) for value in row.unread.values())
    has_options = len(row.unread) > 1 or any(lists) or _LISTED_IN_TEXT.search(row.question.text)
    return bool(_LABEL.fullmatch(row.answer) and has_options)


def _has_answer_elsewhere(row: _Row) -> bool:
    return any(
        row.answer == value or (isinstance(value, list) and row.answer in value and len(value) > 1)
        for value in row.unread.values()
    )


def _label_of(question: Question, key: str) -> str:
    return question.labels[list(map(choice_key, question.choices)).index(key)]


def _have_all(rows: list[_Row], has: Callable[[_Row], bool], what: str) -> bool:
    """True if all rows have it, and False if none has."""
    lacking = [row for row in rows if not has(row)]
    if 0 < len(lacking) < len(rows):
        raise lacking[0].keyed.record.error(f"this question has no {what}, while others in the file have.")
    return not lacking


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _first(values: dict[str, Any], names: Sequence[str]) -> Any:
    return next(filter(None, map(values.get, names)), None)


def _text(value: Any, what: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise PipelineError(f"the {what} must be text, not {str(value)[:40]}.")
    return clean(value)


def _texts(value: Any, what: str) -> list[str]:
    return [_text(item, what) for item in (value if isinstance(value, list) else [value])]


def _names(value: Any, what: str) -> list[str]:
    return list(filter(None, _texts(as_list(value), what)))
