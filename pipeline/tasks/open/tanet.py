"""Feeds TAnet and BAMnet: words by number, and in training a memory of fixed size."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from models.tanet import PHRASE_WORDS, BAMnet, Reading, TAnet
from pipeline.answers import Heatmap
from pipeline.recipes.schema import Recipe
from pipeline.tasks.open.learner import Lesson, OpenLearner
from pipeline.tasks.open.vectors import word_vectors
from retrieval.open.batches import Numbering, join_examples
from retrieval.open.catalogue import Catalogue
from retrieval.open.matching import Example
from retrieval.open.wording import ALL_TENSE_WORDS, lower_words, relation_phrase, text_key

_UNKNOWN = "unknown"
_QUESTION_WORDS = frozenset(("what", "who", "whom", "whose", "where", "when", "which", "why", "how"))
_PLACEHOLDERS = {"year": r"(1\d|20)\d\d", "ordinal": r"\d+(st|nd|rd|th)", "number": r"\d+"}


class TAnetLearner(OpenLearner):
    network: type[TAnet] = TAnet

    def __init__(self, recipe: Recipe, shape: dict[str, Any]) -> None:
        self._network = self.network(
            words=len(shape["words"]),
            word_width=shape["word_width"],
            relations=len(shape["relations"]),
            types=len(shape["types"]),
            tenses=len(shape["tense_words"]),
            **recipe.tanet.model_dump(exclude={"glove", "memory"}),
        )
        super().__init__(shape, network=self._network)
        self._memory = recipe.tanet.memory
        # Runs of format 2 and earlier hold the words themselves.
        keys = (text_key(word) if isinstance(word, str) else word for word in shape["words"])
        self._numbers = {key: number for number, key in enumerate(keys)}

    @classmethod
    def untrained(cls, recipe: Recipe, catalogue: Catalogue, lessons: Sequence[Lesson]) -> Self:
        relations = ["", *catalogue.relations]
        relation_words = [relation_phrase(relation).split() for relation in relations]
        type_words = list(map(lower_words, catalogue.types))
        texts = [*relation_words, *type_words, *(lesson.example.words for lesson in lessons)]
        found = {_placeholder(word) for text in texts for word in text}
        words = sorted(found.union(ALL_TENSE_WORDS, _PLACEHOLDERS, [_UNKNOWN]))
        vectors = word_vectors(recipe, words)
        shape = {
            "relations": relations,
            "types": catalogue.types,
            "words": list(map(text_key, ["", *words])),
            "word_width": vectors.shape[1],
            "tense_words": list(ALL_TENSE_WORDS),
        }
        # Loading an encoder draws random numbers, and reading its cached vectors does not.
        torch.manual_seed(recipe.seed)
        learner = cls(recipe, shape)
        network = learner._network
        network.words.weight.data[1:] = torch.from_numpy(vectors)
        network.tense_words[:] = learner._numbered(ALL_TENSE_WORDS)
        for table, phrases in ((network.relation_words, relation_words), (network.type_words, type_words)):
            for row, phrase in enumerate(phrases):
                table[row, : len(phrase)] = learner._numbered(phrase[-PHRASE_WORDS:])
        return learner

    @classmethod
    def rebuilt(cls, recipe: Recipe, shape: dict[str, Any], folder: Path) -> Self:
        return cls(recipe, shape)

    def scoring_batch(self, examples: Sequence[Example], numbering: Numbering) -> Batch:
        return self._with_words(join_examples(examples, numbering), examples)

    def training_batch(
        self, lessons: Sequence[Lesson], numbering: Numbering, rng: np.random.Generator
    ) -> Batch:
        examples = [lesson.example for lesson in lessons]
        slots = [self._fill_memory(lesson.right[lesson.example.facts[:, 2]], rng) for lesson in lessons]
        return self._with_words(join_examples(examples, numbering, slots), examples)

    def summed_loss(self, facts: Batch) -> Tensor:
        return self._network.loss(self._read(facts), facts)

    def fact_and_answer_scores(self, facts: Batch) -> tuple[Tensor, Tensor]:
        scores = self._read(facts).facts
        return scores, scatter(scores, facts.fact_answer, reduce="max")

    def heatmap(self, example: Example, facts: Batch) -> Heatmap | None:
        if (attention := self._read(facts).temporal_attention) is None:
            return None
        words = [
            example.middle_names[0] if n == example.topic_word else w for n, w in enumerate(example.words)
        ]
        return Heatmap(words, self.shape["tense_words"], attention[0].tolist())

    def _read(self, facts: Batch) -> Reading:
        # A network this small gains nothing from half precision, and its margins would suffer.
        with torch.autocast(self.device.type, enabled=False):
            return self._network(facts)

    def _fill_memory(self, right: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Right facts take up to half the slots, and wrong ones, drawn afresh, take the rest."""
        good, bad = (rng.permutation(np.flatnonzero(kind)) for kind in (right, ~right))
        good = good[: max(self._memory // 2, self._memory - len(bad))]
        return np.concatenate([good, bad[: self._memory - len(good)]])

    def _with_words(self, facts: Batch, examples: Sequence[Example]) -> Batch:
        facts.words = pad_sequence([self._numbered(example.words) for example in examples], batch_first=True)
        asking = [next((w for w in example.words if w in _QUESTION_WORDS), _UNKNOWN) for example in examples]
        facts.question_word = self._numbered(asking)
        return facts

    def _numbered(self, words: Sequence[str]) -> Tensor:
        unknown = self._numbers[text_key(_UNKNOWN)]
        return torch.tensor(
            [self._numbers.get(text_key(_placeholder(word)), unknown) for word in words], dtype=torch.long
        )


class BAMnetLearner(TAnetLearner):
    network = BAMnet


def _placeholder(word: str) -> str:
    if not word[0].isdigit():
        return word
    return next((name for name, pattern in _PLACEHOLDERS.items() if re.fullmatch(pattern, word)), word)
