"""Trains the shipped parser further, on a user's own questions."""

import copy
import logging
import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import torch

from cypher.errors import LimitError
from models.device import single_thread
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.runtime.progress import tracked
from pipeline.text2cypher.answerer import Answerer
from pipeline.text2cypher.corpus.domain import DOMAINS, Domain
from pipeline.text2cypher.evaluation import MAIN_METRIC, predict
from pipeline.text2cypher.examples import Example
from pipeline.text2cypher.ranking import calibrate, rank
from pipeline.text2cypher.scoring import score, with_answers
from pipeline.text2cypher.supervision import from_answers, from_query, learn_aliases
from pipeline.text2cypher.training import Batch, corpus_batches, train

# One batch in this many is from the corpus, so that the parser keeps what the questions do not show.
_REPLAY = 4
_REPLAYED_DOMAINS = 12
# Questions whose query is not yet found are searched before each of this many epochs.
_SEARCHES = 3
# Dev questions are few, and the graph can answer them all, so they move the calibration only a little.
_CALIBRATION_STRENGTH = 3.0
log = logging.getLogger(__name__)


def fine_tune(
    answerer: Answerer, questions: Sequence[Question], dev: Sequence[Question], recipe: Recipe
) -> dict[str, Any]:
    """Leaves the parser as it was at its best on dev, which may be before any training.

    Returns the `epochs`, and that `dev` score.
    """
    parser, settings = answerer.parser, recipe.train
    torch.manual_seed(recipe.seed)
    questions, dev = (answerer.view.with_known_topics(split) for split in (questions, dev))
    parser.config["aliases"] = learn_aliases(answerer, questions)
    if parser.config["aliases"]:
        answerer.refresh()
    lessons = _Lessons(answerer, questions, recipe)
    dev, started = with_answers(answerer.view, dev), time.perf_counter()
    epochs: list[dict[str, float]] = []
    best = _dev_score(answerer, dev), copy.deepcopy(parser.model.state_dict())
    log.info("  before training: dev %s %.3f", MAIN_METRIC, best[0])
    losses: list[float] = []

    def on_step(step: int, loss: float) -> None:
        nonlocal best, started
        losses.append(loss)
        if step % lessons.steps == 0:
            value = _dev_score(answerer, dev)
            epochs.append(
                {
                    "epoch": len(epochs) + 1,
                    "loss": fmean(losses),
                    "dev": value,
                    "seconds": time.perf_counter() - started,
                }
            )
            log.info(
                "  epoch %d: loss %.3f, dev %s %.3f (%d s)",
                len(epochs),
                fmean(losses),
                MAIN_METRIC,
                value,
                epochs[-1]["seconds"],
            )
            if value >= best[0]:
                best = value, copy.deepcopy(parser.model.state_dict())
            started, losses[:] = time.perf_counter(), []

    if settings.epochs:
        train(
            parser,
            lessons.batches(),
            settings.epochs * lessons.steps,
            settings.learning_rate,
            settings.encoder_learning_rate,
            on_step=on_step,
        )
    parser.model.load_state_dict(best[1])
    answerer.schema = parser.prepare(answerer.view.space)
    _calibrate(answerer, dev)
    return {"epochs": epochs, "dev": best[0]}


class _Lessons:
    def __init__(self, answerer: Answerer, questions: Sequence[Question], recipe: Recipe) -> None:
        self._answerer, self._recipe, self._random = answerer, recipe, random.Random(recipe.seed)
        found = [from_query(answerer, question) for question in questions]
        self._examples: list[Example] = list(filter(None, found))
        self._open = [question for question, example in zip(questions, found, strict=True) if not example]
        own_steps = math.ceil(len(questions) / recipe.train.batch_size)
        self.steps = own_steps + own_steps // (_REPLAY - 1)

    def batches(self) -> Iterator[Batch]:
        answerer, size = self._answerer, self._recipe.train.batch_size
        domains = [
            Domain.load(path)
            for path in self._random.sample(sorted(DOMAINS.glob("*.toml")), _REPLAYED_DOMAINS)
        ]
        replay = corpus_batches(domains, answerer.parser.embed, self._recipe.seed)
        for epoch in range(self._recipe.train.epochs):
            if self._open and epoch < _SEARCHES:
                self._search()
            drawn: list[Example] = []
            for step in range(1, self.steps + 1):
                if step % _REPLAY == 0:
                    yield next(replay)
                    continue
                drawn = drawn or self._random.sample(self._examples, len(self._examples))
                yield answerer.view.space, drawn[:size]
                del drawn[:size]

    def _search(self) -> None:
        answerer = self._answerer
        answerer.schema = answerer.parser.prepare(answerer.view.space)
        questions = with_answers(answerer.view, self._open)
        with single_thread():
            found = [from_answers(answerer, question) for question in tracked(questions, "search")]
        self._examples += filter(None, found)
        self._open = [question for question, example in zip(questions, found, strict=True) if not example]
        log.info(
            "  found the query of %d of %d training questions",
            len(self._examples),
            len(self._examples) + len(self._open),
        )
        if not self._examples:
            raise PipelineError(
                "No query gives any training question's answers. Check --graph, and their spelling."
            )


def _dev_score(answerer: Answerer, dev: Sequence[Question]) -> float:
    answerer.schema = answerer.parser.prepare(answerer.view.space)
    return fmean(record["scores"][MAIN_METRIC] for record in predict(answerer, dev))


def _calibrate(answerer: Answerer, dev: Sequence[Question]) -> None:
    seen = []
    for question in dev:
        linked = answerer.link(question)
        for parse, verdict, _ in rank(answerer.parser, answerer.schema, linked)[:1] if linked else ():
            with suppress(LimitError):
                rows = answerer.view.run(parse.query)
                seen.append(
                    (verdict.evidence, score(question.answers or (), rows.answer, rows.keys)["exact"] == 1)
                )
    if seen:
        answerer.parser.config["calibration"] = calibrate(
            seen, answerer.parser.config["calibration"], _CALIBRATION_STRENGTH
        )
