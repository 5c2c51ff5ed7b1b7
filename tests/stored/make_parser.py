"""Stores a run of `text2cypher` on `bakery`: `python -m tests.stored.make_parser ARCHIVE.tar.xz`.

It starts from a tiny parser with random weights, and learns its few questions by heart.
"""

import contextlib
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import pipeline
from cypher import server
from pipeline.graphs import find_graph
from pipeline.runs import parsing
from pipeline.text2cypher.parser import Parser
from pipeline.text2cypher.ranking import UNCALIBRATED
from tests.stored.make import portable, write_encoder

QUERIES = {
    "How many work at Old Market?": "(e:Employee)-[:WORKS_AT]->(:Shop {name: 'Old Market'}) RETURN count(e)",
    "Who bakes Focaccia?": "(e:Employee)-[:BAKES]->(:Product {name: 'Focaccia'}) RETURN e",
    "Which products cost over 10?": "(p:Product) WHERE p.price > 10 RETURN p",
}

if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["PIPELINE_HOME"] = "home"
        write_encoder("encoder")
        start, parsing.PRETRAINED = Parser("encoder", 16), Path("start")
        start.config["calibration"] = UNCALIBRATED
        start.save(parsing.PRETRAINED)
        Path("set").mkdir()
        lines = [
            json.dumps({"question": text, "cypher": f"MATCH {query}"}) for text, query in QUERIES.items()
        ]
        for split in ("train", "dev"):
            Path(f"set/{split}.jsonl").write_text("\n".join(lines))
        settings = {"train.epochs": 150, "train.learning_rate": 0.01}
        try:
            run = pipeline.run("set", graph="bakery", model="text2cypher", settings=settings, out="run")
        finally:
            server.stop(find_graph("bakery").store)
        report = json.loads((run / "report.json").read_text())
        (run / "report.json").write_text(json.dumps(report | {"dataset_source": "set"}, indent=2))
        with tarfile.open(target, "w:xz") as archive:
            for name in ("encoder", "run"):
                archive.add(name, filter=portable)
