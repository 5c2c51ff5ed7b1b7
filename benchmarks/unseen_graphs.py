"""Scores `text2cypher` on graphs that it was not built on: `python -m benchmarks.unseen_graphs [NAME]...`.

Each folder of `unseen/` has a model-written graph, 40 questions with answers, and some that it cannot answer.
"""

import json
import sys
from pathlib import Path
from statistics import fmean

import pipeline
from ingest.sources import ingest
from pipeline.graphs import find_graph
from pipeline.report.statistics import interval
from pipeline.text2cypher.evaluation import CONFIDENT
from pipeline.text2cypher.scoring import score

FOLDER = Path(__file__).with_name("unseen")


def outcomes(name: str) -> dict[str, list[bool]]:
    files, graph = FOLDER / name, find_graph(f"unseen-{name}")
    if not graph.exists():
        triples = list(files.glob("**/triples.csv"))
        ingest(graph, "triples" if triples else "csv", triples or [files / "graph"])
    answerable, others = (
        list(map(json.loads, (files / f"{part}.jsonl").read_text(encoding="utf-8").splitlines()))
        for part in ("questions", "unanswerable")
    )
    with pipeline.open_graph(graph.name) as opened:
        replies = [opened.ask(each["question"]) for each in answerable + others]
    right = [
        score(each["answers"], reply.answer, reply.keys, bool(reply.declined))["exact"] == 1
        for each, reply in zip(answerable, replies, strict=False)
    ]
    # An answer to a question that has none is wrong.
    pairs = list(zip(replies, right + [False] * len(others), strict=True))
    return {
        "right": right,
        "declined": [bool(reply.declined) for reply in replies[: len(right)]],
        "unanswerable declined": [bool(reply.declined) for reply in replies[len(right) :]],
        "confident and right": [is_right for reply, is_right in pairs if reply.confidence >= CONFIDENT],
    }


def main(names: list[str]) -> None:
    pooled: dict[str, list[bool]] = {}
    for name in names or sorted(path.name for path in FOLDER.iterdir() if path.is_dir()):
        found = outcomes(name)
        print(f"{name:12}", "; ".join(f"{what} {sum(each)}/{len(each)}" for what, each in found.items()))
        pooled = {what: pooled.get(what, []) + each for what, each in found.items()}
    for what, each in pooled.items():
        if each:
            print("{}: {:.3f} ({:.3f} to {:.3f}) of {}".format(what, fmean(each), *interval(each), len(each)))


if __name__ == "__main__":
    main(sys.argv[1:])
