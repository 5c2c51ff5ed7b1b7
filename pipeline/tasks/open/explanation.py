"""The graph's edges from the topic to each answer."""

import json
from itertools import islice
from typing import Literal

import numpy as np

from pipeline.tasks.answers import MAX_CHAINS, Edge, Explanation, Heatmap, Node
from pipeline.tasks.base import Prediction
from retrieval.open.catalogue import Catalogue
from retrieval.open.matching import Example

_MAX_RIVALS = 5


def best_candidates(candidate_scores: np.ndarray, candidate_answer: np.ndarray) -> np.ndarray:
    """Each answer's best candidate; the first of equals."""
    order = np.lexsort((-candidate_scores, candidate_answer))
    return order[np.diff(candidate_answer[order], prepend=-1) > 0]


def explain_example(
    example: Example,
    candidate_scores: np.ndarray,
    prediction: Prediction,
    catalogue: Catalogue,
    heatmap: Heatmap | None,
) -> Explanation:
    """Each answer's best candidate is a chain. Runners-up are among the nodes, but on no chain."""
    topic = int(example.middle_ids[0])
    nodes = {topic: Node(topic, example.middle_names[0], "topic", 1.0)}
    edges: dict[tuple[int, str, int, str], Edge] = {}
    indices = {name: index for index, name in enumerate(example.answers)}
    highest = max(prediction["probabilities"].values())
    best, answers = best_candidates(candidate_scores, example.candidates[:, 2]), set(prediction["prediction"])

    def add(candidate: int, weight: float) -> list[Edge]:
        path, middle, answer = example.candidates[candidate].tolist()
        name, entity, middle_id = (
            example.answers[answer],
            int(example.entities[candidate]),
            int(example.middle_ids[middle]),
        )
        role: Literal["answer", "bridge"] = "answer" if name in answers else "bridge"
        if entity not in nodes or (nodes[entity].role, role) == ("bridge", "answer"):
            nodes[entity] = Node(entity, name, role, weight)
        nodes.setdefault(middle_id, Node(middle_id, example.middle_names[middle], "bridge", weight))
        walk = [topic, middle_id, entity] if middle else [topic, entity]
        chain = []
        for hop, (code, start, end) in enumerate(
            zip(example.paths[path].tolist(), walk, walk[1:], strict=False)
        ):
            source, target = (end, start) if code & 1 else (start, end)
            key = (source, catalogue.relations[code >> 1], target)
            shown = example.relationships[example.hops[candidate, hop]] if len(example.hops) else ""
            chain.append(edges.setdefault((*key, shown), Edge(*key, weight, json.loads(shown or "{}"))))
        return chain

    ranked = list(islice(prediction["probabilities"].items(), MAX_CHAINS))
    walks = {name: add(best[indices[name]], probability / highest) for name, probability in ranked}
    date_fields = list(catalogue.date_relations)
    date_fields += [
        key
        for dates in (catalogue.node_dates, catalogue.relationship_dates)
        for own in dates.values()
        for key in own
    ]
    path = example.candidates[best[indices[ranked[0][0]]], 0]
    on_path = np.flatnonzero(example.candidates[:, 0] == path) if date_fields else np.zeros(0, int)
    losers = (
        each
        for each in on_path[np.argsort(-candidate_scores[on_path], kind="stable")]
        if example.answers[example.candidates[each, 2]] not in answers
    )
    rivals = [add(each, 0.0) for each in islice(losers, _MAX_RIVALS)]
    return Explanation(
        [example.middle_names[0]],
        list(nodes.values()),
        list(edges.values()),
        [chain for name, chain in walks.items() if name in answers],
        heatmap,
        rivals=rivals,
        date_fields=date_fields,
    )
