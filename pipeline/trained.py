"""A finished run, opened to answer questions and to be scored again."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pipeline.answers import Answer
from pipeline.cache import digest
from pipeline.datasets import DATASETS, load_dataset
from pipeline.datasets.folder import split_files
from pipeline.datasets.parsing import read_questions
from pipeline.datasets.questions import Question, full_digest
from pipeline.devices import using_device
from pipeline.errors import PipelineError
from pipeline.orchestrator import by_section, describe_graph, record_stage, record_warnings, source_of
from pipeline.pretrained import with_own_copies
from pipeline.run_folder import RUN_FORMAT, check_free, experiment_of, read_recipe, read_report, write_run
from pipeline.session import GraphSession
from pipeline.splits import Splits, read_splits
from pipeline.stages.code import run_code
from pipeline.stages.evaluate import Evaluation
from pipeline.stages.ingest import available_graph
from pipeline.stages.prepare import Preparation
from pipeline.tasks import TASKS

_GRAPH_CHANGED = "The graph is not the one that this model was trained on: it has changed since."
_OF_THE_RUN_ALONE = ("prepared_from", "pretrained")
log = logging.getLogger(__name__)


class Run:
    """Threads may share one; they are answered in turn."""

    def __init__(
        self,
        folder: str | Path,
        *,
        graph: str | None = None,
        uri: str | None = None,
        device: str | None = None,
    ) -> None:
        self.folder = Path(folder)
        self.report = read_report(self.folder)
        self.recipe = read_recipe(self.folder)
        if not (self.folder / "model").is_dir():
            raise PipelineError(
                f"{self.folder} has no model. Finish the run, or use the run that trained it."
            )
        self._task = TASKS[self.report["task"]].restored(self.folder / "model")
        self._evaluation = Evaluation(self._task, self.recipe, self.folder / "model")
        trained_on = self.report["graph"]
        self._graph_name, self._uri = graph or (trained_on["name"] if trained_on["managed"] else ""), uri
        self._lock, self._device = threading.Lock(), device
        # A device that cannot be used is refused now, and not at the first question.
        with using_device(device):
            pass
        self._session: GraphSession | None = None

    @property
    def has_choices(self) -> bool:
        return self.report["task"] == "choice"

    def ask(self, question: str, choices: Sequence[str] = (), *, topics: Sequence[str] = ()) -> Answer:
        """`topics` names an open question's topic entities; without it they are found in the text."""
        from pipeline.training.inference import answer_one

        if isinstance(choices, str) or isinstance(topics, str):
            raise PipelineError("Give choices and topics as lists of texts.")
        asked = Question.checked("asked", question, choices, topics=topics)
        self._check_kind(asked)
        with self._lock, using_device(self._device):
            session = self._current_session()
            learner = self._evaluation.learner
            examples = learner.examples([asked], self._preparation.in_memory(session, [asked]))
            prediction, why = answer_one(learner, examples)
            why = self._task.complete(session, self.recipe, learner, [asked], [prediction]).get(0, why)
        answer = Answer.of(asked, prediction, why)
        notes = [*answer.notes, *learner.notes(), *([_GRAPH_CHANGED] if self._differs(session) else [])]
        return replace(answer, notes=notes)

    def warm_up(self) -> None:
        """Before many questions: take the training entities' embeddings from the cache, if it has them."""
        with self._lock, using_device(self._device):
            self._preparation.warm_up(self.report["shards"]["train"])

    def evaluate(self, dataset: str | Path | None = None, *, out: str | Path | None = None) -> Path:
        """Predict a question file, or a set's dev and test, and return the folder of the results.

        Without `dataset`, these are the run's own dev and test questions, as they were when it was trained.
        """
        remembered = read_splits(self.folder, self.report, self.recipe)
        name, splits = self._questions(dataset, remembered)
        for questions in splits.values():
            self._check_kind(questions[0])
        report = {key: value for key, value in self.report.items() if key not in _OF_THE_RUN_ALONE}
        with self._lock, using_device(self._device):
            session = self._current_session()
            retrieved = {split: self._preparation.retrieve(session, each) for split, each in splits.items()}
            pruned = {
                split: self._preparation.prune(retrieved[split], each) for split, each in splits.items()
            }
            record_warnings(report, splits, pruned, remembered)
            if self._differs(session):
                log.warning(_GRAPH_CHANGED)
                report["warnings"].append(_GRAPH_CHANGED)
            evaluated = {
                split: self._evaluation.evaluate(each, pruned[split], session)
                for split, each in splits.items()
            }
        experiment = experiment_of(self.report, self.recipe)
        content = {split: full_digest(questions) for split, questions in splits.items()}
        report |= by_section(evaluated) | {
            "format": RUN_FORMAT,
            "id": digest({split: output.key for split, output in evaluated.items()}),
            "inputs": digest(
                [experiment, self.recipe.model_dump(), content, session.fingerprint, "evaluate"]
            ),
            "experiment": experiment,
            "question_digests": content,
            "code": run_code(self._task, self.recipe),
            "dataset": name,
            "graph": describe_graph(session),
            "shards": {split: output.key for split, output in pruned.items()},
            "questions": {split: len(questions) for split, questions in splits.items()},
            "seconds": {},
            "reused": [],
        }
        if dataset is not None:
            report |= {"dataset_source": source_of(dataset), "limit": None}
        for stage, outputs in {"retrieve": retrieved, "prune": pruned, "evaluate": evaluated}.items():
            record_stage(report, stage, outputs.values())
        folder = Path(out or self.folder / "evaluations" / f"{name}-{report['id'][:8]}")
        check_free(folder, report)
        write_run(folder, report, self.recipe, {}, evaluated)
        return folder

    def close(self) -> None:
        if self._session:
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @cached_property
    def _preparation(self) -> Preparation:
        return Preparation(self._task, with_own_copies(self.folder, self.report, self.recipe))

    def _current_session(self) -> GraphSession:
        if self._session is None:
            # The address is never taken from the run: someone else's run could collect the password with it.
            if self._uri is None and not self._graph_name:
                raise PipelineError("This run's graph was on an external server. Give --uri or --graph.")
            self._session = GraphSession(available_graph(self._graph_name, self._uri))
        self._session = self._session.refreshed()
        return self._session

    def _differs(self, session: GraphSession) -> bool:
        return session.fingerprint != self.report["graph"]["fingerprint"]

    def _check_kind(self, question: Question) -> None:
        if self.has_choices and not question.choices:
            raise PipelineError("This model picks among choices. Give at least two.")
        if self.has_choices and question.topics:
            raise PipelineError("This model finds its own topics in the question and its choices.")
        if question.choices and not self.has_choices:
            raise PipelineError("This model answers open questions, and takes no choices.")

    def _questions(
        self, dataset: str | Path | None, remembered: Splits
    ) -> tuple[str, dict[str, list[Question]]]:
        if dataset is None:
            if not remembered.held_out:
                raise PipelineError(
                    "This run does not hold its questions, and their files are gone. Give --dataset."
                )
            log.info("evaluate: the questions as they were at training. For others, give --dataset.")
            return self.report["dataset"], remembered.held_out
        files = {}
        if dataset not in DATASETS:
            if Path(dataset).is_file():
                return Path(dataset).name.partition(".")[0], {"test": read_questions(Path(dataset))}
            files = split_files(Path(dataset)) if Path(dataset).is_dir() else {}
        # A folder to train on may have its dev cut from train; one without train is read as it is.
        if files and "train" not in files:
            return Path(dataset).resolve().name, {split: read_questions(files[split]) for split in files}
        questions = load_dataset(dataset)
        splits = {split: each for split, each in questions.splits.items() if split != "train"}
        if files and "dev" not in files and source_of(dataset) == self.report["dataset_source"]:
            # A new cut of the run's own training file would fall elsewhere.
            splits["dev"] = remembered.held_out.get("dev", splits["dev"])
        return questions.name, splits
