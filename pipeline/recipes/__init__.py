"""Resolves a recipe file, its `[when]` sections and `--set` into one `Recipe`."""

import functools
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from pipeline.errors import PipelineError
from pipeline.recipes.files import DEFAULTS, PACKAGED, RecipeFile, check_keys, read_with_base
from pipeline.recipes.schema import Recipe
from pipeline.registry import MODELS
from pipeline.registry.arguments import own_settings
from pipeline.registry.custom import built_in_model, find_model
from pipeline.registry.spec import ModelSpec
from pipeline.runtime.devices import VARIABLE

_MODEL_RECIPES = {path.stem: path for path in (Path(__file__).parent / "models").glob("*.toml")}
# On these, `standard` has been measured to beat `quick`.
_STANDARD_SETS = ("obqa", "csqa")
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
    model: ModelSpec
    # All that are not defaults, by their dotted key.
    settings: dict[str, _Setting]

    def refuse_unused(self, why_unused: Callable[[str], str | None]) -> None:
        """Raise if a user's setting has no effect. Built-in recipes serve many models, and are exempt."""
        for key, setting in self.settings.items():
            value, file = setting
            if file and (file.is_built_in or (file.is_from_a_run and value in _built_in_values(key))):
                continue
            if not (reason := why_unused(key)):
                continue
            fault = f"{setting.origin}: {key} has no effect {reason}."
            if file and file.is_from_a_run:
                # An edit cannot be told from what the run was given, and its recipe must stay usable.
                log.warning("%s", fault)
            else:
                advice = ", or move it to a [when] section where it has one" if file else ""
                raise PipelineError(f"{fault} Leave it out{advice}.")


def default_recipe(dataset: str | Path, device: str | None = None) -> str:
    """`best` on a GPU, except for the sets that are there to be tried in a minute."""
    on_a_cpu = "standard" if dataset in _STANDARD_SETS else "quick"
    device = device or os.environ.get(VARIABLE) or "auto"
    # Asking torch takes seconds, which a machine without NVIDIA's driver is spared.
    if (
        dataset in ("sample", "dated")
        or device == "cpu"
        or (device == "auto" and not shutil.which("nvidia-smi"))
    ):
        return on_a_cpu
    from models.device import best_device

    return "best" if best_device().type == "cuda" else on_a_cpu


def resolve(recipe: str | Path, overrides: Mapping[str, Any], *, dataset: str | Path, task: str) -> Resolved:
    """Later wins: a file's base, the file, its sections for the task, model and dataset, then `overrides`.

    `dataset` is a built-in set's name, or a folder's `Path`. Only `overrides` can name a user's class.
    """
    folder, name = (dataset, dataset.name) if isinstance(dataset, Path) else (None, dataset)
    files = read_with_base(recipe, folder)

    def merged(*models: str | None) -> dict[str, _Setting]:
        settings = {"model": _Setting(next(iter(MODELS[task])))}
        for file in files:
            # A user's folder that happens to be called `sample` does not get the sample's settings.
            question_set = "" if folder and file.is_built_in else name
            conditions = [
                ("task", task),
                *(("model", each or "") for each in models),
                ("dataset", question_set),
            ]
            for table in (file.general, *(file.sections.get(condition, {}) for condition in conditions)):
                settings |= {key: _Setting(value, file) for key, value in table.items()}
        return settings | {key: _Setting(value) for key, value in overrides.items()}

    model, file = merged()["model"]
    spec = built_in_model(task, str(model)) if file else find_model(task, model)
    if spec.recipe:
        built_in = sum(each.is_built_in for each in files)
        files[built_in:built_in] = read_with_base(_MODEL_RECIPES[spec.recipe])
    model = spec.target if spec.user_class else model
    settings = merged(spec.base, model) | {"model": _Setting(model, file)}
    resolved = _validate(settings)
    # Reading a constructor imports torch, which a cached run of a built-in model is spared.
    if spec.user_class or (resolved.model_args and spec.target):
        own = own_settings(spec, resolved.model_args, resolved.model_settings(spec.section))
        resolved = resolved.model_copy(update={"model_args": to_jsonable_python(own, fallback=repr)})
    return Resolved(resolved, spec, settings)


@functools.cache
def _built_in_files() -> list[RecipeFile]:
    return [read_with_base(path)[-1] for path in (*PACKAGED.values(), *_MODEL_RECIPES.values())]


def _built_in_values(key: str) -> list[Any]:
    tables = (table for file in _built_in_files() for table in (file.general, *file.sections.values()))
    return [table[key] for table in (DEFAULTS, *tables) if key in table]


def _validate(settings: Mapping[str, _Setting]) -> Recipe:
    check_keys({key: setting.origin for key, setting in settings.items()})
    nested: dict[str, Any] = {}
    for key, (value, _) in settings.items():
        section, _dot, name = key.partition(".")
        (nested.setdefault(section, {}) if name else nested)[name or section] = value
    try:
        return Recipe.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        where = f"{settings[key].origin}: {key} = {settings[key].value!r}" if key in settings else key
        raise PipelineError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from error
