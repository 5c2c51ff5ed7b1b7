"""Trains a model from pruned shards and stores it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.cache import Output, cached, digest
from pipeline.datasets.questions import Question
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Task


def train(
    task: Task, recipe: Recipe, splits: Mapping[str, Sequence[Question]], pruned: Mapping[str, Output]
) -> Output:
    """The output's `model` folder is the model, and its summary has the `device` and each epoch's figures."""

    def build(folder: Path) -> dict[str, Any]:
        from models.device import describe
        from pipeline.shards import read_tables
        from pipeline.training.checkpoints import save_learner
        from pipeline.training.trainer import Split, train_learner

        train, dev = (Split(splits[name], read_tables(pruned[name].folder)) for name in ("train", "dev"))
        learner, epochs = train_learner(task, recipe, train, dev)
        save_learner(learner, folder / "model")
        task.describe(folder / "model")
        return {"device": describe(learner.device), "epochs": epochs}

    inputs = {
        name: [pruned[name].key, digest([(question.labels, question.answers) for question in splits[name]])]
        for name in ("train", "dev")
    }
    return cached("train", inputs | {"settings": task.settings("train", recipe)}, build)
