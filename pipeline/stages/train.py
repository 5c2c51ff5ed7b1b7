"""Trains a model from pruned shards and stores it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.runtime import distributed
from pipeline.stages.job import Job
from pipeline.storage.cache import digest, folder_of, key_of
from pipeline.storage.shards import read_tables
from pipeline.training.saved_model import save_model

DEV_PREDICTIONS = "dev.json"


def train(job: Job) -> Job:
    """The output has `model/` and `DEV_PREDICTIONS`. Its summary has `device`, `ranks` and `epochs`."""
    task, splits = job.task, job.questions.splits
    inputs = {
        name: [
            job.pruned[name].key,
            digest([(question.labels, question.answer_lists) for question in splits[name]]),
        ]
        for name in ("train", "dev")
    } | {"settings": task.train_settings(), "code": task.model.code().merged(task.code())}
    checkpoints = folder_of("checkpoints", key_of("train", inputs))

    def build(folder: Path | None) -> dict[str, Any]:
        from models.device import device_name
        from pipeline.training.epochs import train_learner
        from pipeline.training.trainer import Split

        train, dev = (Split(splits[name], read_tables(job.pruned[name].folder)) for name in ("train", "dev"))
        learner, history = train_learner(task, train, dev, checkpoints)
        if folder:
            save_model(learner, task.config(train.tables), folder / "model")
            (folder / DEV_PREDICTIONS).write_text(json.dumps(history.best_predictions))
        return {
            "device": device_name(learner.device),
            "ranks": distributed.world_size(),
            "epochs": history.epochs,
        }

    output = distributed.cached_together("train", inputs, build)
    shutil.rmtree(checkpoints, ignore_errors=True)
    # A resumed training counts the time before its interruption too.
    output = replace(output, seconds=max(output.seconds, sum(e["seconds"] for e in output.summary["epochs"])))
    return replace(job, trained=output).after("train", [output])
