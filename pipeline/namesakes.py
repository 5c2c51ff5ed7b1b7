"""Lets a script that has a `models.py`, or the like, beside it use both that and the pipeline.

Python finds the script's module first. The pipeline imports only submodules, as in `from models.lm import`,
and those are looked up in `sys.modules` without their parent, so it is enough to put ours there.
"""

import importlib.util
import pkgutil
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parents[1]
PACKAGES = ("cypher", "ingest", "models", "pipeline", "retrieval")
_LOADING = threading.RLock()


def register_hidden_packages() -> None:
    for package in PACKAGES:
        found = importlib.util.find_spec(package)
        ours = ROOT / package
        if found is None or found.origin is None or Path(found.origin).parent.samefile(ours):
            continue
        for module in pkgutil.iter_modules([str(ours)], f"{package}."):
            if theirs := PathFinder.find_spec(module.name, found.submodule_search_locations or []):
                raise ImportError(f"{theirs.origin} hides the pipeline's own {module.name}. Rename it.")
            if spec := PathFinder.find_spec(module.name, [str(ours)]):
                sys.modules.setdefault(module.name, _run_on_first_use(spec))


def _run_on_first_use(spec: ModuleSpec) -> ModuleType:
    """A lazy module. `LazyLoader` would run it as soon as importing torch reads each module's `__file__`."""
    module = importlib.util.module_from_spec(spec)
    has_run = False

    def missing(name: str) -> Any:
        nonlocal has_run
        if not name.startswith("__"):
            with _LOADING:
                if not has_run and spec.loader:
                    has_run = True
                    spec.loader.exec_module(module)
        if name not in vars(module):
            raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")
        return vars(module)[name]

    vars(module)["__getattr__"] = missing
    return module
