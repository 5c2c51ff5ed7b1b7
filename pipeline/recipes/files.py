"""Reads a recipe file into its general settings and its `[when]` sections."""

import json
import logging
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.datasets import DATASETS
from pipeline.errors import PipelineError, suggest
from pipeline.recipes.schema import Recipe
from pipeline.registry import MODELS, PARSER

PACKAGED = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
# In the order in which their sections apply.
KINDS = ("task", "model", "dataset")
log = logging.getLogger(__name__)


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


DEFAULTS = dict(flatten(Recipe(model="").model_dump()))


class RecipeFile(NamedTuple):
    path: Path
    # Both hold settings by their dotted key. A section is known by its kind and name.
    general: dict[str, Any]
    sections: dict[tuple[str, str], dict[str, Any]]

    @property
    def is_built_in(self) -> bool:
        return self.path.is_relative_to(Path(__file__).parent)

    @property
    def is_from_a_run(self) -> bool:
        """A run's `recipe.json` lists the settings of all tasks and models."""
        sections = {key.partition(".")[0] for key in self.general}
        return self.path.suffix == ".json" and sections >= {"model", "gnn", "candidates", "ranker", "tanet"}


def read_with_base(recipe: str | Path, folder: Path | None = None) -> list[RecipeFile]:
    """The file, after its base if it has one. `folder` holds the questions, unless they are built in."""
    path = PACKAGED.get(recipe, Path(recipe)) if isinstance(recipe, str) else recipe
    if not path.is_file():
        raise PipelineError(
            f"{recipe} is neither a file nor a built-in recipe. {suggest(str(recipe), PACKAGED)}"
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except ValueError as error:
        raise PipelineError(f"{path}: {error}.") from error
    when = _tables(path, content.pop("when", {}) if isinstance(content, dict) else None)
    base = content.pop("base", None)
    sections: dict[tuple[str, str], dict[str, Any]] = {}
    for heading, table in when.items():
        for name, settings in (_tables(path, table) if heading in KINDS else {heading: table}).items():
            flat = dict(flatten(settings))
            check_keys({key: str(path) for key in flat})
            kind = _kind_of(path, heading if heading in KINDS else None, name, folder)
            if kind == "model" and "model" in flat:
                raise PipelineError(f"{path}: the section for the model {name} cannot choose the model.")
            sections.setdefault((kind, name), {}).update(flat)
    file = RecipeFile(path, dict(flatten(content)), sections)
    if base is None:
        return [file]
    if str(base) not in PACKAGED:
        raise PipelineError(f"{path}: base must be a built-in recipe. {suggest(str(base), PACKAGED)}")
    return [*read_with_base(base), file]


def check_keys(origins: Mapping[str, str]) -> None:
    for key, origin in origins.items():
        if key not in DEFAULTS and not key.startswith("model_args."):
            raise PipelineError(f"{origin}: there is no setting {key}. {suggest(key, DEFAULTS)}")


def _tables(path: Path, value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
        raise PipelineError(
            f"{path}: a recipe is a table of settings, with conditions written as [when.task.NAME], "
            "[when.model.NAME] or [when.dataset.NAME]."
        )
    return value


def _kind_of(path: Path, stated: str | None, name: str, folder: Path | None) -> str:
    """Whether a `[when]` section names a task, a model or a question set. Raises if it names none."""
    models = {model for of_task in MODELS.values() for model in of_task} | {name if ":" in name else PARSER}
    own = [folder.name] if folder else []
    names = dict(zip(KINDS, (set(MODELS), models, {*DATASETS, *own}), strict=True))
    kinds = [stated] if stated else KINDS
    if kind := next((kind for kind in kinds if name in names[kind]), None):
        if not stated and kind != "dataset" and name in own:
            log.warning(
                "%s: [when.%s] means the %s. For the folder, write [when.dataset.%s].", path, name, kind, name
            )
        return kind
    places = [Path(), path.parent, *([folder.parent] if folder else [])]
    if "dataset" in kinds and any((place / name).is_dir() for place in places):
        return "dataset"
    hint = suggest(name, {known for kind in kinds for known in names[kind]})
    if stated == "dataset":
        # It may be a folder on another machine.
        log.warning(
            "%s: [when.dataset.%s] is not used, as there is no such question set here. %s", path, name, hint
        )
        return stated
    if stated:
        raise PipelineError(f"{path}: [when.{stated}.{name}] names no {stated}. {hint}")
    raise PipelineError(
        f"{path}: [when.{name}] names no task, model or question set. {hint} "
        f"For a folder that is elsewhere, write [when.dataset.{name}]."
    )
