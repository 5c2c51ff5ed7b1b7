"""Sets runs side by side, each tested against the first on the questions that both answered."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import PipelineError
from pipeline.run_folder import read_report

_RESAMPLES = 20_000


def compare_runs(folders: Sequence[Path]) -> list[dict[str, Any]]:
    """A row for each split and run, on the run's main metric."""
    reports = [read_report(folder) for folder in folders]
    for folder, report in zip(folders, reports, strict=True):
        if not any(report["metrics"].values()):
            raise PipelineError(f"{folder} has no scores: it was not evaluated on questions with answers.")
    rows = []
    for split in ("dev", "test"):
        baseline: dict[tuple[str, str], float] = {}
        for folder, report in zip(folders, reports, strict=True):
            metric = report["main_metric"]
            if metric not in report["metrics"].get(split, {}):
                continue
            scores = _scores(folder, split, metric)
            differences = [score - baseline[key] for key, score in scores.items() if key in baseline]
            rows.append(
                {"split": split, "run": str(folder), "dataset": report["dataset"], "model": report["model"]}
                | {"metric": metric, "score": report["metrics"][split][metric]}
                | {"interval": report["intervals"][split][metric], "paired": len(differences)}
                | {"difference": float(np.mean(differences)) if differences else None}
                | {"p": paired_p_value(differences) if differences else None}
            )
            baseline = scores if folder is folders[0] else baseline
    return rows


def paired_p_value(differences: Sequence[float]) -> float:
    """Two-sided, by flipping the signs at random. For right-or-wrong scores this estimates McNemar's test."""
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    positive = np.random.default_rng(0).binomial(counts, 0.5, (_RESAMPLES, len(counts)))
    as_extreme = np.abs((2 * positive - counts) @ sizes) >= abs(sum(differences)) - 1e-9
    return float((as_extreme.sum() + 1) / (_RESAMPLES + 1))


def _scores(folder: Path, split: str, metric: str) -> dict[tuple[str, str], float]:
    path = folder / f"predictions.{split}.jsonl"
    try:
        records = map(json.loads, path.read_bytes().splitlines())
        return {(record["id"], record["question"]): record["scores"][metric] for record in records}
    except (ValueError, KeyError) as error:
        raise PipelineError(f"{path} is damaged.") from error
