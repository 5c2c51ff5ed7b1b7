"""Predicts dev and test with a saved model, and scores them where the answers are known."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.datasets.questions import Question, full_digest, without_answers
from pipeline.errors import PipelineError
from pipeline.report.statistics import rows_to_explain, summarise
from pipeline.runtime import distributed
from pipeline.stages.job import Job
from pipeline.stages.train import DEV_PREDICTIONS
from pipeline.storage.shards import read_tables
from pipeline.tasks.answers import Answer
from pipeline.tasks.base import Prediction, Task
from pipeline.training.saved_model import SavedModel

PREDICTIONS = "predictions.jsonl"


def evaluate(job: Job, model: SavedModel | None = None) -> Job:
    """Score `model`, or else the one that the job has trained.

    Each split's summary has `metrics`, `intervals`, `slices`, `calibration`, `coverage` and `examples`.
    """
    if model is None:
        assert job.trained
        folder = job.trained.folder / "model"
        model = SavedModel(job.task, folder, json.loads((folder / "shape.json").read_bytes()))
    # Long answers are completed from the graph, if it is still the one that the shards were read from.
    has_graph = bool(job.session and distributed.all_gather(job.session.is_current())[0])
    code = job.task.model.code().merged(job.task.code("coverage"))
    evaluated = {}
    for split, questions in job.questions.held_out.items():
        inputs = [model.key, job.pruned[split].key, full_digest(questions), code, has_graph]
        build = partial(_evaluate_split, job if has_graph else replace(job, session=None), model, split)
        evaluated[split] = distributed.cached_together("evaluate", inputs, build)
    job = replace(job, evaluated=evaluated).after("evaluate", evaluated.values())
    if cut := sum(each.summary["coverage"].get("answers_cut_short", 0) for each in evaluated.values()):
        advice = "To complete them, run `pipeline evaluate` with the graph."
        return job.warned(f"{cut:,} answers may be cut short. {advice}")
    return job


def _evaluate_split(job: Job, model: SavedModel, split: str, folder: Path | None) -> dict[str, Any]:
    from pipeline.training.inference import score_all

    task, learner, questions = job.task, model.learner, job.questions.splits[split]
    tables, blind = read_tables(job.pruned[split].folder), without_answers(questions)
    examples = learner.examples(blind, tables)
    if job.trained and split == "dev":
        predictions = json.loads((job.trained.folder / DEV_PREDICTIONS).read_bytes())
    else:
        predictions = learner.predict(examples, score_all(learner, examples, len(questions)))
    if folder is None:
        return {}
    with learner.inference():
        completed = learner.complete(job.session, blind, predictions)
        if completed and job.session and not job.session.is_current():
            raise PipelineError("The graph was edited during evaluation. Run the command again.")
        records = [_record(task, *pair) for pair in zip(questions, predictions, strict=True)]
        explained = []
        for row in rows_to_explain(records, task.main_metric):
            why = (completed.get(row) or learner.explain(examples, row, predictions[row])).brief()
            explained.append(
                records[row] | {"explanation": asdict(Answer.of(questions[row], predictions[row], why))}
            )
    with (folder / PREDICTIONS).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    coverage = {"questions": len(questions)} | task.module("coverage").coverage(questions, tables)
    if cut := sum("is_cut" in record or "is_cut" in record.get("linked", ()) for record in records):
        coverage["answers_cut_short"] = cut
    return summarise(records) | {"coverage": coverage, "examples": explained}


def _record(task: Task, question: Question, prediction: Prediction) -> dict[str, Any]:
    record = {"id": question.id, "question": question.text} | prediction
    if question.choices:
        record["choices"] = dict(zip(question.labels, question.choices, strict=True))
    if question.answers is not None:
        record["answer"] = question.answers[0] if question.choices else list(question.answers)
        record["scores"] = task.score(question, prediction)
        record["slices"] = task.slices(question, prediction)
    return record
