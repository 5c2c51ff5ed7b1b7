"""Finds the topic of a bare question. It reads names and types, and never how many edges a node has."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch

from retrieval.open.name_index import Name, NameIndex, initials_key, prefix_key
from retrieval.open.wording import FUNCTION_WORDS, SHARED_PREFIX, lower_words, singular

SHORTLIST = 30
# A word that is in more names than this finds none of them alone.
_COMMONEST_WORD = 20_000
_FOLDS = 5
_FEATURES, _HIDDEN = 23, 32
# With fewer training questions than this, the shortlist's own order stands.
_LEAST_TO_LEARN_FROM = 50


class Link(NamedTuple):
    entity: int
    name: str
    probability: float


class _Usage:
    """How the training questions' words go with their topics."""

    def __init__(self, index: NameIndex, examples: Sequence[tuple[list[str], int]]) -> None:
        self.questions = len(examples)
        self.seen: Counter[str] = Counter()
        self.in_topic: Counter[str] = Counter()
        self.topics_of: dict[str, Counter[int]] = defaultdict(Counter)
        self.types_of: dict[str, Counter[int]] = defaultdict(Counter)
        rows = np.array([row for _, row in examples], np.int64)
        self.topics = Counter(rows.tolist())
        self.types = np.bincount(index.type_codes[rows], minlength=len(index.type_sizes))
        for (words, row), name in zip(examples, index.names(rows), strict=True):
            beginnings = {singular(word)[:SHARED_PREFIX] for word in name.words.split()}
            for word in set(words):
                self.seen[word] += 1
                self.in_topic[word] += word[:SHARED_PREFIX] in beginnings
                self.topics_of[word][row] += 1
                self.types_of[word][int(index.type_codes[row])] += 1

    def topicality(self, word: str) -> float:
        """How likely `word` is to be part of the topic's name. A new word most likely is."""
        return (self.in_topic[word] + 0.8) / (self.seen[word] + 1)


class TopicLinker:
    """Shortlists names by the words that they share with the question; a small network reorders them."""

    def __init__(self, index: NameIndex, examples: list[list[str]], weights: dict[str, list]) -> None:
        """`weights` are those that `fit` found for the same `examples`, or empty."""
        self._index, self.weights = index, weights
        self._known = [(_words(text), row) for text, topic in examples for row in index.rows_named(topic)[:1]]
        self._usage = _Usage(index, self._known)
        self._layers = [
            np.array(weights[name], np.float32) for name in ("hidden", "bias", "output") if weights
        ]

    @classmethod
    def fit(cls, index: NameIndex, examples: list[list[str]]) -> Self:
        """`examples` are training questions, each with its topic's name."""
        known = cls(index, examples, {})._known
        shortlists, targets = [], []
        for fold in range(_FOLDS):
            # A question's own topic must not count as seen before.
            usage = _Usage(index, [example for place, example in enumerate(known) if place % _FOLDS != fold])
            for words, row in known[fold::_FOLDS]:
                names, features = _shortlist(index, usage, words)
                entities, topic = [name.entity for name in names], index.names([row])[0].entity
                if topic in entities:
                    shortlists.append(features)
                    targets.append(entities.index(topic))
        return cls(
            index, examples, _learn(shortlists, targets) if len(targets) >= _LEAST_TO_LEARN_FROM else {}
        )

    def link(self, question: str) -> list[Link]:
        """The likely topics, best first. Empty if the question shares no word with any name."""
        names, features = _shortlist(self._index, self._usage, _words(question))
        if not names:
            return []
        scores = 5 * features[:, 0]
        if self._layers:
            hidden, bias, output = self._layers
            scores = scores + np.tanh(features @ hidden + bias) @ output
        odds = np.exp(scores - scores.max())
        links: dict[int, Link] = {}
        for place in np.argsort(-odds, kind="stable"):
            name = names[place]
            links.setdefault(name.entity, Link(name.entity, name.name, float(odds[place] / odds.sum())))
        return list(links.values())


def _words(question: str) -> list[str]:
    return [singular(word) if word not in FUNCTION_WORDS else word for word in lower_words(question)]


def _shortlist(index: NameIndex, usage: _Usage, words: list[str]) -> tuple[list[Name], np.ndarray]:
    """The best names by a fixed score, which is also their first feature."""
    rows, matches = _matches(index, usage, words)
    types = index.type_codes[rows]
    popular_type = np.log(
        (usage.types[types] + 0.3) / (index.type_sizes[types] + 100) * len(index) / (usage.questions + 1)
    )
    whole, prefix, initials, covered, learnt = matches[:, :5].T
    scores = 4 * whole + 2 * prefix + initials + 3 * covered.clip(max=1) + 3 * learnt + 0.4 * popular_type
    best = np.argsort(-scores, kind="stable")[:SHORTLIST]
    names = index.names(rows[best])
    spelled = [
        _spelling_features(usage, words, name) + _habit_features(usage, words, name, row, kind)
        for name, row, kind in zip(names, rows[best].tolist(), types[best].tolist(), strict=True)
    ]
    features = np.column_stack(
        [scores[best] / 5, matches[best], popular_type[best] / 2, spelled] if names else [[]]
    )
    return names, features.astype(np.float32)


def _matches(index: NameIndex, usage: _Usage, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that any word leads to, and for each [whole words, prefixes, initials, share of the name
    covered, learnt aliases, the same by topicality, share of the question covered]."""
    hits: list[tuple[np.ndarray, int, np.ndarray | float]] = [(np.empty(0, np.int64), 0, 0.0)]
    total = 1e-6
    for word in dict.fromkeys(word for word in words if word not in FUNCTION_WORDS):
        topicality = usage.topicality(word)
        exact, _ = found = index.containing(word)
        weight = topicality * math.log1p(len(index) / (len(exact) + 5)) / 10
        total += weight
        ways = [(found, 0, weight, 1.0)]
        if topicality >= 0.2 or len(word) < SHARED_PREFIX:
            rows, shares = index.containing(prefix_key(word))
            new = ~np.isin(rows, exact)
            ways += [
                ((rows[new], shares[new]), 1, weight, 0.5),
                (index.containing(initials_key(word)), 2, topicality, 0.5),
            ]
        for (rows, shares), column, value, worth in ways:
            if len(rows) <= _COMMONEST_WORD:
                hits += [(rows, column, value), (rows, 3, shares * worth)]
        if word in usage.topics_of:
            rows, counts = np.array(list(usage.topics_of[word].items())).T
            often = counts / (usage.seen[word] + 1)
            rows, often = rows[often > 0.1], often[often > 0.1]
            hits += [(rows, 4, often), (rows, 5, often * topicality)]
    distinct = np.unique(np.concatenate([rows for rows, _, _ in hits]))
    matches = np.zeros((len(distinct), 7))
    for rows, column, values in hits:
        matches[np.searchsorted(distinct, rows), column] += values
    matches[:, 6] = matches[:, 0] / total
    return distinct, matches


def _spelling_features(usage: _Usage, words: list[str], name: Name) -> list[float]:
    name_words = _words(name.words) or [""]
    content = [word for word in name_words if word not in FUNCTION_WORDS] or name_words
    shared = [word for word in content if word in words]
    text, letters, name_letters = f" {' '.join(words)} ", "".join(words), "".join(name_words)
    trigrams = [name_letters[start : start + 3] in letters for start in range(len(name_letters) - 2)]
    return [
        f" {' '.join(name_words)} " in text,
        content[0] in words,
        content[-1] in words,
        sum(f" {first} {second} " in text for first, second in pairwise(name_words)) / 2,
        len(content) / 3,
        (len(content) - len(shared)) / 3,
        max(map(usage.topicality, shared), default=0),
        sum(trigrams) / max(len(trigrams), 1),
        min(map(words.index, shared), default=0) / len(words),
    ]


def _habit_features(usage: _Usage, words: list[str], name: Name, row: int, kind: int) -> list[float]:
    """Whether questions, and those worded like this one, tend to be about this name or its type."""
    prior = (usage.types[kind] + 0.3) / (usage.questions + 30)
    affinities = [
        math.log((usage.types_of[word][kind] / prior + 5) / (usage.seen[word] + 5))
        for word in words
        if word in usage.types_of and word not in name.words
    ] or [0]
    return [
        math.log1p(usage.topics[row]),
        sum(affinities) / 3,
        max(affinities) / 2,
        math.log(prior) / 4,
        not name.type,
    ]


def _learn(shortlists: list[np.ndarray], targets: list[int]) -> dict[str, list]:
    """A correction to the fixed score, by softmax over each shortlist."""
    features = torch.nn.utils.rnn.pad_sequence(
        [torch.from_numpy(rows) for rows in shortlists], batch_first=True
    )
    absent = torch.arange(features.size(1)) >= torch.tensor([len(rows) for rows in shortlists]).unsqueeze(1)
    generator = torch.Generator().manual_seed(0)
    weights = {
        "hidden": torch.randn(_FEATURES, _HIDDEN, generator=generator) * 0.1,
        "bias": torch.zeros(_HIDDEN),
        "output": torch.randn(_HIDDEN, generator=generator) * 0.1,
    }
    hidden, bias, output = (weight.requires_grad_() for weight in weights.values())
    optimizer = torch.optim.AdamW([hidden, bias, output], lr=0.03, weight_decay=0.1)
    for _ in range(120):
        scores = 5 * features[..., 0] + torch.tanh(features @ hidden + bias) @ output
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores.masked_fill(absent, -1e4), torch.tensor(targets)).backward()
        optimizer.step()
    return {name: weight.tolist() for name, weight in weights.items()}
