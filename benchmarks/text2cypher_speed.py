"""Times `text2cypher`: the first answer on a graph, a second command, and later answers in one process."""

import shutil
import time
from statistics import quantiles

import pipeline
from benchmarks.measure import PIPELINE, measure_command
from cypher import server
from pipeline.cli import warm
from pipeline.datasets import load_dataset
from pipeline.graphs.builtin import available_graph
from pipeline.storage.locations import home


def time_text2cypher(dataset, graph):
    questions = load_dataset(dataset)
    name, dev = graph or questions.default_graph, questions.splits["dev"]
    warm.stop()
    server.stop(available_graph(name, None).store)
    shutil.rmtree(home() / "cache" / "survey", ignore_errors=True)
    command = [PIPELINE, "ask", "--graph", name, "--", dev[0].text]
    print(f"the first answer, with starting Neo4j and reading the graph: {measure_command(command)['whole']}")
    print(f"a second `pipeline ask`: {measure_command(command)['whole']}")
    warm.stop()
    with pipeline.open_graph(name, glossary=questions.glossary) as opened:
        opened.ask(dev[0].text)
        milliseconds = []
        for question in dev[1:]:
            started = time.perf_counter()
            opened.ask(question.text)
            milliseconds.append(1000 * (time.perf_counter() - started))
    cuts = quantiles(milliseconds, n=20)
    print(f"{len(milliseconds)} later answers: median {cuts[9]:.0f} ms, 95th percentile {cuts[18]:.0f} ms")
