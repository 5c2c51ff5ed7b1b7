"""Trains and runs the encoder, and beside it QA-GNN, on logical queries."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from models.context_tokens import Tokens
from models.device import best_device
from models.entity_scorer import NodeScorer, TextScorer
from models.prompts import TRAINED_WITHOUT_PROMPTS, needs_prompts
from models.text_encoder import TextEncoder
from pipeline.answers import Edge, Explanation, Node
from pipeline.datasets.questions import Question
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks.base import Learner, Prediction
from pipeline.tasks.logical import RANKED, TOP
from retrieval.logical.batches import PLACES, hide_edges, working_graphs
from retrieval.logical.walks import Walk
from retrieval.schema import NodeType, edge_type_count

# The graph gives every answer of a training query, so training hides edges to make some of them missing.
_HIDDEN_SHARE = 0.15


class LogicalExamples(NamedTuple):
    questions: Sequence[Question]
    tokens: list[Tokens]
    walks: pa.ChunkedArray
    names: dict[int, str]


class LogicalBatch(NamedTuple):
    tokens: Tokens
    graphs: Batch | None
    # [queries, entities], in training only.
    is_answer: Tensor | None


class LogicalLearner(Learner[LogicalExamples, LogicalBatch]):
    """An entity's score is the encoder's, plus QA-GNN's if the query's subgraph holds the entity."""

    encoder: TextEncoder

    def __init__(
        self,
        recipe: Recipe,
        encoder: TextEncoder,
        entities: list[str],
        feature_width: int,
        prompts: bool = False,
    ) -> None:
        self.encoder, self._entities = encoder, entities
        self._shape = {"entities": entities, "feature_width": feature_width, "prompts": prompts}
        self._lost_prompts = not prompts and needs_prompts(recipe.embedder)
        self._columns = {name: column for column, name in enumerate(entities)}
        self.model = parts = nn.ModuleDict({"encoder": encoder})
        parts["text"] = self._text = TextScorer(encoder.width, len(entities), feature_width)
        self._graph, self._context_edges = None, recipe.gnn.context_edges
        if recipe.model == "qagnn":
            parts["graph"] = self._graph = NodeScorer(
                context_width=encoder.width,
                feature_width=1,
                edge_types=edge_type_count(len(PLACES)),
                **recipe.gnn.model_arguments(),
            )
        settings = recipe.encoder
        encoder.transformer.get_input_embeddings().requires_grad_(settings.train_word_embeddings)
        encoder.limit_training(settings.frozen_layers, settings.lora_rank)
        self._tokenize = encoder.context_tokenizer("pair", settings.pooling, settings.max_tokens)

    @classmethod
    def create(cls, recipe: Recipe, questions: Sequence[Question], pruned: Tables) -> Self:
        from models.embedder import Embedder

        entities = sorted(set(pruned["entities"]["name"].to_pylist()))
        encoder = TextEncoder.pretrained(recipe.encoder.name)
        vectors = torch.from_numpy(Embedder(recipe.embedder, best_device())(entities))
        learner = cls(recipe, encoder, entities, vectors.size(1), prompts=True)
        learner._text.start_from(vectors)
        return learner

    @classmethod
    def from_description(cls, recipe: Recipe, folder: Path) -> Self:
        shape = json.loads((folder / "shape.json").read_text())
        return cls(recipe, TextEncoder.from_description(folder / "encoder"), **shape)

    def describe(self, folder: Path) -> None:
        (folder / "shape.json").write_text(json.dumps(self._shape, indent=2))
        self.encoder.describe(folder / "encoder")

    def notes(self) -> list[str]:
        return self.encoder.notes + [TRAINED_WITHOUT_PROMPTS] * self._lost_prompts

    def examples(self, questions: Sequence[Question], pruned: Tables) -> LogicalExamples:
        tokens = self._tokenize([question.text for question in questions], [[""]] * len(questions))
        names = dict(zip(*(pruned["entities"][column].to_pylist() for column in ("id", "name")), strict=True))
        return LogicalExamples(questions, tokens, pruned["walks"]["walks"], names)

    def batch(
        self, examples: LogicalExamples, rows: np.ndarray, rng: np.random.Generator | None
    ) -> LogicalBatch:
        graphs = is_answer = None
        if self._graph:
            queries = [examples.walks[row].as_py() for row in rows.tolist()]
            if rng:
                queries = [[hide_edges(walk, _HIDDEN_SHARE, rng) for walk in walks] for walks in queries]
            graphs, ids = working_graphs(queries, self._context_edges)
            # Each node's column among the scores. A context node, or an entity added since, has none.
            graphs.column = torch.full_like(graphs.node_type, -1)
            columns = [self._columns.get(examples.names.get(id, ""), -1) for id in ids]
            graphs.column[graphs.node_type != NodeType.CONTEXT] = torch.tensor(columns)
        if rng:
            is_answer = torch.zeros(len(rows), len(self._entities), dtype=torch.bool)
            for marks, row in zip(is_answer, rows, strict=True):
                answers = examples.questions[row].answers or ()
                marks[[self._columns[name] for name in answers if name in self._columns]] = True
        return LogicalBatch(Tokens.join([examples.tokens[row] for row in rows]), graphs, is_answer)

    def loss(self, batch: LogicalBatch) -> Tensor:
        """The encoder's scores have a loss of their own, or it would learn from hidden answers only."""
        assert batch.is_answer is not None
        is_answer = batch.is_answer.to(self.device)
        return torch.stack([_filtered_loss(scores, is_answer) for scores in self._logits(batch)]).sum()

    def scores(self, batch: LogicalBatch) -> list[tuple[list[float], list[int]]]:
        logits = self._logits(batch)[-1]
        best = logits.topk(min(RANKED, len(self._entities))).indices
        return list(zip(logits.softmax(1).gather(1, best[:, :TOP]).tolist(), best.tolist(), strict=True))

    def predict(self, examples: LogicalExamples, scores: list[Any]) -> list[Prediction]:
        predictions = []
        for probabilities, columns in scores:
            ranking = [self._entities[column] for column in columns]
            best = dict(zip(ranking, probabilities, strict=False))
            predictions.append({"prediction": list(best), "probabilities": best, "ranking": ranking})
        return predictions

    def explain(self, examples: LogicalExamples, row: int, prediction: Prediction) -> Explanation:
        """For each branch, one retrieved path to the best entity."""
        walks, names = examples.walks[row].as_py(), examples.names
        nodes = {walk["anchor"]: Node(walk["anchor"], names[walk["anchor"]], "topic", 1) for walk in walks}
        linked, chains = [node.name for node in nodes.values()], []
        for walk in walks if self._graph else []:
            for best in {
                end for end in walk["hops"][-1]["ends"] if names[end] == prediction["prediction"][0]
            }:
                chains.append(_chain_to(best, walk))
                nodes.setdefault(best, Node(best, names[best], "answer", 1))
        edges = [edge for chain in chains for edge in chain]
        for end in (end for edge in edges for end in (edge.source, edge.target)):
            nodes.setdefault(end, Node(end, names[end], "bridge", 1))
        return Explanation(linked, list(nodes.values()), edges, chains)

    def _logits(self, batch: LogicalBatch) -> list[Tensor]:
        """[queries, entities] from the text, and then with the graph, if the model has one."""
        context = self.encoder(batch.tokens)
        from_text = self._text(context)
        if not self._graph or batch.graphs is None:
            return [from_text]
        graphs = batch.graphs.to(self.device)
        scored = graphs.column >= 0
        places = graphs.batch[scored], graphs.column[scored]
        return [from_text, from_text.index_put(places, self._graph(context, graphs)[scored], accumulate=True)]


def _filtered_loss(scores: Tensor, is_answer: Tensor) -> Tensor:
    """Cross-entropy of each answer against the wrong entities only, averaged within a query."""
    wrong = scores.masked_fill(is_answer, torch.finfo(scores.dtype).min).logsumexp(1)
    query, column = is_answer.nonzero().unbind(1)
    return (nn.functional.softplus(wrong[query] - scores[query, column]) / is_answer.sum(1)[query]).sum()


def _chain_to(end: int, walk: Walk) -> list[Edge]:
    chain: list[Edge] = []
    for hop in reversed(walk["hops"]):
        start = hop["starts"][hop["ends"].index(end)]
        source, target = (start, end) if hop["forward"] else (end, start)
        chain.insert(0, Edge(source, hop["relation"], target, 1))
        end = start
    return chain
