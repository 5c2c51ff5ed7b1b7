"""Trains a model from pruned shards and stores it."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline import ranks
from pipeline.cache import Output, digest, folder_of, key_of
from pipeline.datasets.questions import Question
from pipeline.recipes.schema import Recipe
from pipeline.stages.code import model_code
from pipeline.tasks.base import Task

DEV_PREDICTIONS = "dev.json"


def train(
    task: Task, recipe: Recipe, splits: Mapping[str, Sequence[Question]], pruned: Mapping[str, Output]
) -> Output:
    """The output has the `model` and its `DEV_PREDICTIONS`; its summary, the `device` and the `epochs`."""
    inputs = {
        name: [pruned[name].key, digest([(question.labels, question.answers) for question in splits[name]])]
        for name in ("train", "dev")
    } | {"settings": task.settings("train", recipe), "code": model_code(task, recipe)}
    checkpoints = folder_of("checkpoints", key_of("train", inputs))

    def build(folder: Path | None) -> dict[str, Any]:
        from models.device import describe
        from pipeline.shards import read_tables
        from pipeline.training.epochs import train_learner
        from pipeline.training.model_folder import save_learner
        from pipeline.training.trainer import Split

        train, dev = (Split(splits[name], read_tables(pruned[name].folder)) for name in ("train", "dev"))
        learner, history = train_learner(task, recipe, train, dev, checkpoints)
        if folder:
            save_learner(learner, folder / "model")
            task.describe(folder / "model")
            (folder / DEV_PREDICTIONS).write_text(json.dumps(history.best_predictions))
        return {"device": describe(learner.device), "ranks": ranks.count(), "epochs": history.epochs}

    output = ranks.cached_together("train", inputs, build)
    shutil.rmtree(checkpoints, ignore_errors=True)
    # A resumed training counts the time before its interruption too.
    return replace(output, seconds=max(output.seconds, sum(e["seconds"] for e in output.summary["epochs"])))
