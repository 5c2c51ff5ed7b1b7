"""Times linking, Cypher and assembly for all of a multiple-choice set, past the stage cache.

python benchmarks/retrieval_speed.py DATASET [GRAPH]
"""

import sys
import time

from pipeline.orchestrator import plan, session_for

if __name__ == "__main__":
    questions, task, recipe = plan(sys.argv[1], "quick", {}, None)
    everything = [question for split in questions.splits.values() for question in split]
    pairs = sum(len(question.choices) for question in everything)
    with session_for(questions, sys.argv[2] if sys.argv[2:] else None, None)[0] as session:
        session.graph.address()
        started = time.perf_counter()
        session.linker.entities(["ready"])
        linked = time.perf_counter()
        subgraphs = (rows for name, rows in task.retrieve(session, recipe, everything) if name == "subgraphs")
        nodes = sum(len(rows["entity"].combine_chunks().flatten()) for rows in subgraphs)
        took = time.perf_counter() - linked
    print(f"Table of names, built once for a graph or else opened: {linked - started:.1f} s")
    print(f"{pairs} pairs of {nodes / pairs:.0f} nodes: {took:.1f} s, {1000 * took / pairs:.2f} ms a pair")
