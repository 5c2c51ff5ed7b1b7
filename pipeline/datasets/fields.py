"""Tells from a record's field names which hold its choices and its answer."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from string import ascii_uppercase

from pipeline.errors import PipelineError

# Names that say how an answer is written.
EXPLICIT = ("answer_text", "answer_label", "answer_index", "answer_number")
# These hold a label in OpenBookQA, CommonsenseQA and MedQA.
KEYS = ("answer_key", "answer_idx")
# Beside one of these, `answers` holds the choices.
_CORRECT = ("correct_answer", "correct_answers", "right_answer", "correct_option", "correct_choice")
_ANSWERS = (*EXPLICIT, *KEYS, *_CORRECT, "answers", "answer", "gold_answer", "gold_answers")
# These may hold something else, so their values decide.
_POSSIBLE_ANSWERS = ("correct", "correct_index", "label", "gold", "solution", "key", "target", "ans", "cop")
_CHOICES = ("choices", "options", "answer_choices", "answer_options", "alternatives")
_TOPICS = ("topic", "topics")
_CHOICE_COLUMN = re.compile(r"(choice|option|answerchoice|answeroption|answer|op|)(\d{1,2}|[a-z])")
_WRONG_COLUMN = re.compile(r"(distractor|(incorrect|wrong)(answer|choice|option)?)(s|\d{1,2})?")


@dataclass(frozen=True)
class Fields:
    """Names of a record's fields, by what they hold. Each tuple is in order of precedence."""

    choices: tuple[str, ...]
    # From a label to the field that holds that one choice.
    choice_columns: dict[str, str]
    # Wrong choices, which the answer's text completes.
    distractors: tuple[str, ...]
    # From a field to its usual name.
    answers: dict[str, str]
    possible_answers: tuple[str, ...]
    topics: tuple[str, ...]
    unread: tuple[str, ...]


@functools.lru_cache(maxsize=64)
def find_fields(names: tuple[str, ...]) -> Fields:
    # `correctAnswer` is `correct_answer`, and `(A)` is `a`.
    by_key = {_key(name): name for name in names}

    def among(usual: tuple[str, ...]) -> dict[str, str]:
        return {by_key[_key(name)]: name for name in usual if _key(name) in by_key}

    choices, answers, possible = among(_CHOICES), among(_ANSWERS), among(_POSSIBLE_ANSWERS)
    columns = _choice_columns({key: name for key, name in by_key.items() if name not in choices | answers})
    distractors = tuple(name for key, name in by_key.items() if _WRONG_COLUMN.fullmatch(key))
    if (
        "answers" in answers
        and not (choices or columns)
        and among((*_CORRECT, *EXPLICIT[1:], *KEYS, "correct"))
    ):
        choices = {"answers": answers.pop("answers")}
    topics = among(_TOPICS)
    read = {"id", "question", *choices, *columns.values(), *distractors, *answers, *topics}
    unread = tuple(name for name in names if name not in read)
    if "question" not in names:
        _refuse_misspelt(("question",), unread)
    if not (choices or columns):
        _refuse_misspelt(_CHOICES[:2], unread)
    if not answers:
        _refuse_misspelt(("answer", _CORRECT[0], *EXPLICIT), unread)
    if not topics:
        _refuse_misspelt(("topic",), unread)
    return Fields(tuple(choices), columns, distractors, answers, tuple(possible), tuple(topics), unread)


def _refuse_misspelt(missing: tuple[str, ...], unread: tuple[str, ...]) -> None:
    """Other fields are ignored, so a slip would silently leave a question without its choices or answer."""
    for name in missing:
        # Neither `topic_2` nor `answer_type` is a slip.
        alike = [n for n in unread[:100] if _key(n).isalpha() and n.count("_") == name.count("_")]
        if near := get_close_matches(name, alike, n=1, cutoff=0.9 if "_" in name else 0.8):
            raise PipelineError(f"there is no field {near[0]!r}. Did you mean {name}?")


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name)


def _choice_columns(by_key: dict[str, str]) -> dict[str, str]:
    families: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for key, name in by_key.items():
        if column := _CHOICE_COLUMN.fullmatch(key):
            families[column[1].replace("option", "choice"), column[2].isdigit()][column[2].upper()] = name
    # `choice` first, bare labels last, and letters before numbers.
    for prefix, numbered in sorted(
        families, key=lambda family: (family[0] != "choice", not family[0], family[1])
    ):
        columns = families[prefix, numbered]
        labels = sorted(columns, key=lambda label: (len(label), label))
        # A lone `x`, or `x` and `y`, are other columns.
        if len(labels) < 2 or labels[0].lstrip("0") not in ("A", "", "1"):
            continue
        if not prefix and not numbered and not ascii_uppercase.startswith("".join(labels)):
            stray = next(a for a, b in zip(labels, ascii_uppercase, strict=False) if a != b)
            raise PipelineError(
                f"it is unclear whether {stray} is a choice. Rename it, or leave out no letter."
            )
        return {label: columns[label] for label in labels}
    return {}
