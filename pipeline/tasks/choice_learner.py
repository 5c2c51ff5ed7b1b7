"""Trains and runs a multiple-choice model: the text encoder, then a scorer of each choice's graph."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from models.context_tokens import ContextTokenizer, Tokens
from models.text_encoder import TextEncoder
from pipeline.answers import Explanation
from pipeline.datasets.questions import Question
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks import model_class
from pipeline.tasks.base import Learner, Prediction
from pipeline.tasks.choice_explanation import explain_subgraph
from retrieval.batches import WorkingGraphs
from retrieval.features import Features
from retrieval.ragged import ListColumn, bounds_of, rows_within
from retrieval.schema import NodeType, edge_type_count


@dataclass(frozen=True)
class ChoiceExamples:
    questions: Sequence[Question]
    tables: Tables
    tokens: list[Tokens]
    graphs: WorkingGraphs
    # Each question's rows among the subgraphs.
    bounds: np.ndarray


@dataclass(frozen=True)
class ChoiceBatch:
    tokens: Tokens
    graphs: Batch
    choice_counts: list[int]
    # The right choices' places, in training only.
    targets: list[int] | None


class ChoiceLearner(Learner[ChoiceExamples, ChoiceBatch]):
    encoder: TextEncoder

    def __init__(
        self, recipe: Recipe, encoder: TextEncoder, relations: list[str], feature_width: int
    ) -> None:
        self.encoder = encoder
        self._shape = {"relations": relations, "feature_width": feature_width}
        self._relations = relations
        self.scorer = model_class("choice", recipe.model)(
            context_width=encoder.width,
            feature_width=feature_width,
            edge_types=edge_type_count(len(relations)),
            **recipe.gnn.model_dump(),
        )
        self.model = nn.ModuleDict({"encoder": encoder, "scorer": self.scorer})
        settings = recipe.encoder
        encoder.transformer.get_input_embeddings().requires_grad_(settings.train_word_embeddings)
        self._tokenize = ContextTokenizer(
            encoder.tokenizer, settings.layout, settings.pooling, settings.max_tokens
        )

    @classmethod
    def create(cls, recipe: Recipe, questions: Sequence[Question], pruned: Tables) -> Self:
        # A relation that training never meets would keep its random embedding, so it is left out.
        met = pc.unique(pc.list_flatten(pruned["subgraphs"]["relation"]))
        relations = sorted(pruned["relations"]["name"].take(met).to_pylist())
        return cls(
            recipe, TextEncoder.pretrained(recipe.encoder.name), relations, Features(pruned["features"]).width
        )

    @classmethod
    def from_description(cls, recipe: Recipe, folder: Path) -> Self:
        shape = json.loads((folder / "shape.json").read_text())
        return cls(recipe, TextEncoder.from_description(folder / "encoder"), **shape)

    def describe(self, folder: Path) -> None:
        (folder / "shape.json").write_text(json.dumps(self._shape, indent=2))
        self.encoder.describe(folder / "encoder")

    def examples(self, questions: Sequence[Question], pruned: Tables) -> ChoiceExamples:
        relations = pruned["relations"]["name"].to_pylist()
        return ChoiceExamples(
            questions,
            pruned,
            self._tokenize([q.text for q in questions], [q.choices for q in questions]),
            WorkingGraphs(pruned["subgraphs"], pruned["features"], relations, self._relations),
            bounds_of([len(question.choices) for question in questions]),
        )

    def batch(
        self, examples: ChoiceExamples, rows: np.ndarray, rng: np.random.Generator | None
    ) -> ChoiceBatch:
        questions = [examples.questions[row] for row in rows]
        return ChoiceBatch(
            Tokens.join([examples.tokens[row] for row in rows]),
            examples.graphs.batch(rows_within(examples.bounds, rows)),
            [len(question.choices) for question in questions],
            [question.answer_place for question in questions] if rng else None,
        )

    def loss(self, batch: ChoiceBatch) -> Tensor:
        targets = torch.tensor(batch.targets).to(self.device, non_blocking=True)
        logits = self._logits(batch, self.encoder(batch.tokens))
        return nn.functional.cross_entropy(logits, targets, reduction="sum")

    def scores(self, batch: ChoiceBatch) -> list[np.ndarray]:
        return self._probabilities(batch, self.encoder(batch.tokens))

    def predict(self, examples: ChoiceExamples, scores: list[Any]) -> list[Prediction]:
        entities, types = (ListColumn(examples.tables["subgraphs"][name]) for name in ("entity", "node_type"))
        predictions = []
        for row, (question, probabilities) in enumerate(zip(examples.questions, scores, strict=True)):
            rows = np.arange(*examples.bounds[row : row + 2])
            topics = entities.take(rows)[0][types.take(rows)[0] != NodeType.BRIDGE]
            predictions.append(
                {
                    "prediction": question.labels[probabilities.argmax()],
                    "probabilities": dict(zip(question.labels, probabilities.tolist(), strict=True)),
                    "entities": len(set(topics.tolist())),
                }
            )
        return predictions

    def explain(self, examples: ChoiceExamples, row: int, prediction: Prediction) -> Explanation:
        return self._explain(examples, row, prediction, self.encoder(examples.tokens[row]))

    def answer(self, examples: ChoiceExamples) -> tuple[Prediction, Explanation]:
        """The encoder, which takes most of the time, runs once for both."""
        batch = self.batch(examples, np.array([0]), None)
        contexts = self.encoder(batch.tokens)
        (prediction,) = self.predict(examples, self._probabilities(batch, contexts))
        return prediction, self._explain(examples, 0, prediction, contexts)

    def _explain(
        self, examples: ChoiceExamples, row: int, prediction: Prediction, contexts: Tensor
    ) -> Explanation:
        place = examples.questions[row].labels.index(prediction["prediction"])
        subgraph_row = int(examples.bounds[row]) + place
        graph = examples.graphs.batch(np.array([subgraph_row]))
        attention = None
        if hasattr(self.scorer, "forward_with_attention"):
            context = contexts[place : place + 1]
            if layers := self.scorer.forward_with_attention(context, graph.clone().to(self.device))[1]:
                attention = torch.stack(layers).mean((0, 2)).float().cpu().numpy()
        subgraph = examples.tables["subgraphs"].slice(subgraph_row, 1).to_pylist()[0]
        return explain_subgraph(subgraph, graph, attention, self._relations)

    def _probabilities(self, batch: ChoiceBatch, contexts: Tensor) -> list[np.ndarray]:
        probabilities = self._logits(batch, contexts).softmax(1).cpu().numpy()
        return [row[:count] for row, count in zip(probabilities, batch.choice_counts, strict=True)]

    def _logits(self, batch: ChoiceBatch, contexts: Tensor) -> Tensor:
        """[questions, most choices], minus infinity where a question has fewer."""
        scores = self.scorer(contexts, batch.graphs.to(self.device, non_blocking=True))
        counts = torch.tensor(batch.choice_counts)
        present = (torch.arange(max(batch.choice_counts)) < counts.unsqueeze(1)).to(
            self.device, non_blocking=True
        )
        return scores.new_full(present.shape, -torch.inf).masked_scatter(present, scores)
