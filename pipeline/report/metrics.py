"""One question's scores, ignoring case."""

from collections.abc import Sequence


def f1(answers: Sequence[str], predicted: Sequence[str]) -> float:
    """As the official WebQuestions script computes it: a name that a list repeats counts each time."""
    right, given = _folded(answers), _folded(predicted)
    if not right or not given:
        return float(right == given)
    precision = sum(map(set(right).__contains__, given)) / len(given)
    recall = sum(map(set(given).__contains__, right)) / len(right)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def hit_at_1(answers: Sequence[str], predicted: Sequence[str]) -> float:
    """`predicted` has the best first."""
    return float(not set(_folded(answers)).isdisjoint(_folded(predicted[:1])))


def _folded(names: Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in names]
