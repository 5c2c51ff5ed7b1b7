"""Resolves a recipe file, its `[when.NAME]` sections and `--set` into one `Recipe`."""

import json
import shutil
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.errors import PipelineError, suggest
from pipeline.recipes.schema import Recipe

PACKAGED = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
# A model's own settings, which hold whatever a built-in recipe says.
_OF_MODEL = dict.fromkeys(("tanet", "bamnet"), Path(__file__).parent / "models" / "tanet.toml")
# Settings by their dotted key, each with its value and where that was written.
_Settings = dict[str, tuple[Any, str]]


def default_recipe(dataset: str | Path) -> str:
    """`best` on a GPU, except for the sets that are there to be tried in a minute."""
    # Asking torch takes seconds, which a machine without NVIDIA's driver is spared.
    if dataset in ("sample", "dated") or not shutil.which("nvidia-smi"):
        return "quick"
    from models.device import best_device

    return "best" if best_device().type == "cuda" else "quick"


def resolve_recipe(
    recipe: str | Path, overrides: Mapping[str, Any], *, dataset: str, models: Collection[str], task: str = ""
) -> Recipe:
    """Later wins: a file's base, the file, its sections for the task, model and dataset, then `overrides`.

    The first of `models` is the default.
    """
    files = _with_base(recipe)
    given: _Settings = {key: (value, "--set") for key, value in overrides.items()}

    def merged(*conditions: str) -> _Settings:
        settings: _Settings = {"model": (next(iter(models)), "")}
        for path, content in files:
            general = {key: value for key, value in content.items() if key not in ("base", "when")}
            for table in (general, *(content.get("when", {}).get(name, {}) for name in conditions)):
                settings |= {key: (value, str(path)) for key, value in _flatten(table)}
        return settings | given

    model = merged(task, dataset)["model"][0]
    if not isinstance(model, str) or model not in models:
        raise PipelineError(
            f"No model named {model!r} answers these questions. {suggest(str(model), models)}"
        )
    if model in _OF_MODEL:
        built_in = sum(path in PACKAGED.values() for path, _ in files)
        files[built_in:built_in] = _with_base(_OF_MODEL[model])
    return _validate(merged(task, model, dataset))


def _with_base(recipe: str | Path) -> list[tuple[Path, dict[str, Any]]]:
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
    sections = content.get("when", {}) if isinstance(content, dict) else None
    if not isinstance(sections, dict) or not all(isinstance(table, dict) for table in sections.values()):
        raise PipelineError(
            f"{path}: a recipe is a table of settings, with conditions written as [when.NAME]."
        )
    for table in sections.values():
        _check_keys({key: (value, str(path)) for key, value in _flatten(table)})
    if "base" not in content:
        return [(path, content)]
    if (base := str(content["base"])) not in PACKAGED:
        raise PipelineError(f"{path}: base must be a built-in recipe. {suggest(base, PACKAGED)}")
    return [*_with_base(base), (path, content)]


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_keys(settings: _Settings) -> None:
    known = [key for key, _ in _flatten(Recipe(model="").model_dump())]
    for key, (_, origin) in settings.items():
        if key not in known:
            raise PipelineError(f"{origin}: there is no setting {key}. {suggest(key, known)}")


def _validate(settings: _Settings) -> Recipe:
    _check_keys(settings)
    nested: dict[str, Any] = {}
    for key, (value, _) in settings.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Recipe.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        where = f"{settings[key][1]}: {key} = {settings[key][0]!r}" if key in settings else key
        raise PipelineError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from error
