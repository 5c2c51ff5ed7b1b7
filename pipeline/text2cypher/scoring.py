"""Scores replies against right answers, which a question gives as texts or as Cypher."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cypher.errors import GraphError
from pipeline.datasets.questions import QueryQuestion, Question
from pipeline.errors import PipelineError
from pipeline.report.metrics import f1, hit_at_1
from pipeline.runtime.progress import tracked
from pipeline.storage.cache import cached
from pipeline.text2cypher.view import View


def with_answers(view: View, questions: Sequence[Question]) -> list[Question]:
    """Each question that has only Cypher gets that query's rows as its answers."""
    queries = {
        each.id: each.answer_cypher or each.cypher
        for each in questions
        if isinstance(each, QueryQuestion) and each.cypher and each.answers is None
    }

    def build(folder: Path) -> None:
        answers = {}
        for id, cypher in tracked(queries.items(), "answers"):
            try:
                answers[id] = view.answers_of(cypher)
            except GraphError as error:
                raise PipelineError(f"The Cypher of question {id} fails. {error}") from error
        (folder / "answers.json").write_text(json.dumps(answers))

    if not queries:
        return list(questions)
    answers = json.loads(
        (cached("answers", [view.identity, view.state, queries], build).folder / "answers.json").read_bytes()
    )
    return [
        replace(each, answers=tuple(answers[each.id])) if each.id in answers else each for each in questions
    ]


def score(
    answers: Sequence[str], names: Sequence[str], keys: Sequence[str], is_declined: bool = False
) -> dict[str, float]:
    """Nodes may be given by name or by key. Declining is wrong, even where nothing matches."""
    best = max(
        (_scores(answers, _rounded(given, answers)) for given in (names, keys or names)),
        key=lambda each: each["f1"],
    )
    return dict.fromkeys(best, 0.0) if is_declined else best


def _scores(answers: Sequence[str], given: Sequence[str]) -> dict[str, float]:
    value = f1(answers, given)
    return {
        "exact": float(value == 1),
        "f1": value,
        "hits_at_1": hit_at_1(answers, given) if answers else value,
    }


def _rounded(given: Sequence[str], answers: Sequence[str]) -> list[str]:
    """A number counts as a right one that it equals, or that has decimals and is its rounding."""
    numbers = {
        text: _number(text) for text in answers if len(answers) <= 100 and not math.isnan(_number(text))
    }
    slack = {answer: 0.5001 * 10 ** -len(answer.partition(".")[2]) * ("." in answer) for answer in numbers}

    def spelt(text: str) -> str:
        value = _number(text)
        return next(
            (answer for answer, number in numbers.items() if abs(value - number) <= slack[answer]),
            text,
        )

    return [text if text in numbers or not numbers else spelt(text) for text in given]


def _number(text: Any) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
