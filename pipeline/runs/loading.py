"""A finished run, opened to answer questions and to be scored again."""

import json
import threading
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cypher.connection import Closeable
from pipeline.datasets import source_of
from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.graphs.builtin import available_graph
from pipeline.graphs.session import GraphSession
from pipeline.registry.custom import built_in_model, find_model
from pipeline.runs import migrations
from pipeline.runs.folder import check_free, read_recipe, read_report, read_splits, write_run
from pipeline.runs.held_out import questions_to_score
from pipeline.runs.pretrained import with_own_copies
from pipeline.runs.report import OF_TRAINING, Report, identify
from pipeline.runtime.devices import using_device
from pipeline.stages.checks import check
from pipeline.stages.evaluate import evaluate
from pipeline.stages.job import Job
from pipeline.stages.prepare import prune, retrieve, warm_up
from pipeline.storage.shards import collect_tables
from pipeline.tasks import TASKS
from pipeline.tasks.answers import Answer
from pipeline.tasks.base import BasePruner
from pipeline.tasks.properties import with_properties
from pipeline.training.saved_model import SavedModel, reading
from retrieval.names.completion import complete

_GRAPH_CHANGED = "The graph is not the one that this model was trained on: it has changed since."
_CLASS_CHANGED = "The model's class differs from the one that these weights were trained with."


class Run(Closeable):
    """A trained model with its graph. Thread-safe: calls are serialised.

    The graph is the one that it was trained on, unless another is named. If the model is a user's own
    class, `model` must give that again: code that a run names is never imported.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        graph: str | None = None,
        uri: str | None = None,
        model: str | type | None = None,
        device: str | None = None,
    ) -> None:
        self.folder = Path(folder)
        self._report, self.recipe = read_report(self.folder), read_recipe(self.folder)
        if not (self.folder / "model").is_dir():
            raise PipelineError(
                f"{self.folder} has no model. Finish the run, or use the run that trained it."
            )
        task, trained_on = self._report.task, self._report.graph
        self._spec = built_in_model(task, self.recipe.model) if model is None else find_model(task, model)
        self._graph_name, self._uri = graph or (trained_on.name if trained_on.managed else ""), uri
        self._lock, self._device = threading.Lock(), device
        # A device that cannot be used is refused now, and not at the first question.
        with using_device(device):
            pass
        self._session: GraphSession | None = None

    @cached_property
    def report(self) -> dict[str, Any]:
        """The content of `report.json`."""
        return self._report.model_dump(mode="json", exclude_unset=True)

    @property
    def has_choices(self) -> bool:
        return self._report.task == "choice"

    def ask(self, question: str, choices: Sequence[str] = (), *, topics: Sequence[str] = ()) -> Answer:
        """`topics` names an open question's topic entities; without it they are found in the text."""
        if isinstance(choices, str) or isinstance(topics, str):
            raise PipelineError("Give choices and topics as lists of texts.")
        asked = Question.checked("asked", question, choices, topics=topics)
        self._check_kind(asked)
        with self._lock, using_device(self._device):
            session = self._current_session()
            if "_model" not in vars(self):
                # Java starts while torch is imported.
                session.graph.start_soon()
            learner = self._model.learner
            retrieved = collect_tables(learner.task.retrieve(session, [asked]))
            examples = learner.examples([asked], collect_tables(self._pruner([asked], retrieved)))
            with learner.inference():
                prediction, why = learner.answer(examples)
                why = learner.complete(session, [asked], [prediction]).get(0, why)
            answer = Answer.of(asked, prediction, with_properties(session, why))
            return replace(answer, notes=[*answer.notes, *self._known_faults, *self._changes(session)])

    def complete(self, text: str) -> list[str]:
        """The graph's names that `text` may be the start of."""
        with self._lock:
            return complete(self._current_session().names.table["name"], text)

    def warm_up(self) -> None:
        """Before many questions: take the training entities' embeddings from the cache, if it has them."""
        with self._lock, using_device(self._device):
            warm_up(self._model.task, self._pruner, self._report.shards["train"])

    def evaluate(self, dataset: str | Path | None = None, *, out: str | Path | None = None) -> Path:
        """Predict a question file, or a set's dev and test, and return the folder of the results.

        Without `dataset`, these are the run's own dev and test questions, as they were when it was trained.
        """
        trained_on = read_splits(self.folder, self._report, self.recipe)
        questions = questions_to_score(dataset, trained_on, self._report)
        for split in questions.splits.values():
            self._check_kind(split[0])
        with self._lock, using_device(self._device):
            session = self._current_session()
            job = prune(
                retrieve(Job(self._model.task, questions, session.summary(), session)), lambda: self._pruner
            )
            job = evaluate(check(job, trained_on).warned(*self._changes(session)), self._model)
        origin = self._report.model_dump(include=OF_TRAINING)
        origin |= {} if dataset is None else {"dataset_source": source_of(dataset), "limit": None}
        identity = identify(job, migrations.experiment_of(self._report, self.recipe))
        folder = Path(out or self.folder / "evaluations" / f"{questions.name}-{identity.id[:8]}")
        check_free(folder, identity)
        write_run(folder, Report.of(job, identity, **origin), self.recipe, job)
        return folder

    def close(self) -> None:
        if self._session:
            self._session.close()

    @cached_property
    def _model(self) -> SavedModel:
        folder, task_class = self.folder / "model", TASKS[self._report.task]
        recipe = with_own_copies(self.folder, self._report, self.recipe)
        with reading(folder):
            config = {path.stem: json.loads(path.read_bytes()) for path in folder.glob("*.json")}
            optional = migrations.upgrade_model(self._report, config)
            config |= {"recipe": recipe, "model": self._spec}
            task = task_class(
                **{each.name: config[each.name] for each in fields(task_class) if each.name in config}
            )
            return SavedModel(task, folder, config["shape"], optional)

    @cached_property
    def _pruner(self) -> BasePruner:
        return self._model.task.pruner()

    @cached_property
    def _known_faults(self) -> list[str]:
        return migrations.known_faults(self._report, self.recipe, self._model.learner.encoder)

    def _current_session(self) -> GraphSession:
        if self._session is None:
            # The address is never taken from the run: someone else's run could collect the password with it.
            if self._uri is None and not self._graph_name:
                raise PipelineError("This run's graph was on an external server. Give --uri or --graph.")
            self._session = GraphSession(available_graph(self._graph_name, self._uri))
        self._session = self._session.refreshed()
        return self._session

    def _changes(self, session: GraphSession) -> list[str]:
        """What is not as it was in training."""
        graph_differs = session.fingerprint != self._report.graph.fingerprint
        class_differs = self._spec.digest != self._report.model_digest
        return [_GRAPH_CHANGED] * graph_differs + [_CLASS_CHANGED] * class_differs

    def _check_kind(self, question: Question) -> None:
        if self.has_choices and not question.choices:
            raise PipelineError("This model picks among choices. Give at least two.")
        if self.has_choices and question.topics:
            raise PipelineError("This model finds its own topics in the question and its choices.")
        if question.choices and not self.has_choices:
            raise PipelineError("This model answers open questions, and takes no choices.")
