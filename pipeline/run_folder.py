"""A run's folder: the model, the resolved recipe, the reports and the predictions."""

import filecmp
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.cache import Output, digest, drafting, files_in, read_output
from pipeline.errors import PipelineError
from pipeline.locations import home
from pipeline.recipes.schema import Recipe
from pipeline.splits import SPLITS_FILE, Splits
from pipeline.stages.evaluate import PREDICTIONS

RUN_FORMAT = 3
SHARDS = "shards"


def read_report(folder: Path) -> dict[str, Any]:
    path = folder / "report.json"
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
        stored_format = int(report["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise PipelineError(f"{folder} is not a run folder: it has no report.json.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise PipelineError(f"{path} is damaged, or is not a run's report.") from error
    if stored_format > RUN_FORMAT:
        raise PipelineError(f"A newer release stored {folder}. Upgrade the pipeline to open it.")
    return report


def read_recipe(folder: Path) -> Recipe:
    try:
        settings = json.loads((folder / "recipe.json").read_bytes())
        # The one setting whose default is not what runs of format 1 did.
        settings["relevance"].setdefault("full_stop", False)
        return Recipe.model_validate(settings)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise PipelineError(f"{folder / 'recipe.json'} is damaged.") from error


def experiment_of(report: dict[str, Any], recipe: Recipe) -> str:
    """A digest of all that went into a model, apart from its seed."""
    # Before format 3, the shards' keys have to stand for the questions, the graph and the facts.
    return report.get("experiment") or digest([report["shards"], recipe.model_dump(exclude={"seed"})])


def check_free(folder: Path, report: dict[str, Any]) -> dict[str, Any] | None:
    """Refuse a folder that holds anything but this same run. Returns the report that is there, if any."""
    if not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*"))):
        return None
    earlier = read_report(folder) if (folder / "report.json").exists() else {}
    if earlier.get("id") == report["id"]:
        return earlier
    content = "a different run" if earlier else "other files"
    if earlier.get("inputs") == report["inputs"]:
        # No result is lost, and a prepared folder can be finished on a machine with other libraries.
        if not earlier["seconds"].keys() & {"train", "evaluate"}:
            return earlier
        content = "this run as other code or other libraries made it"
    raise PipelineError(f"{folder} holds {content}. Give another --out, or delete it.")


def read_shards(
    folder: Path, report: dict[str, Any], keys: Mapping[str, str], source: str
) -> dict[str, Output]:
    """The shards that a run which stopped after pruning left.

    They must have these portable keys, and have been made by code with this digest.
    """
    shards = {}
    for split, key in keys.items():
        found = read_output(folder / SHARDS / split)
        if not found or found.key != report["shards"].get(split):
            raise PipelineError(
                f"{folder / SHARDS / split} is missing or damaged. Make it with --until prune."
            )
        if found.inputs.get("code", {}).get("source") != source:
            raise PipelineError(
                f"{folder} was prepared by another release, or before an edit of the code that retrieves "
                "and prunes. Prepare it again."
            )
        if report["prepared_from"][split] != key:
            raise PipelineError(
                f"{folder} was prepared from other {split} questions, or with other facts or settings."
            )
        shards[split] = found
    return shards


def write_run(
    folder: Path,
    report: dict[str, Any],
    recipe: Recipe,
    stored: Mapping[str, Path],
    evaluated: Mapping[str, Output],
    splits: Splits | None = None,
) -> None:
    """Each file and `stored` folder appears whole. The report comes first, to claim the folder."""
    from pipeline.report.page import render_report

    folder.mkdir(parents=True, exist_ok=True)
    (home() / "cache").mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "cache" / f"run-{digest(str(folder.resolve()))}.lock"):
        check_free(folder, report)
        with drafting(folder / ".draft") as draft:
            texts = {
                "report.json": json.dumps(report, indent=2, ensure_ascii=False),
                "recipe.json": recipe.model_dump_json(indent=2),
                "report.html": render_report(report, recipe.model_dump()),
            } | ({SPLITS_FILE: splits.to_json()} if splits else {})
            for name, text in texts.items():
                (draft / name).write_text(text + "\n", encoding="utf-8")
            for split, output in evaluated.items():
                shutil.copyfile(output.folder / PREDICTIONS, draft / f"predictions.{split}.jsonl")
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
