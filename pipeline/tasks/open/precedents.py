"""What other training questions about the same topic were answered with."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from retrieval.open.matching import Example, answer_key

PRECEDENT_FEATURES = 4
# A training question: its topic's name, its words, and its answers.
Precedent = tuple[str, list[str], list[str]]


class Precedents:
    def __init__(self, precedents: Sequence[Precedent]) -> None:
        self._by_topic: dict[str, list[tuple[list[str], list[int]]]] = defaultdict(list)
        for topic, words, answers in precedents:
            self._by_topic[topic].append((words, list(map(answer_key, answers))))

    def features(self, example: Example) -> np.ndarray:
        """For each answer: how often it was right and for how like a question, and the same for the topic.

        A question with the very same words is passed over, so that none ever sees its own answers.
        """
        features = np.zeros((len(example.answer_keys), PRECEDENT_FEATURES), np.float32)
        own = set(example.words)
        for words, answers in self._by_topic.get(example.middle_names[0], ()):
            if words != example.words:
                likeness = len(own.intersection(words)) / len(own.union(words))
                was_right = np.isin(example.answer_keys, answers)
                features[:, 0] += was_right
                features[:, 1] = np.maximum(features[:, 1], was_right * likeness)
                features[:, 2] += 1
                features[:, 3] = np.maximum(features[:, 3], likeness)
        features[:, ::2] = np.log1p(features[:, ::2]) / (1, 2)
        return features
