"""Runs and evaluations of `text2cypher`. It asks the graph itself, so it has no stages before training."""

import datetime
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cypher.connection import Closeable, Connection
from cypher.graph import Graph
from cypher.managed import ManagedGraph
from pipeline.datasets import source_of
from pipeline.datasets.questions import Question, QuestionSet, full_digest
from pipeline.datasets.splits import Splits
from pipeline.errors import PipelineError
from pipeline.graphs import state_of
from pipeline.graphs.builtin import available_graph
from pipeline.recipes import resolve
from pipeline.recipes.schema import Recipe
from pipeline.registry import PARSER
from pipeline.runs.folder import check_free, read_recipe, read_report, read_splits, write_folder
from pipeline.runs.held_out import questions_to_score
from pipeline.runs.report import OF_TRAINING, RUN_FORMAT, GraphSummary, Identity, Report, by_section
from pipeline.stages.evaluate import PREDICTIONS
from pipeline.storage import cache
from pipeline.storage.provenance import code_of
from pipeline.text2cypher import PRETRAINED
from pipeline.text2cypher.glossary import Glossary, read_glossary
from pipeline.text2cypher.reply import Reply
from retrieval.names.completion import complete

if TYPE_CHECKING:
    from pipeline.text2cypher.answerer import Answerer

_GLOSSARY = "glossary.json"
log = logging.getLogger(__name__)


class Text2Cypher(Closeable):
    """The parser with a graph: the shipped one, or that of a run. Thread-safe: calls are serialised."""

    has_choices = False

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        graph: str | None = None,
        uri: str | None = None,
        glossary: str | Path | None = None,
    ) -> None:
        self.folder = Path(folder) if folder else None
        self._report, self._model, self._given_glossary = None, PRETRAINED, glossary
        self.recipe = resolve("quick", {"model": PARSER}, dataset="", task="open").recipe
        if self.folder:
            self._report, self.recipe, self._model = (
                read_report(self.folder),
                read_recipe(self.folder),
                self.folder / "model",
            )
            if not self._model.is_dir():
                raise PipelineError(
                    f"{self.folder} has no model. Finish the run, or use the run that trained it."
                )
            # The address is never taken from the run: someone else's run could collect the password with it.
            graph = graph or (self._report.graph.name if self._report.graph.managed else None)
        if not graph and uri is None:
            raise PipelineError("Say which graph to ask, with --graph or --uri.")
        self.graph = available_graph(graph or "", uri)
        if isinstance(self.graph, ManagedGraph):
            self.graph.info()
        self._glossary = _read_glossary(glossary or (self.folder and self._model / _GLOSSARY))

    @cached_property
    def answerer(self) -> "Answerer":
        return _answerer(self.graph, self._glossary, self._model)

    @property
    def report(self) -> dict[str, Any]:
        """The content of the run's `report.json`. The shipped parser has only a few of its fields."""
        if self._report:
            return self._report.model_dump(mode="json", exclude_unset=True)
        return {"dataset": "", "model": PARSER, "metrics": {}, "graph": {"name": self.graph.name}}

    def ask(self, question: str, choices: Sequence[str] = (), *, topics: Sequence[str] = ()) -> Reply:
        """`topics` names entities that the question is about, where its own words are ambiguous."""
        if choices:
            raise PipelineError("This model answers open questions, and takes no choices.")
        return self.answerer.ask(question, topics=topics)

    def complete(self, text: str) -> list[str]:
        """The graph's names that `text` may be the start of."""
        return complete(self.answerer.view.names, text)

    def warm_up(self) -> None:
        """Load the model and read the graph now, and not at the first question."""
        _ = self.answerer

    def evaluate(self, dataset: str | Path | None = None, *, out: str | Path | None = None) -> Path:
        """Predict a question file, or a set's dev and test, and return the folder of the results."""
        trained_on = Splits(frozenset(), {})
        if self.folder and self._report:
            trained_on = read_splits(self.folder, self._report, self.recipe)
        elif dataset is None:
            raise PipelineError("Say which questions to score, with --dataset.")
        questions = questions_to_score(dataset, trained_on, self._report)
        glossary = (
            self._glossary if self.folder or self._given_glossary else _read_glossary(questions.glossary)
        )
        work = _Work(self.graph, glossary, questions, self.recipe)
        origin = self._report.model_dump(include=OF_TRAINING) if self._report else {"recipe": "pretrained"}
        origin |= {} if dataset is None else {"dataset_source": source_of(dataset), "limit": None}
        identity = work.identity(cache.model_identity(str(self._model)))
        parent = self.folder / "evaluations" if self.folder else Path("runs")
        folder = Path(
            out or parent / f"{questions.name}-{'' if self.folder else 'pretrained-'}{identity.id[:8]}"
        )
        check_free(folder, identity)
        work.write(folder, identity, self._model, trained_on, origin)
        return folder

    def close(self) -> None:
        if "answerer" in vars(self):
            self.answerer.close()


def train_parser(
    graph: Graph, glossary: str | Path | None, questions: QuestionSet, recipe: Recipe
) -> cache.Output:
    """The output has `model/`, and its summary has `epochs` and the best `dev` score."""
    work = _Work(graph, _read_glossary(glossary or questions.glossary), questions, recipe)

    def build(folder: Path) -> dict[str, Any]:
        from pipeline.text2cypher.fine_tuning import fine_tune

        log.info("train: %s on the CPU", PARSER)
        with _answerer(graph, work.glossary, PRETRAINED) as answerer:
            summary = fine_tune(answerer, questions.splits["train"], questions.splits["dev"], recipe)
            answerer.parser.save(folder / "model")
        (folder / "model" / _GLOSSARY).write_text(json.dumps(work.glossary, indent=2))
        return summary

    inputs = [
        work.given,
        [full_digest(questions.splits[split]) for split in ("train", "dev")],
        recipe.model_dump(include={"seed", "train"}),
    ]
    return cache.cached("parser", [inputs, cache.model_identity(str(PRETRAINED))], build)


def run_parser(
    graph: Graph,
    glossary: str | Path | None,
    questions: QuestionSet,
    recipe: Recipe,
    out: str | Path | None,
    origin: dict[str, Any],
) -> Path:
    work = _Work(graph, _read_glossary(glossary or questions.glossary), questions, recipe)
    identity = work.identity(
        [
            full_digest(questions.splits["train"]),
            recipe.model_dump(include={"train"}),
            cache.model_identity(str(PRETRAINED)),
        ]
    )
    check_free(folder := Path(out or Path("runs", f"{questions.name}-{PARSER}-{identity.id[:8]}")), identity)
    trained = train_parser(graph, glossary, questions, recipe)
    origin = origin | {"device": "CPU", "epochs": trained.summary["epochs"]}
    work.write(folder, identity, trained.folder / "model", Splits.of(questions), origin, trained)
    return folder


class _Work:
    """Questions about one state of a graph."""

    def __init__(self, graph: Graph, glossary: Glossary, questions: QuestionSet, recipe: Recipe) -> None:
        if any(split[0].choices for split in questions.splits.values()):
            raise PipelineError(f"{PARSER} answers open questions, and these have choices.")
        self._graph, self.glossary, self._questions, self._recipe = graph, glossary, questions, recipe
        with Connection(graph.address) as connection:
            self._state = state_of(graph, connection)
        self.given = [graph.name, self._state, glossary]

    def identity(self, model: Any) -> Identity:
        content = {split: full_digest(questions) for split, questions in self._questions.held_out.items()}
        code, given = code_of([__name__]), [self.given, content, model]
        inputs = cache.digest([given, self._recipe.seed])
        return Identity(
            id=cache.digest([inputs, code]),
            inputs=inputs,
            experiment=cache.digest([given, code.source]),
            code=code._asdict(),
            question_digests=content,
        )

    def write(
        self,
        folder: Path,
        identity: Identity,
        model: Path,
        trained_on: Splits,
        origin: dict[str, Any],
        trained: cache.Output | None = None,
    ) -> None:
        """Predict dev and test, and write the folder. With `trained`, it is a run's and has the model."""
        held_out, graph = self._questions.held_out, self._graph
        outputs = self._predict(model)
        stages = ({"train": [trained]} if trained else {}) | {"evaluate": list(outputs.values())}
        fields: dict[str, Any] = dict(identity) | origin | by_section(outputs)
        described = asdict(graph.info()) if graph.exists() else {}
        report = Report(
            format=RUN_FORMAT,
            dataset=self._questions.name,
            task="open",
            model=PARSER,
            main_metric="f1",
            graph=GraphSummary(
                name=graph.name, managed=isinstance(graph, ManagedGraph), fingerprint=self._state, **described
            ),
            seconds={stage: sum(each.seconds for each in own) for stage, own in stages.items()},
            reused=[stage for stage, own in stages.items() if all(each.reused for each in own)],
            warnings=trained_on.warnings(held_out),
            questions={split: len(questions) for split, questions in self._questions.splits.items()},
            shards={},
            repeated_from_train=trained_on.count_trained_on(held_out),
            **fields,
        )
        predictions = {split: output.folder / PREDICTIONS for split, output in outputs.items()}
        write_folder(
            folder,
            report,
            self._recipe,
            predictions,
            {"model": model} if trained else {},
            trained_on if trained else None,
        )

    def _predict(self, model: Path) -> dict[str, cache.Output]:
        opened: list[Answerer] = []

        def build(questions: list[Question], folder: Path) -> dict[str, Any]:
            from pipeline.text2cypher.evaluation import predict, summary

            opened[:] = opened or [_answerer(self._graph, self.glossary, model)]
            records = predict(opened[0], questions)
            (folder / PREDICTIONS).write_text(
                "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records), encoding="utf-8"
            )
            return summary(records)

        # "Last year" and "now" change with the day.
        inputs = [self.given, cache.model_identity(str(model)), datetime.date.today().isoformat()]
        try:
            return {
                split: cache.cached("replies", [inputs, full_digest(questions)], partial(build, questions))
                for split, questions in self._questions.held_out.items()
            }
        finally:
            for answerer in opened:
                answerer.close()


def _answerer(graph: Graph, glossary: Glossary, model: Path) -> "Answerer":
    # Java starts while torch is imported.
    graph.start_soon()
    from pipeline.text2cypher.answerer import Answerer

    return Answerer(graph, glossary, model)


def _read_glossary(path: str | Path | None) -> Glossary:
    return read_glossary(Path(path)) if path else {}
