"""Resolves a recipe file, its `[when]` sections and `--set` into one `Recipe`."""

import functools
import logging
import os
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipeline.devices import VARIABLE
from pipeline.errors import PipelineError, suggest
from pipeline.recipes.files import DEFAULTS, KINDS, PACKAGED, RecipeFile, check_keys, read_with_base
from pipeline.recipes.schema import Recipe

# A model's own settings, which hold whatever a built-in recipe says.
_OF_MODEL = dict.fromkeys(("tanet", "bamnet"), Path(__file__).parent / "models" / "tanet.toml")
log = logging.getLogger(__name__)


class _Setting(NamedTuple):
    value: Any
    # None for `--set`.
    file: RecipeFile | None = None

    @property
    def origin(self) -> str:
        return str(self.file.path) if self.file else "--set"


class Resolved(NamedTuple):
    recipe: Recipe
    # By their dotted key, all that are not defaults.
    settings: dict[str, _Setting]

    def refuse_unused(self, why_unused: Callable[[str], str | None]) -> None:
        """A setting of the user's own must have an effect. Built-in recipes serve many tasks and models."""
        for key, setting in self.settings.items():
            value, file = setting
            if file and (file.is_built_in or (file.is_a_runs and value in _built_in_values(key))):
                continue
            if not (reason := why_unused(key)):
                continue
            fault = f"{setting.origin}: {key} has no effect {reason}."
            if file and file.is_a_runs:
                # An edit cannot be told from what the run was given, and its recipe must stay usable.
                log.warning("%s", fault)
            else:
                advice = ", or move it to a [when] section where it has one" if file else ""
                raise PipelineError(f"{fault} Leave it out{advice}.")


def default_recipe(dataset: str | Path, device: str | None = None) -> str:
    """`best` on a GPU, except for the sets that are there to be tried in a minute."""
    device = device or os.environ.get(VARIABLE) or "auto"
    # Asking torch takes seconds, which a machine without NVIDIA's driver is spared.
    if (
        dataset in ("sample", "dated")
        or device == "cpu"
        or (device == "auto" and not shutil.which("nvidia-smi"))
    ):
        return "quick"
    from models.device import best_device

    return "best" if best_device().type == "cuda" else "quick"


def resolve_recipe(
    recipe: str | Path,
    overrides: Mapping[str, Any],
    *,
    dataset: str | Path,
    models: Collection[str],
    task: str = "",
) -> Recipe:
    return resolve(recipe, overrides, dataset=dataset, models=models, task=task).recipe


def resolve(
    recipe: str | Path,
    overrides: Mapping[str, Any],
    *,
    dataset: str | Path,
    models: Collection[str],
    task: str,
) -> Resolved:
    """Later wins: a file's base, the file, its sections for the task, model and dataset, then `overrides`.

    `dataset` is a built-in set's name, or a folder's `Path`. The first of `models` is the default.
    """
    folder, name = (dataset, dataset.name) if isinstance(dataset, Path) else (None, dataset)
    files = read_with_base(recipe, folder)

    def merged(model: str) -> dict[str, _Setting]:
        settings: dict[str, _Setting] = {}
        for file in files:
            # A user's folder that happens to be called `sample` does not get the sample's settings.
            conditions = zip(KINDS, (task, model, "" if folder and file.is_built_in else name), strict=True)
            for table in (file.general, *(file.sections.get(condition, {}) for condition in conditions)):
                settings |= {key: _Setting(value, file) for key, value in table.items()}
        return settings | {key: _Setting(value) for key, value in overrides.items()}

    default = {"model": _Setting(next(iter(models)))}
    model = (default | merged(""))["model"].value
    if not isinstance(model, str) or model not in models:
        raise PipelineError(
            f"No model named {model!r} answers these questions. {suggest(str(model), models)}"
        )
    if model in _OF_MODEL:
        built_in = sum(file.is_built_in for file in files)
        files[built_in:built_in] = read_with_base(_OF_MODEL[model])
    settings = default | merged(model)
    return Resolved(_validate(settings), settings)


@functools.cache
def _built_in_files() -> list[RecipeFile]:
    return [read_with_base(path)[-1] for path in (*PACKAGED.values(), *_OF_MODEL.values())]


def _built_in_values(key: str) -> list[Any]:
    tables = (table for file in _built_in_files() for table in (file.general, *file.sections.values()))
    return [table[key] for table in (DEFAULTS, *tables) if key in table]


def _validate(settings: Mapping[str, _Setting]) -> Recipe:
    check_keys({key: setting.origin for key, setting in settings.items()})
    nested: dict[str, Any] = {}
    for key, (value, _) in settings.items():
        section, _dot, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Recipe.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        where = f"{settings[key].origin}: {key} = {settings[key].value!r}" if key in settings else key
        raise PipelineError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from error
