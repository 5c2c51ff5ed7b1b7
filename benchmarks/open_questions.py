"""The figures of docs/open-questions.md.

    python benchmarks/open_questions.py speed RUN
    python benchmarks/open_questions.py seeds RUN... [--slice FILE]

`speed` takes a finished WebQuestions run. `seeds` averages runs by model, and compares the last model with
the first. A slice is a text file with one question on each line.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, quantiles, stdev

import pipeline
from pipeline.datasets import load_dataset
from pipeline.graphs import find_graph
from pipeline.run_folder import read_recipe, read_report
from pipeline.session import GraphSession
from pipeline.tasks.open.retriever import Retriever


def speed(run):
    splits = load_dataset("webq").splits
    questions = [question for members in splits.values() for question in members]
    with GraphSession(find_graph(read_report(run)["graph"]["name"])) as session:
        started = time.perf_counter()
        pieces = Retriever(session, read_recipe(run).candidates, []).retrieve(questions, link_all=False)
        topics = sum(len(table) for name, table in pieces if name == "topics")
        print(
            f"candidates: {len(questions)} questions, {topics} topics, {time.perf_counter() - started:.1f} s"
        )
    with pipeline.load(run) as model:
        model.ask(splits["train"][0].text)
        times = []
        for question in splits["dev"][:200]:
            started = time.perf_counter()
            model.ask(question.text)
            times.append(1000 * (time.perf_counter() - started))
    deciles = quantiles(times, n=10)
    print(f"one bare question: median {deciles[4]:.0f} ms, 90th percentile {deciles[8]:.0f} ms")


def seeds(runs, slice_file):
    listed = set(slice_file.read_text(encoding="utf-8").splitlines()) if slice_file else set()
    groups = {
        "all": lambda record: True,
        "tense word": lambda record: "tense_word" in record["slices"],
        "listed": lambda record: record["question"] in listed,
    }
    for split in ("dev", "test"):
        by_model = defaultdict(list)
        for run in runs:
            lines = (run / f"predictions.{split}.jsonl").read_text(encoding="utf-8").split("\n")[:-1]
            by_model[read_report(run)["model"]].append(list(map(json.loads, lines)))
        for group, belongs in groups.items():
            means = []
            for model, results in by_model.items():
                scores = [[record["scores"] for record in records if belongs(record)] for records in results]
                if not scores[0]:
                    continue
                overall = {
                    name: fmean(score[name] for seed in scores for score in seed) for name in scores[0][0]
                }
                each = " ".join(f"{fmean(score['f1'] for score in seed):.3f}" for seed in scores)
                shown = ", ".join(f"{name} {value:.3f}" for name, value in overall.items())
                print(f"{split}, {group} ({len(scores[0])}), {model}: {shown}; f1 by seed {each}")
                means.append(
                    [fmean(score["f1"] for score in question) for question in zip(*scores, strict=True)]
                )
            if len(means) > 1:
                gains = [last - first for first, last in zip(means[0], means[-1], strict=True)]
                error = 1.96 * stdev(gains) / len(gains) ** 0.5
                print(f"  paired difference {fmean(gains):+.3f} +- {error:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "seeds"))
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--slice", type=Path)
    arguments = parser.parse_args()
    speed(arguments.runs[0]) if arguments.what == "speed" else seeds(arguments.runs, arguments.slice)
