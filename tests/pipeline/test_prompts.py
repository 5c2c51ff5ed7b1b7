"""Pruning and the search for facts give an embedder's prompts to the right texts."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from pipeline.orchestrator import plan
from pipeline.session import GraphSession
from pipeline.shards import collect_tables
from pipeline.tasks.choice_pruner import ChoicePruner

FACTS = ["A cave is dark.", "A marsh is wet.", "Berries are food.", "Owls fly.", "Fish swim.", "Moss grows."]


@pytest.mark.parametrize("legacy", [False, True])
def test_questions_are_queries_and_names_and_facts_are_documents(
    sample_graph, tiny_encoder, tmp_path, legacy
):
    model = SentenceTransformer(str(tiny_encoder), device="cpu", prompts={"query": "q ", "document": "zz "})
    model.save(str(tmp_path), create_model_card=False)
    settings = {"relevance.embedder": str(tmp_path)}
    questions, task, recipe = plan("sample", "quick", settings, 8)
    questions = questions.splits["train"]
    with GraphSession(sample_graph) as session:
        retrieved = collect_tables(task.retrieve(session, recipe, questions))
    pruned = collect_tables(ChoicePruner(recipe, FACTS, legacy=legacy)(questions, retrieved))

    def embed(texts, prompt):
        return model.encode(texts, prompt="" if legacy else prompt, normalize_embeddings=True)

    subgraph = pruned["subgraphs"].to_pylist()[0]
    query = embed([questions[0].text, questions[0].choices[0]], "q ").sum(0)
    expected = embed(subgraph["name"], "zz ") @ query / np.linalg.norm(query)
    assert len(expected) > 1
    np.testing.assert_allclose(subgraph["relevance"], expected, atol=2e-3)
    for question, found in zip(questions, pruned["facts"]["texts"].to_pylist(), strict=True):
        queries = embed([f"{question.text} {choice}" for choice in question.choices], "q ")
        assert np.diff((queries @ embed(found, "zz ").T).max(0)).max() < 2e-3, "the nearest come first"
