"""Says what a report's scores mean: each metric in words, and the main one against a control."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pipeline.report.metrics import f1

METRICS = {
    "accuracy": "the share of questions whose right choice was picked",
    "reader_alone_accuracy": "the same for the reader, without the graph",
    "exact": "the share of questions that got all their answers and no other",
    "f1": "the overlap of the answers given with the right ones, from none to all, averaged over questions",
    "hits_at_1": "the share of questions whose first answer is right",
    "linked_f1": "F1 when the topic is found in the question, and not given",
    "linked_hits_at_1": "the same for the first answer",
    "hits_at_3": "the share of right answers that fewer than three wrong ones outrank",
    "hits_at_3_in_graph": "the same for answers that the graph's edges lead to",
    "hits_at_3_missing_edge": "the same for answers that need an edge which the graph lacks",
}


def against_control(split: str, report: dict[str, Any], records: Sequence[dict[str, Any]]) -> str:
    """`records` are the split's predictions, which must have scores."""
    metric = report["main_metric"]
    low, high = report["intervals"][split][metric]
    name, control = _control(metric, records)
    relation = (
        "better than" if low > control else "worse than" if high < control else "not clearly different from"
    )
    label, score = metric.replace("_", " ").replace("f1", "F1"), report["metrics"][split][metric]
    return f"On {split}, {label} is {score:.1%}. That is {relation} {name}, which scores {control:.1%}."


def _control(metric: str, records: Sequence[dict[str, Any]]) -> tuple[str, float]:
    if "choices" in records[0]:
        return "picking a choice at random", fmean(1 / len(each["choices"]) for each in records)
    answers = [each["answer"] for each in records]
    if metric == "hits_at_3":
        commonest = {name for name, _ in Counter(name for own in answers for name in own).most_common(3)}
        hits = (len(commonest.intersection(own)) / max(len(set(own)), 1) for own in answers)
        return "always giving the three commonest answers", fmean(hits)
    ((guess, _),) = Counter(tuple(sorted(own)) for own in answers).most_common(1)
    return "always giving the commonest answer", fmean(f1(own, guess) for own in answers)
