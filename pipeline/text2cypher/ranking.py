"""Ranks a question's parses by confidence, and fits the model that gives it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from pipeline.text2cypher.parser import Parser, Prepared
from pipeline.text2cypher.search import Parse, search
from retrieval.parsing.confidence import Alignment, Evidence, Verdict, confidence, judge
from retrieval.parsing.mentions import Linked

# Before any calibration, a parse's confidence is its probability.
UNCALIBRATED = [float(name == "log_odds") for name in (*Evidence._fields, "bias")]
# If nearly all probability is on queries that are ruled out, the rest is not to be trusted either.
_MAX_RULED_OUT = 0.9


class Candidate(NamedTuple):
    parse: Parse
    verdict: Verdict
    confidence: float


def rank(parser: Parser, schema: Prepared, linked: Linked) -> list[Candidate]:
    """The most likely first. Their confidences add up to 1 at most."""
    return rank_parses(parser, schema, linked, *search(parser, schema, linked))


def rank_parses(
    parser: Parser, schema: Prepared, linked: Linked, found: Sequence[Parse], alignment: Alignment
) -> list[Candidate]:
    verdicts = [judge(schema.space, linked, alignment, each.query, each.actions) for each in found]
    lost = sum(
        math.exp(parse.log_probability) * (1 - each.kept) for parse, each in zip(found, verdicts, strict=True)
    )
    weights, rest = parser.config.get("calibration", UNCALIBRATED), math.log1p(-min(lost, _MAX_RULED_OUT))
    candidates = []
    for parse, verdict in zip(found, verdicts, strict=True):
        evidence = verdict.evidence.given(min(0, parse.log_probability + math.log(verdict.kept or 1) - rest))
        chance = 0 if verdict.is_ruled_out else confidence(evidence, weights)
        candidates.append(Candidate(parse, verdict._replace(evidence=evidence), chance))
    scale = max(1.0, sum(each.confidence for each in candidates))
    return sorted(
        (each._replace(confidence=each.confidence / scale) for each in candidates),
        key=lambda each: -each.confidence,
    )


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
