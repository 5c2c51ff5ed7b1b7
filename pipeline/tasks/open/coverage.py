"""How well a graph covers open questions."""

from collections.abc import Sequence
from statistics import fmean, median

from pipeline.datasets.questions import Question
from pipeline.report.metrics import f1
from pipeline.storage.shards import Tables
from pipeline.tasks.open.tables import Pruned
from retrieval.names.words import text_key


def coverage(questions: Sequence[Question], pruned: Tables) -> dict[str, float]:
    split = Pruned(questions, pruned)
    names = [[name for row in rows for name in split.example(row).answers] for rows in split.given]
    figures: dict[str, float] = {
        "questions_without_topic": sum(not link["has_topic"] for link in split.links),
        "questions_without_candidates": sum(not found for found in names),
        "median_candidates": median(map(len, names)),
    }
    links = zip(questions, split.given, split.linked, strict=True)
    both = [(given, linked) for question, given, linked in links if question.topics and given]
    if both and split.was_linked:
        figures["topic_linked_first"] = fmean(next(iter(linked), None) in given for given, linked in both)
        figures["topic_among_linked"] = fmean(not given.keys().isdisjoint(linked) for given, linked in both)
    if all(question.answers is not None for question in questions):
        ceilings = []
        for question, found in zip(questions, names, strict=True):
            keys, answers = set(map(text_key, found)), question.answers or ()
            ceilings.append(f1(answers, [name for name in answers if text_key(name) in keys]))
        figures["answer_among_candidates"] = fmean(ceiling > 0 for ceiling in ceilings)
        figures["f1_of_perfect_choice"] = fmean(ceilings)
    return figures


def faults(questions: Sequence[Question], pruned: Tables) -> list[str]:
    split = Pruned(questions, pruned)

    def fault(index: int) -> str:
        if not split.given[index]:
            return "nothing_linked"
        is_reached = (split.labels(index, split.example(row)).any() for row in split.given[index])
        return "no_right_candidate" if questions[index].answers and not any(is_reached) else ""

    return list(map(fault, range(len(questions))))
