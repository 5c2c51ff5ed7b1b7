"""Trains and runs a multiple-choice model: the text encoder, then a scorer of each choice's graph."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from models.calibration import Calibration
from models.context_tokens import Tokens
from models.device import encoder_training_precision
from models.links import LinkScorer
from models.reader import Reader, encoder_class
from models.text_encoder import TextEncoder
from pipeline.answers import Explanation
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.shards import Tables
from pipeline.tasks import model_class
from pipeline.tasks.base import Learner, Prediction
from pipeline.tasks.choice_decoys import Augmenter, Choices
from pipeline.tasks.choice_explanation import explain_subgraph
from retrieval.batches import WorkingGraphs, unlink_choices
from retrieval.features import Features
from retrieval.ragged import ListColumn, bounds_of
from retrieval.schema import NodeType, edge_type_count
from retrieval.sentences import edge_sentences

# The controls, which no setting may show more of the graph.
_CONTROLS = ("lm", "one_bit")
_TRAINED_WITHOUT_DECOYS = (
    "An earlier release trained this model, and it may favour a choice that the graph lacks. "
    "Training again would help."
)


@dataclass(frozen=True)
class ChoiceExamples:
    questions: Sequence[Question]
    tables: Tables
    # Each question's choices and tokens, with or without augmentation. Made on first use.
    inputs: Callable[[bool], list[tuple[Choices, Tokens]]]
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
    model: nn.ModuleDict

    def __init__(
        self,
        recipe: Recipe,
        encoder: TextEncoder,
        relations: list[str],
        feature_width: int,
        facts: bool = False,
        decoys: bool = False,
    ) -> None:
        self.encoder, self._recipe = encoder, recipe
        self._shape = {
            "relations": relations,
            "feature_width": feature_width,
            "facts": facts,
            "decoys": decoys,
        }
        self._relations = relations
        self.scorer = model_class("choice", recipe.model)(
            context_width=encoder.width,
            feature_width=feature_width,
            edge_types=edge_type_count(len(relations)),
            **recipe.gnn.model_arguments(),
        )
        self._calibration = Calibration()
        self.model = nn.ModuleDict(
            {"encoder": encoder, "scorer": self.scorer, "calibration": self._calibration}
        )
        if recipe.gnn.links and recipe.model not in _CONTROLS:
            self.model["links"] = LinkScorer(encoder.width, edge_type_count(len(relations)), recipe.gnn.width)
        settings = recipe.encoder
        encoder.transformer.get_input_embeddings().requires_grad_(settings.train_word_embeddings)
        encoder.limit_training(settings.frozen_layers, settings.lora_rank)
        self._tokenize = encoder.context_tokenizer(settings.layout, settings.pooling, settings.max_tokens)

    @classmethod
    def create(cls, recipe: Recipe, questions: Sequence[Question], pruned: Tables) -> Self:
        # A relation that training never meets would keep its random embedding, so it is left out.
        met = pc.unique(pc.list_flatten(pruned["subgraphs"]["relation"]))
        relations = sorted(pruned["relations"]["name"].take(met).to_pylist())
        encoder = encoder_class(recipe.encoder.name).pretrained(recipe.encoder.name)
        return cls(recipe, encoder, relations, Features(pruned["features"]).width, "facts" in pruned, True)

    @classmethod
    def from_description(cls, recipe: Recipe, folder: Path) -> Self:
        shape = json.loads((folder / "shape.json").read_text())
        return cls(recipe, encoder_class(folder / "encoder").from_description(folder / "encoder"), **shape)

    def describe(self, folder: Path) -> None:
        (folder / "shape.json").write_text(json.dumps(self._shape, indent=2))
        self.encoder.describe(folder / "encoder")

    def notes(self) -> list[str]:
        return ([] if self._shape["decoys"] else [_TRAINED_WITHOUT_DECOYS]) + self.encoder.notes

    def examples(self, questions: Sequence[Question], pruned: Tables) -> ChoiceExamples:
        relations = pruned["relations"]["name"].to_pylist()
        bounds = bounds_of([len(question.choices) for question in questions])
        return ChoiceExamples(
            questions,
            pruned,
            functools.cache(functools.partial(self._inputs, questions, pruned, bounds)),
            WorkingGraphs(
                pruned["subgraphs"],
                pruned["features"],
                relations,
                self._relations,
                self._recipe.gnn.context_edges,
            ),
            bounds,
        )

    def batch(
        self, examples: ChoiceExamples, rows: np.ndarray, rng: np.random.Generator | None
    ) -> ChoiceBatch:
        inputs = examples.inputs(rng is not None)
        choices, tokens = zip(*(inputs[row] for row in rows), strict=True)
        graphs = examples.graphs.of_questions([own.rows for own in choices])
        if any(unlinked := [flag for own in choices for flag in own.unlinked]):
            graphs = unlink_choices(graphs, torch.tensor(unlinked))
        return ChoiceBatch(
            Tokens.join(tokens),
            graphs,
            [len(own.texts) for own in choices],
            [examples.questions[row].answer_place for row in rows] if rng else None,
        )

    def loss(self, batch: ChoiceBatch) -> Tensor:
        targets = torch.tensor(batch.targets).to(self.device, non_blocking=True)
        with encoder_training_precision(self.device, self._recipe.train.precision == "auto"):
            contexts = self.encoder(batch.tokens)
        logits = self._logits(batch, contexts)
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.repeat(len(logits)), reduction="sum")

    def scores(self, batch: ChoiceBatch) -> list[np.ndarray]:
        return self._scores(batch, self.encoder(batch.tokens))

    def tune(self, examples: ChoiceExamples, scores: list[Any]) -> None:
        logits = [torch.from_numpy(each[0]) for each in scores]
        targets = [question.answer_place for question in examples.questions]
        self._calibration.fit(logits, targets)
        if self._recipe.train.epochs and self._recipe.model not in _CONTROLS:
            self._calibration.fit_penalty(logits, _unlinked(examples), targets)

    def predict(self, examples: ChoiceExamples, scores: list[Any]) -> list[Prediction]:
        entities, types = (ListColumn(examples.tables["subgraphs"][name]) for name in ("entity", "node_type"))
        predictions, unlinked = [], _unlinked(examples)
        for row, (question, (logits, *own)) in enumerate(zip(examples.questions, scores, strict=True)):
            probabilities = self._calibration(torch.from_numpy(logits), unlinked[row])
            rows = np.arange(*examples.bounds[row : row + 2])
            topics = entities.take(rows)[0][types.take(rows)[0] != NodeType.BRIDGE]
            predictions.append(
                {
                    "prediction": question.labels[int(probabilities.argmax())],
                    "probabilities": dict(zip(question.labels, probabilities.tolist(), strict=True)),
                    "entities": len(set(topics.tolist())),
                }
                | ({"reader_alone": question.labels[own[0].argmax()]} if own else {})
            )
        return predictions

    def explain(self, examples: ChoiceExamples, row: int, prediction: Prediction) -> Explanation:
        return self._explain(examples, row, prediction, self.encoder(examples.inputs(False)[row][1]))

    def answer(self, examples: ChoiceExamples) -> tuple[Prediction, Explanation]:
        """The encoder, which takes most of the time, runs once for both."""
        batch = self.batch(examples, np.array([0]), None)
        contexts = self.encoder(batch.tokens)
        (prediction,) = self.predict(examples, self._scores(batch, contexts))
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
        facts = examples.tables["facts"]["texts"][row].as_py() if self._shape["facts"] else []
        return replace(explain_subgraph(subgraph, graph, attention, self._relations), facts=facts)

    def _inputs(
        self, questions: Sequence[Question], pruned: Tables, bounds: np.ndarray, augmented: bool
    ) -> list[tuple[Choices, Tokens]]:
        choices = list(map(Choices.plain, (question.choices for question in questions), bounds.tolist()))
        if augmented:
            augment = Augmenter(self.encoder.tokenizer.get_vocab(), len(questions))
            # Seeded by the question, so that it does not matter how a step is split among ranks.
            choices = [
                augment(own, np.random.default_rng([self._recipe.seed, row]))
                for row, own in enumerate(choices)
            ]
        return list(zip(choices, self._tokens(questions, choices, pruned), strict=True))

    def _tokens(self, questions: Sequence[Question], choices: list[Choices], pruned: Tables) -> list[Tokens]:
        facts: list[list[str]] = [[] for _ in questions]
        if self._shape["facts"]:
            if "facts" not in pruned:
                raise PipelineError("This model reads facts, and its folder has lost facts.json.")
            found = pruned["facts"]["texts"].to_pylist()
            facts = [[fact if fact[-1] in ".!?" else f"{fact}." for fact in own] for own in found]
        texts = [own.texts for own in choices]
        if (count := self._recipe.encoder.sentences) and self._recipe.model not in _CONTROLS:
            by_row = edge_sentences(pruned["subgraphs"], pruned["relations"]["name"].to_pylist(), count)
            for index, (_, rows, unlinked) in enumerate(choices):
                sentences = [[] if gone else by_row[row] for row, gone in zip(rows, unlinked, strict=True)]
                # A reader was taught to find its background before the question.
                if isinstance(self.encoder, Reader):
                    facts[index] += sorted({sentence for own in sentences for sentence in own})
                else:
                    pairs = zip(texts[index], sentences, strict=True)
                    texts[index] = [f"{text}: {' '.join(own)}" if own else text for text, own in pairs]
        return self._tokenize([question.text for question in questions], texts, facts)

    def _scores(self, batch: ChoiceBatch, contexts: Tensor) -> list[np.ndarray]:
        logits = self._logits(batch, contexts).cpu().numpy()
        return [logits[:, row, :count] for row, count in enumerate(batch.choice_counts)]

    def _scored(self, contexts: Tensor, graphs: Batch) -> Tensor:
        scores = self.scorer(contexts, graphs)
        return scores + self.model["links"](contexts, graphs) if "links" in self.model else scores

    def _logits(self, batch: ChoiceBatch, contexts: Tensor) -> Tensor:
        """[verdicts, questions, most choices], minus infinity where a question has fewer.

        The first verdict is the model's. A reader adds its own, which the scorer corrects but never teaches,
        so one run shows what the graph adds to it.
        """
        graphs = batch.graphs.to(self.device, non_blocking=True)
        if isinstance(self.encoder, Reader):
            own, contexts = contexts[:, -1], contexts.detach()
            correction = self._scored(contexts, graphs) if self._recipe.train.epochs else 0
            scores = torch.stack([contexts[:, -1] + correction, own])
        else:
            scores = self._scored(contexts, graphs).unsqueeze(0)
        counts = torch.tensor(batch.choice_counts)
        present = (torch.arange(max(batch.choice_counts)) < counts.unsqueeze(1)).to(
            self.device, non_blocking=True
        )
        return scores.new_full((len(scores), *present.shape), -torch.inf).masked_scatter(present, scores)


def _unlinked(examples: ChoiceExamples) -> tuple[Tensor, ...]:
    """For each question, which of its choices have no entity."""
    types = ListColumn(examples.tables["subgraphs"]["node_type"]).rows(np.arange(examples.bounds[-1]))
    return torch.tensor([NodeType.ANSWER not in own for own in types]).split(
        np.diff(examples.bounds).tolist()
    )
