"""A run's folder: the model, the resolved recipe, the reports and the predictions."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from pipeline.datasets.splits import Splits
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.runs import migrations
from pipeline.runs.pretrained import copy_path
from pipeline.runs.report import RUN_FORMAT, Identity, Report
from pipeline.stages.evaluate import PREDICTIONS
from pipeline.stages.job import Job
from pipeline.stages.prepare import portable_key, preparation_code
from pipeline.storage.cache import digest, drafting, files_in, read_output
from pipeline.storage.locations import home
from pipeline.tasks import TASKS


@contextmanager
def _or_else(message: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PipelineError(message) from error


def read_report(folder: Path) -> Report:
    path = folder / "report.json"
    if not path.is_file():
        raise PipelineError(f"{folder} is not a run folder: it has no report.json.")
    with _or_else(f"{path} is damaged, or is not a run's report."):
        fields = json.loads(path.read_bytes())
        if int(fields["format"]) > RUN_FORMAT:
            raise PipelineError(f"A newer release stored {folder}. Upgrade the pipeline to open it.")
        return Report.model_validate(fields)


def read_recipe(folder: Path) -> Recipe:
    with _or_else(f"{folder / 'recipe.json'} is missing or damaged."):
        settings = json.loads((folder / "recipe.json").read_bytes())
        migrations.upgrade_recipe(settings)
        return Recipe.model_validate(settings)


def read_splits(folder: Path, report: Report, recipe: Recipe) -> Splits:
    with _or_else(f"{folder}: a file of predictions is missing or damaged."):
        recovered = migrations.recover_splits(folder, report, recipe)
    with _or_else(f"{folder}: splits.json is missing or damaged."):
        return recovered or Splits.from_json(
            (folder / "splits.json").read_bytes(), TASKS[report.task].question_type
        )


def check_free(folder: Path, run: Identity) -> Report | None:
    """Refuse a folder that holds anything but this same run. Returns the report that is there, if any."""
    if not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*"))):
        return None
    content = "other files"
    if (folder / "report.json").exists():
        earlier = read_report(folder)
        # No result is lost, and a prepared folder can be finished on a machine with other libraries.
        is_unfinished = earlier.inputs == run.inputs and not earlier.seconds.keys() & {"train", "evaluate"}
        if earlier.id == run.id or is_unfinished:
            return earlier
        is_same = earlier.inputs == run.inputs
        content = "this run as other code or other libraries made it" if is_same else "a different run"
    raise PipelineError(f"{folder} holds {content}. Give another --out, or delete it.")


def from_prepared(job: Job, folder: Path, graph: str | None) -> Job:
    """The job with the shards that a run with `--until prune` left, if they are the ones that it needs."""
    earlier = read_report(folder)
    if graph and graph != earlier.graph.name:
        raise PipelineError(f"{folder} was prepared from the graph {earlier.graph.name}, not {graph}.")
    job, pruned = replace(job, graph=earlier.graph.model_dump()), {}
    for split in job.questions.splits:
        found = read_output(path := folder / "shards" / split)
        if not found or found.key != earlier.shards.get(split):
            raise PipelineError(f"{path} is missing or damaged. Make it with --until prune.")
        if found.inputs.get("code", {}).get("source") != preparation_code(job.task, "prune").source:
            raise PipelineError(
                f"{folder} was prepared by another release, or before an edit of the code that retrieves "
                "and prunes. Prepare it again."
            )
        if earlier.prepared_from[split] != portable_key(job, split):
            raise PipelineError(
                f"{folder} was prepared from other {split} questions, or with other facts or settings."
            )
        pruned[split] = found
    reused = ("ingest", "retrieve", "prune")
    return replace(
        job, pruned=pruned, reused=reused, seconds={stage: earlier.seconds[stage] for stage in reused}
    )


def write_run(folder: Path, report: Report, recipe: Recipe, job: Job, splits: Splits | None = None) -> None:
    stored = {copy_path(identity): Path(name) for name, identity in report.pretrained.items()}
    if job.trained:
        stored["model"] = job.trained.folder / "model"
    elif not job.evaluated:
        stored = {f"shards/{split}": output.folder for split, output in job.pruned.items()}
    predictions = {split: output.folder / PREDICTIONS for split, output in job.evaluated.items()}
    write_folder(folder, report, recipe, predictions, stored, splits)


def write_folder(
    folder: Path,
    report: Report,
    recipe: Recipe,
    predictions: dict[str, Path],
    stored: dict[str, Path],
    splits: Splits | None,
) -> None:
    """Each file and each subfolder in `stored` appears whole. The report comes first, to claim the folder."""
    from pipeline.report.page import render_report

    folder.mkdir(parents=True, exist_ok=True)
    (home() / "cache").mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "cache" / f"run-{digest(str(folder.resolve()))}.lock"):
        check_free(folder, report)
        with drafting(folder / ".draft") as draft:
            texts = {
                "report.json": report.to_json(),
                "recipe.json": recipe.model_dump_json(indent=2),
                "report.html": render_report(report.model_dump(), recipe.model_dump(), predictions),
            } | ({"splits.json": splits.to_json()} if splits else {})
            for name, text in texts.items():
                (draft / name).write_text(text + "\n", encoding="utf-8")
            for split, path in predictions.items():
                shutil.copyfile(path, draft / f"predictions.{split}.jsonl")
            files = sorted(draft.iterdir(), key=lambda path: path.name != "report.json")
            copies = {
                name: _copy(source, draft / Path(name).name)
                for name, source in stored.items()
                if not _is_copy(folder / name, source)
            }
            for path in files:
                path.replace(folder / path.name)
            for name, copy in copies.items():
                (folder / name).parent.mkdir(exist_ok=True)
                if (folder / name).exists():
                    (folder / name).rename(copy.with_suffix(".replaced"))
                copy.rename(folder / name)


def _copy(source: Path, target: Path) -> Path:
    for name in files_in(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, target / name)
    return target


def _is_copy(copy: Path, source: Path) -> bool:
    names = files_in(source)
    return files_in(copy) == names and filecmp.cmpfiles(source, copy, names)[0] == names
