"""The built-in set, against answers that were computed outside Neo4j."""

import gzip
import json

from cypher.connection import Connection
from pipeline.datasets import load_dataset
from pipeline.graphs.builtin import available_graph
from pipeline.text2cypher.glossary import read_glossary
from pipeline.text2cypher.scoring import with_answers
from pipeline.text2cypher.view import View


def test_the_queries_give_the_true_answers(real_data):
    right = {}
    for split in ("train", "test"):
        with gzip.open(real_data / "zograscope" / f"answers.{split}.jsonl.gz", "rt") as file:
            right |= {row["id"]: set(row["answers"]) for row in map(json.loads, file)}
    questions, graph = load_dataset("zograscope"), available_graph("pole", None)
    assert {each.id for split in questions.splits.values() for each in split} == right.keys()
    assert sum("iid" in each.tags for each in questions.splits["test"]) > 700
    with Connection(graph.address) as connection:
        view = View(graph, connection, read_glossary(questions.glossary), (), None)
        for question in with_answers(view, questions.splits["dev"][::4]):
            assert set(question.answers) == right[question.id], question.cypher
    assert view.ontology.relations["KNOWS_LW"].gloss.startswith("that lives with")
