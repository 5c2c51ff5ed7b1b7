"""Finds a model by its name, or takes a user's class, which is then treated like its built-in base."""

import importlib.util
import pkgutil
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from pipeline.errors import PipelineError, suggest
from pipeline.registry import MODELS, PARSER, PARSER_SPEC, WITHOUT_LAYERS
from pipeline.registry.spec import ModelSpec
from pipeline.storage.provenance import locate


def find_model(task: str, model: object) -> ModelSpec:
    """`model` is a built-in name, a class, or a "module:Class" to import. It must come from the user."""
    if isinstance(model, str) and ":" not in model:
        return built_in_model(task, model)
    from torch import nn

    from pipeline.registry.fingerprint import fingerprint

    found = _import(model) if isinstance(model, str) else model
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        shown = model if isinstance(model, str) else f"this {type(model).__name__}"
        raise PipelineError(f"A model is a name or a subclass of torch.nn.Module, and {shown} is neither.")
    target = f"{found.__module__}:{found.__name__}"
    registered = {spec.target: (kind, name) for kind in MODELS for name, spec in MODELS[kind].items()}
    bases = (registered.get(f"{base.__module__}:{base.__name__}") for base in found.__mro__)
    kind, base = next(filter(None, bases), (task, None))
    if kind != task:
        raise PipelineError(f"{target} derives from {base}, a model for {kind} questions, not {task} ones.")
    like = MODELS[task][base] if base else next(iter(MODELS[task].values()))
    # Which of the GNN's settings it reads shows in its constructor.
    ignores = tuple(key for key in like.ignores if key not in (*WITHOUT_LAYERS, "gnn"))
    digest, code = fingerprint(found)
    return replace(
        like, target=target, ignores=ignores, user_class=found, base=base, digest=digest, user_code=code
    )


def built_in_model(task: str, name: str) -> ModelSpec:
    """For a name that a file gives. A file never makes the pipeline import code."""
    if ":" in name:
        raise PipelineError(
            f"The model {name} is a user's own class, and code that a file names is never imported. If you "
            "have that class and trust it, give it with --model MODULE:CLASS, or as model= in Python."
        )
    known = MODELS[task] | ({PARSER: PARSER_SPEC} if task == "open" else {})
    if name not in known:
        raise PipelineError(f"No model named {name!r} answers these questions. {suggest(name, known)}")
    return known[name]


def _import(name: str) -> object:
    """From "module:Class" or "folder/module.py:Class"."""
    module, _, attribute = name.rpartition(":")
    file = Path(module if module.endswith(".py") else f"{module}.py").resolve()
    # Last, so that the user's files hide no library.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        if not (file.is_file() or module.endswith(".py")):
            return pkgutil.resolve_name(name)
        if locate(file.stem) == file:
            return pkgutil.resolve_name(f"{file.stem}:{attribute}")
        # Another module has that name, as our own `models` does.
        spec = importlib.util.spec_from_file_location(f"user_{file.stem}", file)
        assert spec and spec.loader
        loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        return getattr(loaded, attribute)
    except Exception as error:
        lines = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
        where = f" ({lines[0].filename}, line {lines[0].lineno})" if lines else ""
        raise PipelineError(f"{name} cannot be imported: {type(error).__name__}: {error}{where}.") from error
