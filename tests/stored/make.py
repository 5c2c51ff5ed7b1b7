"""Stores a graph and runs of several models, as this release writes them, for later releases to open.

Usage: python -m tests.stored.make ARCHIVE.tar.xz
"""

import contextlib
import csv
import json
import os
import random
import string
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
import transformers

import pipeline
from cypher import server
from ingest.sources import ingest
from pipeline.datasets import fb15k237
from pipeline.graphs import find_graph
from pipeline.storage.published import DATED_FOLDER, SAMPLE_FOLDER
from tests.models.test_reader import save_tiny_reader
from tests.stored.own_model import Scaled

SETTINGS = {"encoder.name": "encoder", "train.epochs": 3, "train.batch_size": 4, "train.learning_rate": 0.01}
READER = {
    "encoder.name": "reader",
    "encoder.lora_rank": 2,
    "encoder.frozen_layers": 1,
    "encoder.sentences": 1,
}
READER |= {"relevance.embedder": "encoder", "facts.count": 1, "gnn.width": 16, "gnn.links": True}
RUNS = {
    "qagnn": ("choice", {"gnn.width": 16, "gnn.links": True, "relevance.scorer": "masked_lm"}),
    "lm": ("choice", {"model": "lm"}),
    "reader": ("choice", READER | {"train.encoder_learning_rate": 0.01}),
    **{
        model: ("choice", {"model": model, "gnn.width": 16})
        for model in ("one_bit", "rn", "rgcn", "gconattn", "kagnet", "mhgrn")
    },
    "own": ("choice", {"model": Scaled, "model_args.scale": 3, "gnn.width": 16}),
    "ranker": ("open", {"ranker.width": 8}),
    "tanet": ("open", {"model": "tanet", "tanet.width": 8}),
    "bamnet": ("open", {"model": "bamnet", "tanet.width": 8}),
    "logical-qagnn": ("fb15k237", {"gnn.width": 16}),
    "logical-lm": ("fb15k237", {"model": "lm"}),
}


def write_encoder(folder, **settings):
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?-", *letters, *(f"##{c}" for c in letters)]
    vocabulary = {piece: place for place, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=128).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(
        vocab_size=len(pieces), max_position_embeddings=128, initializer_range=0.2, **sizes, **settings
    )
    transformers.BertForMaskedLM(config).save_pretrained(folder)


def write_logical_source(folder):
    """The sample graph in FB15k-237's files, with random edges as the held-out ones."""
    with (SAMPLE_FOLDER / "graph.csv").open() as file:
        edges = [(source, f"/{relation}", target) for source, relation, target in list(csv.reader(file))[1:]]
    draw = random.Random(0).choice
    held_out = [(draw(edges)[0], *draw(edges)[1:]) for _ in range(400)]
    names = sorted({(end, end) for source, _, target in edges for end in (source, target)})
    folder.mkdir(parents=True)
    files = {"train": edges, "valid": held_out[:200], "test": held_out[200:], "entity2text": names}
    for name, rows in files.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(row) + "\n" for row in rows))


def write_all():
    """Into the current folder, with relative paths only."""
    write_encoder("encoder")
    save_tiny_reader("reader", "flan")
    Path("facts.txt").write_text("A cave is dark.\nSnails eat moss.\nBirds can fly.\n")
    for name, source in (("choice", SAMPLE_FOLDER), ("open", DATED_FOLDER)):
        Path(name).mkdir()
        for split, count in (("train", 24), ("dev", 4), ("test", 4)):
            lines = (source / f"{split}.jsonl").read_text().splitlines(keepends=True)
            Path(name, f"{split}.jsonl").write_text("".join(lines[:count]))
    write_logical_source(Path("data/fb15k237"))
    os.environ["PIPELINE_DATA"] = "data"
    fb15k237.SIZES.update(train=24, dev=4, test=4)
    graph = find_graph("stored")
    ingest(graph, "triples", [SAMPLE_FOLDER / "graph.csv", DATED_FOLDER / "graph.csv"])
    try:
        for name, (dataset, settings) in RUNS.items():
            facts = "facts.txt" if name == "reader" else None
            run = pipeline.run(
                dataset, graph="stored", settings=SETTINGS | settings, facts=facts, out=f"runs/{name}"
            )
            report = json.loads((run / "report.json").read_text())
            (run / "report.json").write_text(json.dumps(report | {"dataset_source": dataset}, indent=2))
    finally:
        server.stop(graph.store)


def portable(member):
    if member.name == "home/cache" or Path(member.name).name in ("logs", "server.log", "import.report"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["PIPELINE_HOME"] = "home"
        write_all()
        with tarfile.open(target, "w:xz") as archive:
            for name in sorted(Path().iterdir()):
                archive.add(name, filter=portable)
