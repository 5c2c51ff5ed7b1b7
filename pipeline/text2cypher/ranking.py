"""Ranks a question's parses by confidence, and fits the model that gives it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pipeline.text2cypher.parser import Parse, Parser, Prepared
from retrieval.parsing.confidence import Evidence, Verdict, confidence, is_echo, judge
from retrieval.parsing.mentions import Linked

# Before any calibration, a parse's confidence is its probability.
UNCALIBRATED = [float(name == "log_odds") for name in (*Evidence._fields, "bias")]
# If nearly all probability is on a query that is ruled out, the rest is not to be trusted either.
_MAX_ECHO = 0.9


class Candidate(NamedTuple):
    parse: Parse
    verdict: Verdict
    confidence: float


def rank(parser: Parser, schema: Prepared, linked: Linked) -> list[Candidate]:
    """The most likely first. Their confidences add up to 1 at most."""
    found, tokens, alignment = parser.parse(schema, linked)
    by_word = np.repeat(alignment, [token.end - token.start for token in tokens], 0)
    if echo := next((each for each in found if is_echo(schema.space, linked, by_word, each.query)), None):
        rest = math.log1p(-min(math.exp(echo.log_probability), _MAX_ECHO))
        found = [
            each._replace(log_probability=min(0, each.log_probability - rest))
            for each in found
            if each is not echo
        ]
    verdicts = [
        judge(schema.space.terms, linked, by_word, each.actions, each.log_probability) for each in found
    ]
    chances = [
        confidence(verdict.evidence, parser.config.get("calibration", UNCALIBRATED)) for verdict in verdicts
    ]
    scale = max(1.0, sum(chances))
    candidates = map(Candidate, found, verdicts, (chance / scale for chance in chances))
    return sorted(candidates, key=lambda each: -each.confidence)


def calibrate(
    seen: Sequence[tuple[Evidence, bool]], prior: Sequence[float], strength: float = 1.0
) -> list[float]:
    """Logistic regression, whose weights are drawn towards `prior`."""
    inputs = torch.tensor([[*evidence, 1] for evidence, _ in seen], dtype=torch.float64)
    targets, start = (
        torch.tensor(each, dtype=torch.float64) for each in ([is_right for _, is_right in seen], prior)
    )
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(
            inputs @ weights, targets, reduction="sum"
        )
        value = value + strength * (weights - start).square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return [round(weight, 4) for weight in weights.tolist()]
