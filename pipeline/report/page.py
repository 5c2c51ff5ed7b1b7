"""Renders `report.html`: one file that loads nothing."""

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from pipeline.report.meaning import METRICS, against_control
from pipeline.report.statistics import verdict

_MAX_NAMES = 20


def render_report(report: dict[str, Any], recipe: dict[str, Any], predictions: Mapping[str, Path]) -> str:
    records = {
        split: list(map(json.loads, path.read_bytes().splitlines())) for split, path in predictions.items()
    }
    scored = {split: [each for each in own if "scores" in each] for split, own in records.items()}
    script = Path(__file__).with_name("questions.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report/report.html").render(
        report=report,
        recipe=recipe,
        meanings=METRICS,
        verdict=verdict,
        sentences=[against_control(split, report, own) for split, own in scored.items() if own],
        rows=[_row(split, each, report["main_metric"]) for split, own in records.items() for each in own],
        script=script,
        # The page lets no other script run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _row(split: str, record: dict[str, Any], metric: str) -> dict[str, Any]:
    """One question, as the table of all questions shows it."""
    choices, given, expected = record.get("choices"), record["prediction"], record.get("answer")
    probabilities = record.get("probabilities") or {}
    confidence = record.get("confidence", max(probabilities.values(), default=None))
    if choices:
        given, expected, confidence = (
            [choices[given]],
            expected and [choices[expected]],
            probabilities.get(given),
        )
    elif record.get("keys") and expected:
        # Right answers may be given as ids, which say nothing beside names.
        names = dict(zip(record["keys"], given, strict=True))
        given = (
            [f"{name} ({key})" for key, name in names.items()] if set(expected).isdisjoint(given) else given
        )
    score = record.get("scores", {}).get(metric)
    return {
        "split": split,
        "id": record["id"],
        "question": record["question"],
        "expected": "" if expected is None else _listed(expected),
        "given": f"Declined. {record['declined']}" if record.get("declined") else _listed(given),
        "detail": record.get("reading") or " | ".join((choices or {}).values()),
        "score": None if score is None else round(score, 3),
        "verdict": "" if score is None else verdict(score),
        "confidence": None if confidence is None or record.get("declined") else round(confidence, 3),
        "slices": record.get("slices", []),
    }


def _listed(names: list[str]) -> str:
    more = f"; and {len(names) - _MAX_NAMES:,} more" * (len(names) > _MAX_NAMES)
    return "; ".join(names[:_MAX_NAMES]) + more if names else "(nothing)"
