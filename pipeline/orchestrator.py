"""Takes a question set through the five stages and writes its run folder."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from cypher.managed import ManagedGraph
from pipeline import ranks
from pipeline.cache import Output, digest
from pipeline.datasets import DATASETS, load_dataset
from pipeline.datasets.facts import read_facts
from pipeline.datasets.questions import Question, QuestionSet, full_digest
from pipeline.devices import using_device
from pipeline.errors import PipelineError, suggest
from pipeline.graphs import find_graph
from pipeline.mismatch import find_mismatch
from pipeline.pretrained import local_models, place_of
from pipeline.recipes import default_recipe, resolve
from pipeline.recipes.effects import Effects
from pipeline.recipes.schema import Recipe
from pipeline.run_folder import RUN_FORMAT, SHARDS, check_free, read_report, read_shards, write_run
from pipeline.session import GraphSession
from pipeline.splits import Splits
from pipeline.stages import STAGES
from pipeline.stages.code import preparation_code, run_code
from pipeline.stages.evaluate import Evaluation
from pipeline.stages.ingest import ensure_graph
from pipeline.stages.prepare import Preparation
from pipeline.stages.train import DEV_PREDICTIONS, train
from pipeline.tasks import task_for
from pipeline.tasks.base import Task

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    questions: QuestionSet
    task: Task
    recipe: Recipe


def run_stages(
    dataset: str | Path,
    *,
    graph: str | None = None,
    uri: str | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    limit: int | None = None,
    until: str = "evaluate",
    prepared: str | Path | None = None,
    out: str | Path | None = None,
    device: str | None = None,
) -> Path:
    """Do what `pipeline run` does, and return the run folder. `settings` is `--set`."""
    if until not in STAGES:
        raise PipelineError(f"There is no stage named {until!r}. {suggest(until, STAGES)}")
    stages = STAGES[: STAGES.index(until) + 1]
    if prepared and "train" not in stages:
        raise PipelineError(
            "A prepared run has been pruned already, so --until can only be train or evaluate."
        )
    with using_device(device):
        recipe = recipe or default_recipe(dataset, device)
        planned = plan(dataset, recipe, settings, limit, facts)
        ranks.check_shared_home()
        report = _new_report(planned)
        report |= {"recipe": Path(recipe).stem, "dataset_source": source_of(dataset), "limit": limit}
        if planned.questions.facts:
            source = Path(facts).name if facts else planned.questions.name
            report["facts"] = {"source": source, "count": len(planned.questions.facts)}
        return _run(report, planned, stages, graph=graph, uri=uri, prepared=prepared, out=out)


def _run(
    report: dict[str, Any],
    planned: Plan,
    stages: Sequence[str],
    *,
    graph: str | None,
    uri: str | None,
    prepared: str | Path | None,
    out: str | Path | None,
) -> Path:
    pretrained = local_models(report, planned.recipe)
    session = None
    if prepared:
        pruned = _take_prepared(report, planned, Path(prepared), graph)
        folder, earlier = _claim_folder(report, planned, out)
    else:
        started = time.perf_counter()
        with ranks.leader_first():
            session, ingested = session_for(planned.questions, graph, uri)
        with session:
            report["graph"] = describe_graph(session)
            report["seconds"]["ingest"] = time.perf_counter() - started
            folder, earlier = _claim_folder(report, planned, out)
            if not ingested:
                report["reused"].append("ingest")
                report["seconds"]["ingest"] = (earlier or report)["seconds"]["ingest"]
            pruned = _prepare(report, planned, session, stages)
    report["shards"] = {split: output.key for split, output in pruned.items()}
    splits = Splits.of(planned.questions.splits)
    record_warnings(report, planned.questions.splits, pruned, splits)

    stored = {f"{SHARDS}/{split}": output.folder for split, output in pruned.items()}
    evaluated = {}
    if "train" in stages:
        trained = train(planned.task, planned.recipe, planned.questions.splits, pruned)
        record_stage(report, "train", [trained])
        report |= trained.summary
        report["pretrained"] = pretrained
        stored = {place_of(identity): Path(name) for name, identity in pretrained.items()}
        stored["model"] = trained.folder / "model"
        if "evaluate" in stages:
            with session or nullcontext():
                is_at_hand = session and ranks.gather(session.is_current())[0]
                evaluated = _evaluate(report, planned, pruned, trained, session if is_at_hand else None)
    with ranks.leader_first():
        # Stopping early never takes away what the same run has already finished.
        if ranks.leads() and (not earlier or len(earlier["seconds"]) <= len(report["seconds"])):
            write_run(folder, report, planned.recipe, stored, evaluated, splits)
    return folder


def plan(
    dataset: str | Path,
    recipe: str | Path,
    settings: Mapping[str, Any] | None,
    limit: int | None,
    facts: str | Path | None = None,
) -> Plan:
    questions = load_dataset(dataset).limited(limit)
    task = task_for(questions.splits["train"][0].without_answers())
    source = questions.name if dataset in DATASETS else Path(dataset).resolve()
    resolution = resolve(recipe, settings or {}, dataset=source, models=task.models, task=task.name)
    resolved = resolution.recipe
    effects = Effects(task.name, resolved, own_facts=bool(questions.facts), given_facts=bool(facts))
    resolution.refuse_unused(effects.why_unused)
    own_facts = questions.facts if resolved.facts.from_set else ()
    questions = replace(questions, facts=read_facts(Path(facts)) if facts else own_facts)
    if 0 < (used := resolved.data.train_questions) < (offered := len(questions.splits["train"])):
        log.warning("Using %d of %d training questions. For all: --set data.train_questions=0", used, offered)
    questions = questions.selected(**resolved.data.model_dump())
    task = task.fitted([question.without_answers() for question in questions.splits["train"]])
    return Plan(questions, task.with_facts(questions.facts) if questions.facts else task, resolved)


def source_of(dataset: str | Path) -> str:
    return str(dataset if dataset in DATASETS else Path(dataset).resolve())


def session_for(questions: QuestionSet, name: str | None, uri: str | None) -> tuple[GraphSession, bool]:
    """The graph for these questions, and whether it had to be ingested."""
    name = name or questions.default_graph or ""
    if not name and uri is None:
        raise PipelineError("Say which graph these questions are about, with --graph or --uri.")
    graph = find_graph(name, uri)
    ingested = ensure_graph(graph, name)
    return GraphSession(graph), ingested


def _new_report(planned: Plan) -> dict[str, Any]:
    questions, task, recipe = planned
    return {
        "format": RUN_FORMAT,
        "warnings": [],
        "dataset": questions.name,
        "task": task.name,
        "model": recipe.model,
        "main_metric": task.main_metric,
        "questions": {split: len(members) for split, members in questions.splits.items()},
        "metrics": {},
        "seconds": {},
        "reused": [],
    }


def describe_graph(session: GraphSession) -> dict[str, Any]:
    identity = {"name": session.graph.name, "managed": isinstance(session.graph, ManagedGraph)}
    return identity | {"fingerprint": session.fingerprint} | asdict(session.info)


def _claim_folder(report: dict[str, Any], planned: Plan, out: str | Path | None) -> tuple[Path, Any]:
    """Gives `report` its id. Returns the run's folder, and the report of the same run if one is there."""
    questions, task, recipe = planned
    content = {split: full_digest(members) for split, members in questions.splits.items()}
    unseeded = recipe.model_copy(update={"seed": 0})
    settings = [task.settings(stage, unseeded) for stage in ("retrieve", "prune", "train")]
    given = [content, settings, report["graph"]["fingerprint"]]
    report["question_digests"] = {split: content[split] for split in content if split != "train"}
    report["code"] = run_code(task, recipe)
    report["experiment"] = digest([given, report["code"]["source"]])
    report["inputs"] = digest([given, recipe.seed])
    report["id"] = digest([report["inputs"], report["code"]])
    if len(set(ranks.gather(report["id"]))) > 1:
        raise PipelineError("The ranks do not have the same questions, settings, graph, code and libraries.")
    folder = Path(out or Path("runs") / f"{questions.name}-{recipe.model}-{report['id'][:8]}")
    return folder, check_free(folder, report)


def _prepare(
    report: dict[str, Any], planned: Plan, session: GraphSession, stages: Sequence[str]
) -> dict[str, Output]:
    """Each split's shards, unless the run stops before it has them."""
    if "retrieve" not in stages:
        return {}
    splits, fingerprint = planned.questions.splits, session.fingerprint
    preparation = Preparation(planned.task, planned.recipe)
    own = {split: preparation.own_share(fingerprint, members) for split, members in splits.items()}
    retrieved = {split: preparation.retrieve(session, own[split]) for split in splits}
    record_stage(report, "retrieve", retrieved.values())
    # An open connection would keep the server from stopping during a long training.
    session.close()
    if "prune" not in stages:
        return {}
    shares = {split: preparation.prune(retrieved[split], own[split]) for split in splits}
    pruned = {split: preparation.joined(fingerprint, splits[split], shares[split]) for split in splits}
    record_stage(report, "prune", pruned.values())
    report["prepared_from"] = {
        split: preparation.portable_key(fingerprint, splits[split]) for split in splits
    }
    return pruned


def _take_prepared(
    report: dict[str, Any], planned: Plan, folder: Path, graph: str | None
) -> dict[str, Output]:
    earlier = read_report(folder)
    if graph and graph != earlier["graph"]["name"]:
        raise PipelineError(f"{folder} was prepared from the graph {earlier['graph']['name']}, not {graph}.")
    preparation = Preparation(planned.task, planned.recipe)
    fingerprint, splits = earlier["graph"]["fingerprint"], planned.questions.splits
    report["prepared_from"] = {
        split: preparation.portable_key(fingerprint, splits[split]) for split in splits
    }
    source = preparation_code(planned.task, "prune")["source"]
    shards = read_shards(folder, earlier, report["prepared_from"], source)
    report["graph"], report["reused"] = earlier["graph"], ["ingest", "retrieve", "prune"]
    report["seconds"] = {stage: earlier["seconds"][stage] for stage in report["reused"]}
    return shards


def _evaluate(
    report: dict[str, Any],
    planned: Plan,
    pruned: Mapping[str, Output],
    trained: Output,
    graph: GraphSession | None,
) -> dict[str, Output]:
    evaluation = Evaluation(planned.task, planned.recipe, trained.folder / "model")
    known = {"dev": trained.folder / DEV_PREDICTIONS}
    evaluated = {
        split: evaluation.evaluate(members, pruned[split], graph, known.get(split))
        for split, members in planned.questions.splits.items()
        if split != "train"
    }
    record_stage(report, "evaluate", evaluated.values())
    report |= by_section(evaluated)
    if cut := sum(coverage.get("answers_cut_short", 0) for coverage in report["coverage"].values()):
        warning = (
            f"{cut:,} answers may be cut short. To complete them, run `pipeline evaluate` with the graph."
        )
        log.warning(warning)
        report["warnings"].append(warning)
    return evaluated


def by_section(evaluated: Mapping[str, Output]) -> dict[str, dict[str, Any]]:
    """From each split's sections to each section's splits, as in `metrics.dev`."""
    sections = next(iter(evaluated.values())).summary
    return {name: {split: output.summary[name] for split, output in evaluated.items()} for name in sections}


def record_warnings(
    report: dict[str, Any],
    questions: Mapping[str, Sequence[Question]],
    pruned: Mapping[str, Output],
    remembered: Splits,
) -> None:
    """Log, and keep in the report, what makes the scores on these questions misleading."""
    mismatch = find_mismatch(report["task"], questions, pruned)
    scored = {split: members for split, members in questions.items() if split != "train"}
    overlaps = remembered.warnings(scored)
    for warning in (*mismatch.warnings(quote_train=True), *overlaps):
        log.warning("%s", warning)
    report["warnings"] = [*mismatch.warnings(), *overlaps]
    report["mismatch"], report["repeated_from_train"] = mismatch.counts(), remembered.count_trained_on(scored)


def record_stage(report: dict[str, Any], stage: str, outputs: Iterable[Output]) -> None:
    outputs = list(outputs)
    report["seconds"][stage] = sum(output.seconds for output in outputs)
    if all(output.reused for output in outputs):
        report["reused"].append(stage)
        log.info("%s: cached", stage)
    else:
        log.info("%s: done in %.1f s", stage, sum(output.seconds for output in outputs if not output.reused))
