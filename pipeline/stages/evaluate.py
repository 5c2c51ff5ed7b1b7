"""Predicts a split with a stored model, and scores it where the answers are known."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline import ranks
from pipeline.answers import Answer
from pipeline.cache import Output, digest, file_digest, files_in
from pipeline.datasets.questions import Question, full_digest
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.session import GraphSession
from pipeline.stages.code import model_code
from pipeline.tasks.base import Learner, Task

PREDICTIONS = "predictions.jsonl"
WEIGHTS_DIGEST = "weights.sha256"
_WEIGHTS = "weights.safetensors"
_EXPLAINED = 3


class Evaluation:
    def __init__(self, task: Task, recipe: Recipe, model_folder: Path) -> None:
        self._task, self._recipe, self._model_folder = task, recipe, model_folder

    @cached_property
    def _model_key(self) -> str:
        # Of the files themselves: on a GPU, training twice with one seed gives two models.
        # The weights are large, and `WEIGHTS_DIGEST` stands for them.
        folder = self._model_folder
        files = {name: file_digest(folder / name) for name in files_in(folder) if name != _WEIGHTS}
        return digest([files, self._recipe.model_dump()])

    @cached_property
    def learner(self) -> Learner[Any, Any]:
        from pipeline.training.model_folder import load_learner

        return load_learner(self._task, self._recipe, self._model_folder)

    def evaluate(
        self,
        questions: Sequence[Question],
        pruned: Output,
        graph: GraphSession | None,
        known: Path | None = None,
    ) -> Output:
        """The summary has `metrics`, `intervals`, `slices`, `calibration`, `coverage` and `examples`.

        `graph` is the one that `pruned` was read from, if it is at hand; long answers are completed from it.
        `known` is a JSON list of this model's predictions for these questions, if training has made them.
        """
        inputs = {"model": self._model_key, "pruned": pruned.key, "questions": full_digest(questions)}
        inputs["code"] = digest(model_code(self._task, self._recipe))
        inputs["graph"] = graph.fingerprint if graph else ""
        return ranks.cached_together(
            "evaluate", inputs, lambda out: self._build(out, questions, pruned, graph, known)
        )

    def _build(
        self,
        folder: Path | None,
        questions: Sequence[Question],
        pruned: Output,
        graph: GraphSession | None,
        known: Path | None,
    ) -> dict[str, Any]:
        from pipeline.report.statistics import summarise
        from pipeline.shards import read_tables
        from pipeline.training.inference import explain, score_all

        tables = read_tables(pruned.folder)
        blind = [question.without_answers() for question in questions]
        examples = self.learner.examples(blind, tables)
        if known:
            predictions = json.loads(known.read_bytes())
        else:
            predictions = self.learner.predict(examples, score_all(self.learner, examples, len(questions)))
        if folder is None:
            return {}
        completed = self._task.complete(graph, self._recipe, self.learner, blind, predictions)
        if completed and graph and not graph.is_current():
            raise PipelineError("The graph was edited during evaluation. Run the command again.")
        records = [self._record(*pair) for pair in zip(questions, predictions, strict=True)]
        with (folder / PREDICTIONS).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        explained = []
        for row in self._rows_to_explain(records):
            why = (completed.get(row) or explain(self.learner, examples, row, predictions[row])).brief()
            explained.append(
                records[row] | {"explanation": asdict(Answer.of(questions[row], predictions[row], why))}
            )
        coverage = {"questions": len(questions)} | self._task.coverage(questions, tables)
        if cut := sum("is_cut" in record or "is_cut" in record.get("linked", ()) for record in records):
            coverage["answers_cut_short"] = cut
        return summarise(records) | {"coverage": coverage, "examples": explained}

    def _record(self, question: Question, prediction: dict[str, Any]) -> dict[str, Any]:
        record = {"id": question.id, "question": question.text} | prediction
        if question.choices:
            record["choices"] = dict(zip(question.labels, question.choices, strict=True))
        if question.answers is not None:
            record["answer"] = question.answers[0] if question.choices else list(question.answers)
            record["scores"] = self._task.score(question, prediction)
            record["slices"] = self._task.slices(question, prediction)
        return record

    def _rows_to_explain(self, records: list[dict[str, Any]]) -> list[int]:
        """The first few that are right and the first few that are wrong, so nothing is cherry-picked."""
        scores = [record.get("scores", {}).get(self._task.main_metric, 0) for record in records]
        right = [row for row, score in enumerate(scores) if score >= 0.5]
        wrong = [row for row, score in enumerate(scores) if score < 0.5]
        return right[:_EXPLAINED] + wrong[:_EXPLAINED]
