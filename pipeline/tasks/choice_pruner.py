"""Hands the recipe's language models to relevance pruning."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from models.device import best_device
from models.embedder import Embedder
from models.masked_lm import MaskedLanguageModel
from pipeline.datasets.questions import Question
from pipeline.progress import progress
from pipeline.recipes.schema import Recipe
from pipeline.shards import Pieces, Tables
from retrieval.features import FeatureIndex, vectors_by_name
from retrieval.relevance import Context, embedding_relevance, masked_lm_relevance, prune

# The masked LM reads a whole text for every node, so it gets fewer subgraphs at a time.
_SUBGRAPHS_A_BLOCK = {"embedding": 2048, "masked_lm": 256, "none": 2048}


class ChoicePruner:
    def __init__(self, recipe: Recipe) -> None:
        self._settings = recipe.relevance
        self._embed = Embedder(recipe.embedder, best_device())
        uses_masked_lm = recipe.relevance.scorer == "masked_lm"
        self._masked_lm = MaskedLanguageModel(recipe.masked_lm, best_device()) if uses_masked_lm else None

    def __call__(self, questions: Sequence[Question], retrieved: Tables) -> Pieces:
        yield "relations", retrieved["relations"]
        contexts = [Context(question.text, choice) for question in questions for choice in question.choices]
        features = FeatureIndex(self._embed)
        done = 0
        with progress("Pruning", len(questions)) as bar:
            for block in retrieved["subgraphs"].to_batches(_SUBGRAPHS_A_BLOCK[self._settings.scorer]):
                scores = self._score(block, contexts[done : done + len(block)])
                pruned = prune(block, scores, self._settings.max_nodes - 1, rescale=bool(self._masked_lm))
                yield from zip(("subgraphs", "features"), features.attach(pruned), strict=True)
                done += len(block)
                bar.update(done * len(questions) // len(contexts) - bar.n)

    def remember(self, pruned: Tables) -> None:
        self._embed.remember(vectors_by_name(pruned["subgraphs"], pruned["features"]))

    def _score(self, block: pa.RecordBatch, contexts: Sequence[Context]) -> np.ndarray:
        if self._masked_lm:
            return masked_lm_relevance(block, contexts, self._masked_lm)
        if self._settings.scorer == "embedding":
            return embedding_relevance(block, contexts, self._embed)
        return np.zeros(len(block["entity"].flatten()), np.float32)
