"""Copies, in a run's folder, of the local models that pruning needs for each new question."""

import re
from pathlib import Path
from typing import Any

from pipeline.cache import model_identity
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def local_models(report: dict[str, Any], recipe: Recipe) -> dict[str, str]:
    """For the report's `pretrained`: each folder's name in the recipe, and the digest of its content."""
    return {name: model_identity(name) for name in _needed(report, recipe).values() if Path(name).is_dir()}


def place_of(identity: str) -> str:
    """Within the run's folder."""
    return f"pretrained/{Path(identity).name}"


def with_own_copies(folder: Path, report: dict[str, Any], recipe: Recipe) -> Recipe:
    """The recipe, naming the run's copies in place of the folders that it was trained with."""
    settings = recipe.model_dump()
    for (section, key), name in _needed(report, recipe).items():
        if identity := report.get("pretrained", {}).get(name):
            copy = settings[section][key] = str(folder.absolute() / place_of(identity))
            if model_identity(copy) != identity:
                raise PipelineError(f"{copy}, the run's copy of {name}, is missing or damaged.")
        elif not Path(name).is_dir() and not _HUB_NAME.fullmatch(name):
            raise PipelineError(
                f"This run needs the model that was in {name}, and that folder is gone. Put it back, "
                f"or write its new place as {section}.{key} in {folder / 'recipe.json'}."
            )
        else:
            settings[section][key] = name
    return Recipe.model_validate(settings)


def _needed(report: dict[str, Any], recipe: Recipe) -> dict[tuple[str, str], str]:
    """By their section and key in the recipe. The other tasks keep all that they need among their weights."""
    if report["task"] != "choice":
        return {}
    needed = {("relevance", "embedder"): recipe.embedder}
    if recipe.relevance.scorer == "masked_lm":
        needed["relevance", "masked_lm"] = recipe.masked_lm
    if "facts" in report:
        needed["facts", "embedder"] = recipe.fact_embedder
    return needed
