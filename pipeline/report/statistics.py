"""Means of per-question scores, with their intervals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist, fmean, pvariance
from typing import Any

_Z = NormalDist().inv_cdf(0.975)
_CONFIDENCE_BINS = 10
_EXPLAINED = 3


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of the mean of scores from 0 to 1. For right-or-wrong scores it is Wilson's."""
    count, mean = len(scores), fmean(scores)
    shrink = 1 + _Z**2 / count
    centre = (mean + _Z**2 / (2 * count)) / shrink
    spread = _Z * math.sqrt(pvariance(scores) / count + (_Z / (2 * count)) ** 2) / shrink
    return max(0.0, min(mean, centre - spread)), min(1.0, max(mean, centre + spread))


def summarise(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """`metrics`, `intervals`, `slices` and `calibration` of the predictions that have `scores`."""
    scored = [record for record in records if "scores" in record]
    slices = defaultdict(list)
    for record in scored:
        for name in record["slices"]:
            slices[name].append(record)
    return _means(scored) | {
        "slices": {
            name: {"questions": len(members)} | _means(members) for name, members in sorted(slices.items())
        },
        "calibration": _calibration(scored),
    }


def verdict(score: float) -> str:
    return "right" if score == 1 else "partly right" if score else "wrong"


def rows_to_explain(records: Sequence[dict[str, Any]], metric: str) -> list[int]:
    """The first few that are right and the first few that are not, so nothing is cherry-picked."""
    scores = [record.get("scores", {}).get(metric, 0) for record in records]
    right = [row for row, score in enumerate(scores) if score == 1]
    wrong = [row for row, score in enumerate(scores) if score < 1]
    return right[:_EXPLAINED] + wrong[:_EXPLAINED]


def _calibration(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The expected calibration error (Guo et al. 2017) of the choices and answers that have a confidence."""
    members = defaultdict(list)
    for record in records:
        if "choices" in record:
            pair = record["probabilities"][record["prediction"]], record["scores"]["accuracy"]
        elif record.get("confidence"):
            pair = record["confidence"], record["scores"]["exact"]
        else:
            continue
        members[min(int(pair[0] * _CONFIDENCE_BINS), _CONFIDENCE_BINS - 1)].append(pair)
    bins = [
        {
            "questions": len(pairs),
            "confidence": fmean(c for c, _ in pairs),
            "accuracy": fmean(a for _, a in pairs),
        }
        for _, pairs in sorted(members.items())
    ]
    gaps = sum(each["questions"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    return {"error": gaps / sum(map(len, members.values())), "bins": bins} if bins else {}


def _means(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    columns = defaultdict(list)
    for record in records:
        for name, score in record["scores"].items():
            columns[name].append(score)
    return {
        "metrics": {name: fmean(scores) for name, scores in columns.items()},
        "intervals": {name: list(interval(scores)) for name, scores in columns.items()},
    }
