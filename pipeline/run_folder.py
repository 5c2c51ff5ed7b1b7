"""A run's folder: the model, the resolved recipe, the reports and the predictions."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.cache import Output, digest
from pipeline.errors import PipelineError
from pipeline.locations import home
from pipeline.recipes.schema import Recipe
from pipeline.stages.evaluate import PREDICTIONS

RUN_FORMAT = 1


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
        return Recipe.model_validate_json((folder / "recipe.json").read_bytes())
    except ValueError as error:
        raise PipelineError(f"{folder / 'recipe.json'} is damaged.") from error


def check_free(folder: Path, run_id: str) -> dict[str, Any] | None:
    """Refuse a folder that holds anything but this same run. Returns the report that is there, if any."""
    if not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*"))):
        return None
    report = read_report(folder) if (folder / "report.json").exists() else {}
    if report.get("id") != run_id:
        content = "a different run" if report else "other files"
        raise PipelineError(f"{folder} holds {content}. Give another --out, or delete it.")
    return report


def write_run(
    folder: Path, report: dict[str, Any], recipe: Recipe, model: Path | None, evaluated: Mapping[str, Output]
) -> None:
    """Each file appears whole. The report comes first, because it is what claims the folder."""
    from pipeline.report.page import render_report

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "cache" / f"run-{digest(str(folder.resolve()))}.lock"):
        check_free(folder, report["id"])
        with tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as scratch:
            draft = Path(scratch)
            texts = {
                "report.json": json.dumps(report, indent=2, ensure_ascii=False),
                "recipe.json": recipe.model_dump_json(indent=2),
                "report.html": render_report(report, recipe.model_dump()),
            }
            for name, text in texts.items():
                (draft / name).write_text(text + "\n", encoding="utf-8")
            for split, output in evaluated.items():
                shutil.copyfile(output.folder / PREDICTIONS, draft / f"predictions.{split}.jsonl")
            if model:
                shutil.copytree(model, draft / "model")
                if (folder / "model").exists():
                    (folder / "model").rename(draft / ".replaced")
            for path in sorted(draft.glob("[!.]*"), key=lambda path: path.name != "report.json"):
                path.replace(folder / path.name)
