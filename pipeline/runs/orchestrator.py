"""Takes a question set through the five stages and writes its run folder."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from cypher.graph import Graph
from pipeline.datasets import DATASETS, source_of
from pipeline.datasets.splits import Splits
from pipeline.errors import PipelineError, suggest
from pipeline.graphs.builtin import available_graph
from pipeline.recipes import default_recipe
from pipeline.registry import PARSER
from pipeline.runs.folder import check_free, from_prepared, write_run
from pipeline.runs.parsing import run_parser, train_parser
from pipeline.runs.plan import plan
from pipeline.runs.pretrained import local_models
from pipeline.runs.report import Report, identify
from pipeline.runtime import distributed
from pipeline.runtime.devices import using_device
from pipeline.stages import STAGES
from pipeline.stages.checks import check
from pipeline.stages.evaluate import evaluate
from pipeline.stages.ingest import graph_name, ingest
from pipeline.stages.job import Job
from pipeline.stages.prepare import portable_key, prune, retrieve
from pipeline.stages.train import train

log = logging.getLogger(__name__)


def run(
    dataset: str | Path,
    *,
    graph: str | None = None,
    uri: str | None = None,
    model: str | type | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    glossary: str | Path | None = None,
    limit: int | None = None,
    until: str = "evaluate",
    prepared: str | Path | None = None,
    out: str | Path | None = None,
    device: str | None = None,
) -> Path:
    """Do what `pipeline run` does, and return the run folder. `settings` is `--set`.

    `model` is a built-in model's name, your own `nn.Module` class, or its "module:Class".
    """
    if until not in STAGES:
        raise PipelineError(f"There is no stage named {until!r}. {suggest(until, STAGES)}")
    stages = STAGES[: STAGES.index(until) + 1]
    if prepared and "train" not in stages:
        raise PipelineError("A prepared run is pruned already, so --until can only be train or evaluate.")
    settings = dict(settings or {}) | ({} if model is None else {"model": model})
    is_open_choice = (
        not (recipe or settings.keys() - {"seed"} or prepared or dataset in DATASETS) and until == STAGES[-1]
    )
    with using_device(device):
        recipe = recipe or default_recipe(dataset, device)
        job = plan(dataset, recipe, settings, limit, facts)
        origin: dict[str, Any] = {
            "recipe": Path(recipe).stem,
            "dataset_source": source_of(dataset),
            "limit": limit,
        }
        if is_open_choice and job.task.name == "open" and distributed.world_size() == 1:
            rival = plan(dataset, recipe, settings | {"model": PARSER}, limit)
            job = rival if _parser_wins(rival, job, graph, uri, glossary) else job
        elif glossary and job.task.recipe.model != PARSER:
            raise PipelineError(f"Only {PARSER} reads a glossary.")
        if job.task.recipe.model == PARSER:
            if prepared or until != STAGES[-1] or distributed.world_size() > 1:
                raise PipelineError(
                    f"{PARSER} trains in one process, on the graph itself: it takes no --until or --prepared."
                )
            return run_parser(_graph(job, graph, uri), glossary, job.questions, job.task.recipe, out, origin)
        if job.task.name == "open" and _has_only_cypher(job):
            raise PipelineError(
                f"Only {PARSER} learns from Cypher. For {job.task.recipe.model}, give the answers."
            )
        distributed.check_shared_home()
        job = from_prepared(job, Path(prepared), graph) if prepared else ingest(job, graph, uri)
        identity, splits, pretrained = identify(job), Splits.of(job.questions), local_models(job)
        if len(set(distributed.all_gather(identity.id))) > 1:
            raise PipelineError("The ranks differ in their questions, settings, graph, code or libraries.")
        name = f"{job.questions.name}-{job.task.recipe.model.rpartition(':')[2]}-{identity.id[:8]}"
        earlier = check_free(folder := Path(out or Path("runs", name)), identity)
        job = _run_stages(job, stages, splits)
    if earlier and not prepared and "ingest" in job.reused:
        job = replace(job, seconds=job.seconds | {"ingest": earlier.seconds["ingest"]})
    given_facts = {
        "source": Path(facts).name if facts else job.questions.name,
        "count": len(job.questions.facts),
    }
    report = Report.of(
        job,
        identity,
        facts=given_facts if job.questions.facts else None,
        prepared_from={split: portable_key(job, split) for split in job.pruned},
        pretrained=pretrained if job.trained else {},
        **origin,
    )
    with distributed.main_process_first():
        # Stopping early never takes away what the same run has already finished.
        if distributed.is_main_process() and (not earlier or len(earlier.seconds) <= len(job.seconds)):
            write_run(folder, report, job.task.recipe, job, splits)
    return folder


def _graph(job: Job, name: str | None, uri: str | None) -> Graph:
    return available_graph("" if uri else graph_name(job, name, uri), uri)


def _has_only_cypher(job: Job) -> bool:
    return any(
        question.answers is None for split in ("train", "dev") for question in job.questions.splits[split]
    )


def _parser_wins(
    parser: Job, ranker: Job, name: str | None, uri: str | None, glossary: str | Path | None
) -> bool:
    """Trains both, and compares them on dev. The winner's training is then found in the cache."""
    graph = _graph(parser, name, uri)
    # The ranker needs answers, and a graph that the pipeline loaded.
    if _has_only_cypher(ranker) or not graph.exists():
        return True
    ranker = _run_stages(ingest(ranker, name, uri), STAGES[:-1], Splits.of(ranker.questions))
    assert ranker.trained
    theirs = max(epoch["dev"] for epoch in ranker.trained.summary["epochs"])
    try:
        ours = (
            train_parser(graph, glossary, parser.questions, parser.task.recipe).summary["dev"]
            if theirs < 1
            else None
        )
    except PipelineError as error:
        log.info("%s: %s", PARSER, error)
        return False
    if ours is not None:
        log.info("Dev F1: %s %.3f, ranker %.3f. To train only one, give --model.", PARSER, ours, theirs)
    return ours is not None and ours > theirs


def _run_stages(job: Job, stages: tuple[str, ...], splits: Splits) -> Job:
    # The connection is closed in between, or it would keep the server from stopping during a long training.
    with job.session or nullcontext():
        job = retrieve(job) if job.session and "retrieve" in stages else job
    job = prune(job) if job.retrieved and "prune" in stages else job
    job = check(job, splits)
    job = train(job) if "train" in stages else job
    with job.session or nullcontext():
        return evaluate(job) if "evaluate" in stages else job
