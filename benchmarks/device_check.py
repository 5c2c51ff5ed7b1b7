"""Checks every model's training, resuming and scoring on this machine's device against the CPU.

It reads only what `export_shards` wrote: pruned shards of the samples, and tiny encoders with random weights.
"""

import json
import tempfile
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from models.device import best_device, choose_device
from models.embedder import Embedder
from models.masked_lm import MaskedLanguageModel
from pipeline.datasets import load_dataset
from pipeline.datasets.questions import without_answers
from pipeline.registry import MODELS
from pipeline.storage.shards import read_tables, write_tables
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.epochs import train_learner
from pipeline.training.inference import score_all
from pipeline.training.saved_model import SavedModel, save_model
from pipeline.training.trainer import Split
from tests.helpers import new_task, pruned, sample_queries

QUESTIONS = 16
# Without dropout, since each device draws its own random numbers.
SETTINGS = {
    **{f"{section}.width": 16 for section in ("gnn", "ranker", "tanet")},
    **{"gnn.dropout": 0, "ranker.dropout": 0, "gnn.links": True},
    **{f"tanet.{part}_dropout": 0 for part in ("word", "question", "answer")},
    **{"train.epochs": 2, "train.batch_size": 4, "train.learning_rate": 3e-3},
}
# Each case's task, and its own settings. The last two train as the recipes `paper` and `best` do.
CASES = {f"{kind} {name}": (kind, {"model": name}) for kind in MODELS for name in MODELS[kind]} | {
    "choice paper": (
        "choice",
        {"gnn.norm": "batch", "train.optimizer": "radam", "train.frozen_encoder_epochs": 1}
        | {"encoder.layout": "pair", "encoder.pooling": "first"},
    ),
    "choice reader": ("choice", {"encoder.lora_rank": 2, "encoder.frozen_layers": 1}),
}
# The largest difference that rounding in bfloat16 is allowed: relative for losses, absolute for the rest.
TOLERANCE = 0.05
_SAVES_BEFORE_INTERRUPTION = 7


def export_shards(folder):
    from pipeline.graphs.builtin import available_graph
    from pipeline.graphs.session import GraphSession
    from tests.models.test_reader import save_tiny_reader
    from tests.stored.make import write_encoder

    write_encoder(folder / "encoder", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    save_tiny_reader(folder / "reader", "flan")
    for case, (kind, _) in CASES.items():
        task, questions = _task(folder, case)
        with GraphSession(available_graph("dated" if kind == "open" else "sample", None)) as session:
            tables = pruned(task, session, without_answers(questions))
        (folder / case).mkdir()
        write_tables(folder / case, tables.items())


def check_all(folder):
    """Prints a line for each case, and returns the names of those that fail."""
    failed = []
    for case in ("pruning", *CASES):
        try:
            gaps = check_pruning(folder) if case == "pruning" else check_model(folder, case)
        except Exception:
            # A machine with a GPU may be at hand only briefly, so one fault must not hide the others.
            traceback.print_exc()
            gaps = {"an error": np.inf}
        is_close = all(gap <= TOLERANCE for gap in gaps.values())
        failed += [case] * (not is_close)
        listed = ", ".join(f"{name} {gap:.1e}" for name, gap in gaps.items())
        print(f"{'ok  ' if is_close else 'FAIL'} {case}: {listed}", flush=True)
    return failed


def check_pruning(folder):
    name, texts = str(folder / "encoder"), [question.text for question in _questions("choice")]
    devices = best_device(), torch.device("cpu")
    vectors, expected_vectors = (Embedder(name, device)(texts) for device in devices)
    scores, expected_scores = (MaskedLanguageModel(name, device)(texts) for device in devices)
    return {
        "embeddings": np.abs(vectors - expected_vectors).max(),
        "masked LM": np.abs(scores / expected_scores - 1).max(),
    }


def check_model(folder, case):
    """How far each result is from its reference."""
    task, questions = _task(folder, case)
    split = Split(questions, read_tables(folder / case))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        learner, history = train_learner(task, split, split, scratch / "whole")
        with _interrupted():
            train_learner(task, split, split, scratch / "resumed")
        assert Checkpoints(scratch / "resumed").last()
        _, resumed = train_learner(task, split, split, scratch / "resumed")
        save_model(learner, task.config(split.tables), scratch / "model")
        scores = _probabilities(task, scratch / "model", split)
        with _on_the_cpu():
            _, reference = train_learner(task, split, split, scratch / "cpu")
            expected = _probabilities(task, scratch / "model", split)
    return {
        "training": _loss_gap(history, reference),
        "resuming": _loss_gap(resumed, history),
        # An open question lists only its best candidates, and two that nearly tie may change places.
        "scoring": max(
            abs(own[key] - other[key])
            for own, other in zip(scores, expected, strict=True)
            for key in own.keys() & other.keys()
        ),
    }


def _questions(kind):
    if kind == "logical":
        return sample_queries(QUESTIONS)
    train = load_dataset("dated" if kind == "open" else "sample").splits["train"]
    return [question for question in train if question.choices or question.topics][:QUESTIONS]


def _task(folder, case):
    kind, own = CASES[case]
    encoder = folder / ("reader" if case == "choice reader" else "encoder")
    names = {"encoder.name": str(encoder), "relevance.embedder": str(folder / "encoder")}
    questions = _questions(kind)
    return new_task(kind, SETTINGS | names | own, questions), questions


def _loss_gap(history, reference):
    pairs = zip(history.epochs, reference.epochs, strict=True)
    return max(abs(own["loss"] / other["loss"] - 1) for own, other in pairs)


def _probabilities(task, folder, split):
    learner = SavedModel(task, folder, json.loads((folder / "shape.json").read_bytes())).learner
    examples = learner.examples(without_answers(split.questions), split.tables)
    predictions = learner.predict(examples, score_all(learner, examples, len(split.questions)))
    with learner.inference():
        learner.explain(examples, 0, predictions[0])
    return [prediction["probabilities"] for prediction in predictions]


@contextmanager
def _on_the_cpu():
    before = str(best_device())
    choose_device("cpu")
    try:
        yield
    finally:
        choose_device(before)


@contextmanager
def _interrupted():
    """Training within saves after every step, and gets a Ctrl-C in the middle of its second epoch."""
    calls = iter(range(_SAVES_BEFORE_INTERRUPTION))

    def is_due(*_, **__):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return True

    with patch.object(Checkpoints, "is_due", is_due), suppress(KeyboardInterrupt):
        yield
