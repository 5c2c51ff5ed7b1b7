"""Pruning, and the batches that are made of what it keeps."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.batches import WorkingGraphs
from retrieval.features import FeatureIndex, vectors_by_name
from retrieval.relevance import Context, embedding_relevance, masked_lm_relevance, prune
from retrieval.schema import NodeType

Q, A, B = NodeType.QUESTION, NodeType.ANSWER, NodeType.BRIDGE
TYPES = {"entity": "int64", "name": "large_string", "node_type": "int8"}
TYPES |= dict.fromkeys(("source", "relation", "target"), "int32")


def block(*subgraphs):
    """Each subgraph is ({name: type}, [(source, relation, target)])."""
    rows = [
        {"entity": [ord(name) for name in nodes], "name": list(nodes), "node_type": list(nodes.values())}
        | {column: [edge[place] for edge in edges] for place, column in enumerate(list(TYPES)[3:])}
        for nodes, edges in subgraphs
    ]
    schema = pa.schema({name: pa.large_list(pa.type_for_alias(kind)) for name, kind in TYPES.items()})
    return pa.RecordBatch.from_pylist(rows, schema)


def letter_counts(texts):
    return np.array([[text.count(letter) for letter in "abcd"] for text in texts], np.float16).reshape(-1, 4)


def test_embedding_relevance_is_the_cosine_with_question_plus_choice():
    subgraphs = block(({"a": Q, "b": A, "c": B}, []), ({}, []), ({"c": A}, []))
    contexts = [Context("aaa", "bbbb"), Context("a", "b"), Context("c", "c")]
    assert embedding_relevance(subgraphs, contexts, letter_counts) == pytest.approx([0.6, 0.8, 0, 1])


@pytest.mark.parametrize(("full_stop", "expected"), [(False, [-0.5, -1.5]), (True, [-0.25, -1.75])])
def test_masked_lm_relevance_is_relative_to_the_context_and_rescaled(full_stop, expected):
    scores = {"why? so.": -10, "why? so a.": -11, "why? so b.": -13, "how? no.": -5}
    scores |= {"why? so. a.": -11, "why? so. b.": -17}
    subgraphs = block(({}, []), ({"A": Q, "b": B}, []))
    contexts = [Context("How?", "No"), Context("Why?", "So")]
    relevance = masked_lm_relevance(
        subgraphs, contexts, lambda texts: np.array([scores[t] for t in texts]), full_stop=full_stop
    )
    assert prune(subgraphs, relevance, 5, rescale=True)["relevance"].to_pylist() == [[], expected]


@st.composite
def subgraph(draw):
    nodes = draw(st.dictionaries(st.sampled_from("abcdefghij"), st.sampled_from([Q, A, B, B])))
    place = st.integers(0, max(0, len(nodes) - 1))
    return nodes, draw(st.lists(st.tuples(place, st.integers(0, 2), place), max_size=12 if nodes else 0))


@given(st.lists(subgraph(), min_size=1, max_size=4), st.integers(1, 8), st.integers(0, 99))
def test_pruning_keeps_topics_then_the_best_with_their_edges(subgraphs, most, seed):
    scores = np.random.default_rng(seed).normal(size=sum(len(nodes) for nodes, _ in subgraphs))
    remaining = iter(scores)
    pruned = prune(block(*subgraphs), scores, most, rescale=False).to_pylist()
    for (nodes, edges), row in zip(subgraphs, pruned, strict=True):
        score, names = {name: next(remaining) for name in nodes}, list(nodes)
        kept = sorted(nodes, key=lambda name: ([A, Q, B].index(nodes[name]), -score[name]))[:most]
        assert row["name"] == kept
        assert row["relevance"] == pytest.approx([score[name] for name in kept])
        assert [
            (kept[s], r, kept[t])
            for s, r, t in zip(row["source"], row["relation"], row["target"], strict=True)
        ] == [(names[s], r, names[t]) for s, r, t in edges if {names[s], names[t]} <= set(kept)]


def test_a_batch_holds_the_working_graphs_without_padding():
    index = FeatureIndex(letter_counts)
    blocks = [
        block(({}, [])),
        block(({"a": A, "b": Q, "c": B}, [(0, 0, 2), (1, 1, 2)])),
        block(({"c": A, "d": B}, [])),
    ]
    pieces = [index.attach(prune(b, np.zeros(len(b["name"].flatten())), 9, rescale=False)) for b in blocks]
    subgraphs, features = map(pa.concat_tables, zip(*pieces, strict=True))
    graphs = WorkingGraphs(subgraphs, features, relations=["known", "unseen"], vocabulary=["other", "known"])

    stored = {name: vector.tolist() for name, vector in vectors_by_name(subgraphs, features)}
    assert stored == dict(zip("abcd", np.eye(4).tolist(), strict=True))

    batch = graphs.batch(np.array([1, 0, 2]))

    assert (batch.num_graphs, batch.ptr.tolist()) == (3, [0, 4, 5, 8])
    assert batch.node_type.tolist() == [0, A, Q, B, 0, 0, A, B]
    expected_features = letter_counts(["", "a", "b", "c", "", "", "c", "d"])
    assert batch.entity_features[batch.entity].tolist() == expected_features.tolist()
    forward = {(0, 3, 1), (0, 1, 2), (5, 3, 6), (1, 7, 3)}
    expected = forward | {(t, kind + 1, s) for s, kind, t in forward} | {(node, 0, node) for node in range(8)}
    source, target = batch.edge_index.tolist()
    assert sorted(zip(source, batch.edge_type.tolist(), target, strict=True)) == sorted(expected)
