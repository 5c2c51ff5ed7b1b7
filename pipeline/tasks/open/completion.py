"""Completes the answers that lie on a capped path, by reading all of the path and scoring it again."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from pipeline.answers import Explanation
from pipeline.datasets.questions import Question
from pipeline.tasks.base import Learner, Prediction
from pipeline.tasks.open.retriever import Retriever
from pipeline.tasks.open.tables import CAPPED, LINKS, matcher_for
from pipeline.training.inference import answer_one
from retrieval.open.candidates import MAX_PATH_FACTS
from retrieval.open.records import to_table

_WITHOUT_GRAPH = "This answer may be cut short. To complete it, run `pipeline evaluate` where the graph is."


def complete_answers(
    retriever: Callable[[], Retriever] | None,
    learner: Learner,
    questions: Sequence[Question],
    predictions: list[Prediction],
) -> dict[int, Explanation]:
    """In place. Returns the explanations of the predictions that were made anew, by their index."""
    explanations = {}
    for index, (question, prediction) in enumerate(zip(questions, predictions, strict=True)):
        linked = prediction.get("linked", {})
        capped, linked_capped = prediction.pop(CAPPED, None), linked.pop(CAPPED, None)
        if retriever is None:
            for outcome in (each for each, flag in ((prediction, capped), (linked, linked_capped)) if flag):
                outcome.setdefault("notes", []).append(_WITHOUT_GRAPH)
                outcome["is_cut"] = True
            continue
        if capped:
            explanations[index] = _answer_again(retriever(), learner, question, prediction, *capped)
        if linked_capped and linked_capped == capped:
            linked["prediction"] = prediction["prediction"]
        elif linked_capped:
            _answer_again(retriever(), learner, question, linked, *linked_capped)
    return explanations


def _answer_again(
    retriever: Retriever,
    learner: Learner,
    question: Question,
    outcome: Prediction,
    topic: int,
    paths: list[list[int]],
) -> Explanation:
    candidates, left_out = retriever.source.fetch_whole(topic, paths)
    example = matcher_for(retriever.catalogue, 0).on_paths(candidates, retriever.respelt(question), paths)
    link = {"has_topic": True, "was_linked": False, "given": [0], "linked": [], "probabilities": []}
    tables = {
        "catalogue": pa.table({"json": [retriever.catalogue]}),
        "links": pa.Table.from_pylist([link | {"given_notes": [""], "linked_notes": []}], LINKS),
        "examples": to_table([example]),
    }
    asked = Question(question.id, question.text, topics=(outcome["topic"],))
    whole, explanation = answer_one(learner, learner.examples([asked], tables))
    outcome.update({field: whole[field] for field in ("prediction", "probabilities") if field in outcome})
    if left_out:
        outcome.setdefault("notes", []).append(
            f"Only {MAX_PATH_FACTS:,} facts of one path are read, so {left_out:,} more names were left out."
        )
    return explanation
