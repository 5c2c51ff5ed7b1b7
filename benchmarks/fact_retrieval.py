"""Scores `retrieve` on MetaQA, beside embedding search over triples.

    python -m benchmarks.fact_retrieval GRAPH FOLDER [--split test]

FOLDER has `kb.txt.gz`, which GRAPH was ingested from, and the question folders `1-hop`, `2-hop` and `3-hop`.
"""

import gzip
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, quantiles

import click
import numpy as np
import torch

import pipeline
from models.embedder import Embedder
from pipeline.datasets import load_dataset
from pipeline.report.metrics import f1
from pipeline.report.statistics import interval
from pipeline.text2cypher.reply import DEFAULT_FACTS


def adjacency(triples):
    ends = defaultdict(lambda: defaultdict(set))
    for source, relation, target in triples:
        ends[source][relation, True].add(target)
        ends[target][relation, False].add(source)
    return ends


def reached(ends, topic, hops):
    """Where each path of relations leads from the topic, which is never its own answer."""
    paths = {(): {topic}}
    for _ in range(hops):
        further = defaultdict(set)
        for path, nodes in paths.items():
            for step, far in (each for node in nodes for each in ends[node].items()):
                further[*path, step] |= far - {topic}
        paths = further
    return paths


def right_paths(ends, question, hops):
    """MetaQA gives no paths. These are the ones, from a name in the question, that best give its answers."""
    text = question.text
    spans = {text[start:end] for start in range(len(text)) for end in range(start + 1, len(text) + 1)}
    topics = sorted((span for span in spans if span in ends), key=len)[-4:]
    scores = {
        (topic, path): f1(question.answers, list(nodes))
        for topic in topics
        for path, nodes in reached(ends, topic, hops).items()
    }
    best = max(scores.values(), default=0)
    return [key for key, score in scores.items() if score == best > 0]


def share_of_answers(triples, question, paths):
    """Those that a right path leads to, within these triples alone."""
    ends, answers = adjacency(triples), set(question.answers)
    found = (answers & reached(ends, topic, len(path)).get(path, set()) for topic, path in paths)
    return max(map(len, found), default=0) / len(answers)


@click.command()
@click.argument("graph")
@click.argument("folder", type=Path)
@click.option("--split", default="dev")
@click.option("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
def main(graph, folder, split, encoder):
    with gzip.open(folder / "kb.txt.gz", "rt", encoding="utf-8") as file:
        triples = [tuple(line.rstrip("\n").split("|")) for line in file]
    ends, embed = adjacency(triples), Embedder(encoder, torch.device("cpu"))
    vectors = embed([f"{a} {relation.replace('_', ' ')} {b}" for a, relation, b in triples]).astype(
        np.float32
    )

    def nearest(text):
        cosines = vectors @ embed([text])[0].astype(np.float32)
        return [triples[row] for row in np.argpartition(-cosines, DEFAULT_FACTS)[:DEFAULT_FACTS]]

    with pipeline.open_graph(graph) as opened:

        def retrieve(text):
            facts = opened.retrieve(text)
            return [
                (fact.nodes[0].name, fact.relation, fact.nodes[1].name) for fact in facts if fact.relation
            ]

        opened.warm_up()
        for hops in (1, 2, 3):
            questions = load_dataset(folder / f"{hops}-hop").splits[split]
            paths = [right_paths(ends, question, hops) for question in questions]
            for search in (retrieve, nearest):
                shares, milliseconds = [], []
                for question, own in zip(questions, paths, strict=True):
                    started = time.perf_counter()
                    found = search(question.text)
                    milliseconds.append(1000 * (time.perf_counter() - started))
                    shares.append(share_of_answers(found, question, own))
                hits, cuts = [float(share > 0) for share in shares], quantiles(milliseconds, n=20)
                low, high = interval(hits)
                print(
                    f"{hops} hops, {search.__name__}: an answer with its path {fmean(hits):.1%} "
                    f"({low:.1%} to {high:.1%}), share of answers {fmean(shares):.1%}; "
                    f"median {cuts[9]:.0f} ms, 95th percentile {cuts[18]:.0f} ms",
                    flush=True,
                )


if __name__ == "__main__":
    main()
