"""Retrieves subgraphs: the topics, the nodes on short paths between them, and the edges among those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retrieval.assembly import find_bridges, find_edges
from retrieval.linking import Linker
from retrieval.neighbours import Neighbours
from retrieval.ragged import bounds_of, owners_of, to_lists
from retrieval.schema import MOST_HOPS, NodeType


class Topics(NamedTuple):
    """Distinct entity ids."""

    question: list[int]
    answer: list[int]


def link_topics(linker: Linker, questions: Sequence[str], choices: Sequence[Sequence[str]]) -> list[Topics]:
    """The topics of each question with each of its choices. An entity in both belongs to the choice."""
    linked = linker.entities([*questions, *(text for texts in choices for text in texts)])
    answers = iter(linked[len(questions) :])
    return [
        Topics([entity for entity in question if entity not in answer], answer)
        for question, texts in zip(linked, choices, strict=False)
        for answer in (next(answers) for _ in texts)
    ]


def retrieve_subgraphs(neighbours: Neighbours, topics: Sequence[Topics], hops: int) -> pa.Table:
    """A row of lists for each subgraph.

    `entity`, `name` and `node_type` describe its nodes: topics first, then bridges by id. `source`, `target`
    (places among those nodes) and `relation` (a place in `neighbours.relations`) describe its edges.
    """
    if not 1 <= hops <= MOST_HOPS:
        raise ValueError(f"hops must be from 1 to {MOST_HOPS}, not {hops}")
    topic_ids = np.array([entity for pair in topics for side in pair for entity in side], np.int64)
    side_sizes = [len(side) for pair in topics for side in pair]
    topic_types = np.repeat([NodeType.QUESTION, NodeType.ANSWER] * len(topics), side_sizes)
    topic_bounds = bounds_of(side_sizes)[::2].copy()
    bridge_ids, bridge_owners = _bridges(neighbours, topic_ids, topic_bounds, hops)

    owners = np.concatenate([owners_of(topic_bounds), bridge_owners])
    order = np.argsort(owners, kind="stable")
    entities = np.concatenate([topic_ids, bridge_ids])[order]
    node_types = np.concatenate([topic_types, np.full(len(bridge_ids), NodeType.BRIDGE)])[order]
    bounds = bounds_of(np.bincount(owners, minlength=len(topics)))

    distinct, occurrences = np.unique(entities, return_inverse=True)
    outgoing = neighbours.outgoing(distinct)
    members = np.searchsorted(outgoing.ids, distinct)[occurrences]
    source, target, places, edge_bounds = find_edges(members, bounds, outgoing.offsets, outgoing.others)
    names = pa.array(neighbours.names(distinct.tolist()), pa.large_string()).take(occurrences)
    return pa.table(
        {
            "entity": to_lists(entities, bounds),
            "name": to_lists(names, bounds),
            "node_type": to_lists(node_types.astype(np.int8), bounds),
            "source": to_lists(source.astype(np.int32), edge_bounds),
            "target": to_lists(target.astype(np.int32), edge_bounds),
            "relation": to_lists(outgoing.relations[places].astype(np.int32), edge_bounds),
        }
    )


def _bridges(
    neighbours: Neighbours, topics: np.ndarray, bounds: np.ndarray, hops: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bridges' ids, and the subgraph that each is in."""
    if hops == 1:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    around = neighbours.around(np.unique(topics))
    if hops == 3:
        around = neighbours.around(around.ids)
    places = np.searchsorted(around.ids, topics)
    bridges, bridge_bounds = find_bridges(places, bounds, around.offsets, around.others, hops == 3)
    owners = owners_of(bridge_bounds)
    return around.ids[bridges[np.lexsort((bridges, owners))]], owners
