"""Takes a question set through the five stages and writes its run folder."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cypher.managed import ManagedGraph
from pipeline.cache import Output, digest
from pipeline.datasets import DATASETS, load_dataset
from pipeline.datasets.questions import QuestionSet, full_digest
from pipeline.errors import PipelineError, suggest
from pipeline.graphs import find_graph
from pipeline.recipes import DEFAULT_RECIPE, PACKAGED, resolve_recipe
from pipeline.recipes.schema import Recipe
from pipeline.run_folder import RUN_FORMAT, check_free, write_run
from pipeline.session import GraphSession
from pipeline.stages import STAGES
from pipeline.stages.evaluate import Evaluation
from pipeline.stages.ingest import ensure_graph
from pipeline.stages.prepare import Preparation
from pipeline.stages.train import train
from pipeline.tasks import task_for
from pipeline.tasks.base import Task

log = logging.getLogger(__name__)


def run_stages(
    dataset: str | Path,
    *,
    graph: str | None = None,
    uri: str | None = None,
    recipe: str | Path = DEFAULT_RECIPE,
    settings: Mapping[str, Any] | None = None,
    limit: int | None = None,
    until: str = "evaluate",
    out: str | Path | None = None,
) -> Path:
    """Do what `pipeline run` does, and return the run folder. `settings` is `--set`."""
    if until not in STAGES:
        raise PipelineError(f"There is no stage named {until!r}. {suggest(until, STAGES)}")
    questions, task, resolved = plan(dataset, recipe, settings, limit)
    started = time.perf_counter()
    session, ingested = session_for(questions, graph, uri)
    with session:
        report = _new_report(questions, task, resolved, session, Path(recipe).stem)
        source = dataset if dataset in DATASETS else str(Path(dataset).resolve())
        report |= {"dataset_source": source, "limit": limit}
        report["seconds"]["ingest"] = time.perf_counter() - started
        report["reused"] += [] if ingested else ["ingest"]
        folder = Path(out or Path("runs") / f"{questions.name}-{resolved.model}-{report['id'][:8]}")
        earlier = check_free(folder, report["id"])
        if earlier and not ingested:
            report["seconds"]["ingest"] = earlier["seconds"]["ingest"]
        model, evaluated = _run_from_retrieval(report, questions, task, resolved, session, until)
    # Stopping early never takes away what the same run has already finished.
    if not earlier or len(earlier["seconds"]) <= len(report["seconds"]):
        write_run(folder, report, resolved, model, evaluated)
    return folder


def plan(
    dataset: str | Path, recipe: str | Path, settings: Mapping[str, Any] | None, limit: int | None
) -> tuple[QuestionSet, Task, Recipe]:
    questions = load_dataset(dataset).limited(limit)
    training = [question.without_answers() for question in questions.splits["train"]]
    task = task_for(training[0]).fitted(training)
    # A user's folder that happens to be called `sample` does not get the sample's settings.
    is_namesake = dataset not in DATASETS and questions.name in DATASETS and recipe in PACKAGED
    name = "" if is_namesake else questions.name
    return questions, task, resolve_recipe(recipe, settings or {}, dataset=name, models=task.models)


def session_for(questions: QuestionSet, name: str | None, uri: str | None) -> tuple[GraphSession, bool]:
    """The graph for these questions, and whether it had to be ingested."""
    name = name or questions.default_graph or ""
    if not name and uri is None:
        raise PipelineError("Say which graph these questions are about, with --graph or --uri.")
    graph = find_graph(name, uri)
    ingested = ensure_graph(graph, name)
    return GraphSession(graph), ingested


def _new_report(
    questions: QuestionSet, task: Task, recipe: Recipe, session: GraphSession, recipe_name: str
) -> dict[str, Any]:
    repeated = questions.repeated_from_train()
    for split, count in repeated.items():
        if count:
            log.warning("%s of the %s questions are in train too.", count, split)
    content = {split: full_digest(members) for split, members in questions.splits.items()}
    settings = [task.settings(stage, recipe) for stage in ("retrieve", "prune", "train")]
    return {
        "format": RUN_FORMAT,
        "id": digest([content, settings, session.fingerprint]),
        "dataset": questions.name,
        "task": task.name,
        "model": recipe.model,
        "recipe": recipe_name,
        "main_metric": task.main_metric,
        "graph": describe_graph(session),
        "questions": {split: len(members) for split, members in questions.splits.items()},
        "repeated_from_train": repeated,
        "metrics": {},
        "seconds": {},
        "reused": [],
    }


def describe_graph(session: GraphSession) -> dict[str, Any]:
    identity = {"name": session.graph.name, "managed": isinstance(session.graph, ManagedGraph)}
    return identity | {"fingerprint": session.fingerprint} | asdict(session.info)


def _run_from_retrieval(
    report: dict[str, Any],
    questions: QuestionSet,
    task: Task,
    recipe: Recipe,
    session: GraphSession,
    until: str,
) -> tuple[Path | None, dict[str, Output]]:
    """Fills `report` in, and returns the model's folder and each split's evaluation, as far as they got."""
    if until == "ingest":
        return None, {}
    splits = questions.splits
    preparation = Preparation(task, recipe)
    retrieved = {split: preparation.retrieve(session, members) for split, members in splits.items()}
    record_stage(report, "retrieve", retrieved.values())
    # An open connection would keep the server from stopping during a long training.
    session.close()
    if until == "retrieve":
        return None, {}

    pruned = {split: preparation.prune(retrieved[split], members) for split, members in splits.items()}
    record_stage(report, "prune", pruned.values())
    report["shards"] = {split: output.key for split, output in pruned.items()}
    del preparation
    if until == "prune":
        return None, {}

    trained = train(task, recipe, splits, pruned)
    record_stage(report, "train", [trained])
    report |= trained.summary
    if until == "train":
        return trained.folder / "model", {}

    evaluation = Evaluation(task, recipe, trained.folder / "model")
    evaluated = {
        split: evaluation.evaluate(splits[split], pruned[split]) for split in splits if split != "train"
    }
    record_stage(report, "evaluate", evaluated.values())
    report |= by_section(evaluated)
    return trained.folder / "model", evaluated


def by_section(evaluated: Mapping[str, Output]) -> dict[str, dict[str, Any]]:
    """From each split's sections to each section's splits, as in `metrics.dev`."""
    sections = next(iter(evaluated.values())).summary
    return {name: {split: output.summary[name] for split, output in evaluated.items()} for name in sections}


def record_stage(report: dict[str, Any], stage: str, outputs: Iterable[Output]) -> None:
    outputs = list(outputs)
    report["seconds"][stage] = sum(output.seconds for output in outputs)
    if all(output.reused for output in outputs):
        report["reused"].append(stage)
        log.info("%s: cached", stage)
    else:
        log.info("%s: done in %.1f s", stage, sum(output.seconds for output in outputs if not output.reused))
