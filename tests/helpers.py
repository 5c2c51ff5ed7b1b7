"""What many tests need: a run's files, and a task's tables without the cache."""

import csv
import json
import subprocess
import sys
from contextlib import contextmanager

from pipeline.datasets.logical import generate
from pipeline.datasets.questions import QuestionSet
from pipeline.recipes import resolve
from pipeline.storage.published import SAMPLE_FOLDER
from pipeline.storage.shards import collect_tables
from pipeline.tasks import TASKS


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def predictions(folder, split="test"):
    return [json.loads(line) for line in (folder / f"predictions.{split}.jsonl").read_text().splitlines()]


@contextmanager
def serving(*options):
    """The address of a `pipeline serve`."""
    command = [sys.executable, "-m", "pipeline", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def new_task(kind, settings=None, train=(), facts=()):
    """Unlike `plan`, it needs no question set and refuses no setting."""
    recipe, model, _ = resolve("quick", settings or {}, dataset="", task=kind)
    return TASKS[kind].create(recipe, model, QuestionSet("test", {"train": list(train)}, facts=tuple(facts)))


def retrieved(task, session, questions, is_train=False):
    return collect_tables(task.retrieve(session, questions, is_train))


def pruned(task, session, questions, is_train=False):
    return collect_tables(task.pruner()(questions, retrieved(task, session, questions, is_train)))


def sample_queries(count):
    """Logical queries about the sample graph."""
    with (SAMPLE_FOLDER / "graph.csv").open() as file:
        triples = list(map(tuple, csv.reader(file)))[1:]
    return generate({"train": triples}, {"train": count})["train"]
