"""Joins examples into one unpadded PyG batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Batch

from retrieval.open.candidates import NONE
from retrieval.open.catalogue import Catalogue
from retrieval.open.matching import Example
from retrieval.ragged import bounds_of, owners_of


class Numbering:
    """From the relations and types of a graph's catalogue to those of a model. 0 is one that it lacks."""

    def __init__(self, catalogue: Catalogue, relations: Sequence[str], types: Sequence[str]) -> None:
        relation_places, type_places = (
            {name: n for n, name in enumerate(names)} for names in (relations, types)
        )
        places = np.array([relation_places.get(name, 0) for name in catalogue.relations], np.int64)
        # NONE finds the last entry.
        self.relations = np.append((2 * places[:, None] + (0, 1)).ravel(), NONE)
        self.types = np.array([type_places.get(name, 0) for name in catalogue.types], np.int64)


def join_examples(
    examples: Sequence[Example], numbering: Numbering, kept: Sequence[np.ndarray | slice] | None = None
) -> Batch:
    """`kept` picks each example's facts. `fact_path` is each fact's row of `paths`, and so on."""
    kept = kept or [slice(None)] * len(examples)

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(example, field) for example in examples])

    def of_facts(field: str) -> list[np.ndarray]:
        return [getattr(example, field)[rows] for example, rows in zip(examples, kept, strict=True)]

    paths, answers = (
        bounds_of([len(getattr(example, field)) for example in examples])
        for field in ("paths", "answer_keys")
    )
    fact_example = owners_of(bounds_of([len(facts) for facts in of_facts("facts")]))
    facts = np.concatenate(of_facts("facts"))
    arrays = {
        "topic_word": np.array([example.topic_word for example in examples]),
        "topic_types": numbering.types[np.stack([example.topic_types for example in examples])],
        "paths": numbering.relations[joined("paths")],
        "path_example": owners_of(paths),
        "answer_types": numbering.types[joined("answer_types")],
        "answer_example": owners_of(answers),
        "fact_example": fact_example,
        "fact_path": facts[:, 0] + paths[fact_example],
        "fact_answer": facts[:, 2] + answers[fact_example],
        "matches": np.concatenate(of_facts("matches")),
        "features": np.concatenate(of_facts("features")),
    }
    return Batch(**{name: torch.from_numpy(array) for name, array in arrays.items()})
