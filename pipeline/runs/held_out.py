"""The questions that `evaluate` scores."""

import logging
from dataclasses import replace
from pathlib import Path

from pipeline.datasets import DATASETS, load_dataset, source_of
from pipeline.datasets.folder import split_files
from pipeline.datasets.parsing import read_questions
from pipeline.datasets.questions import QuestionSet
from pipeline.datasets.splits import Splits
from pipeline.errors import PipelineError
from pipeline.runs.report import Report

log = logging.getLogger(__name__)


def questions_to_score(dataset: str | Path | None, trained_on: Splits, run: Report | None) -> QuestionSet:
    """A file's questions, or a set's dev and test. Without `dataset`, the run's own."""
    if dataset is None:
        if not run or not trained_on.held_out:
            raise PipelineError(
                "This run does not hold its questions, and their files are gone. Give --dataset."
            )
        log.info("evaluate: the questions as they were at training. For others, give --dataset.")
        return QuestionSet(run.dataset, trained_on.held_out)
    files = {}
    if dataset not in DATASETS:
        if Path(dataset).is_file():
            return QuestionSet(Path(dataset).name.partition(".")[0], {"test": read_questions(Path(dataset))})
        files = split_files(Path(dataset)) if Path(dataset).is_dir() else {}
    # A folder to train on may have its dev cut from train; one without train is read as it is.
    if files and "train" not in files:
        return QuestionSet(
            Path(dataset).resolve().name, {split: read_questions(files[split]) for split in files}
        )
    questions = load_dataset(dataset)
    splits = questions.held_out
    if files and "dev" not in files and run and source_of(dataset) == run.dataset_source:
        # A new cut of the run's own training file would fall elsewhere.
        splits["dev"] = trained_on.held_out.get("dev", splits["dev"])
    return replace(questions, splits=splits, facts=())
