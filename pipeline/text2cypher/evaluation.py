"""Answers a split's questions, and sums up how that went."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from pipeline.datasets.questions import Question
from pipeline.report.statistics import rows_to_explain, summarise
from pipeline.runtime.progress import tracked
from pipeline.text2cypher.answerer import Answerer
from pipeline.text2cypher.scoring import score, with_answers

MAIN_METRIC = "f1"
CONFIDENT = 0.9
Record = dict[str, Any]


def predict(answerer: Answerer, questions: Sequence[Question]) -> list[Record]:
    """A row of the predictions file for each."""
    view, records = answerer.view, []
    for question in tracked(with_answers(view, view.with_known_topics(questions)), "evaluate"):
        reply = answerer.ask(question.text, topics=question.topics)
        fields = {"prediction" if name == "answer" else name: value for name, value in asdict(reply).items()}
        records.append({"id": question.id} | fields)
        if question.answers is not None:
            scores = score(question.answers, reply.answer, reply.keys, bool(reply.declined))
            slices = [
                *question.tags,
                "declined" if reply.declined else "answered",
                *["confident"] * (reply.confidence >= CONFIDENT),
            ]
            records[-1] |= {"answer": list(question.answers), "scores": scores, "slices": slices}
    return records


def summary(records: Sequence[Record]) -> dict[str, Any]:
    """The sections of a report for one split."""
    examples = []
    for record in (records[row] for row in rows_to_explain(records, MAIN_METRIC)):
        steps = [record[name] for name in ("reading", "cypher") if record[name]]
        given = record["declined"] or f"Answer: {'; '.join(record['prediction'][:10]) or 'nothing matches'}"
        why = {
            "answer": [],
            "probabilities": {},
            "reasoning": steps,
            "facts": [given],
            "notes": record["notes"],
        }
        brief = {name: record[name] for name in ("id", "question", "scores") if name in record}
        examples.append(brief | {"answer": record.get("answer", [])[:10], "explanation": why})
    coverage = {"questions": len(records), "declined": fmean(bool(record["declined"]) for record in records)}
    return summarise(records) | {"coverage": coverage, "examples": examples}
