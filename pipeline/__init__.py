"""Question answering over knowledge graphs in Neo4j."""

# ruff: noqa: E402

import importlib
import os
from typing import TYPE_CHECKING, Any

from pipeline.namesakes import register_hidden_packages

register_hidden_packages()
# OpenMP reads this as torch is imported. On a busy machine, spinning threads starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

from cypher.errors import GraphError
from ingest.errors import InputError
from models.errors import ModelError
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.api import batches, load, open_graph, run

__all__ = ["GraphError", "InputError", "ModelError", "PipelineError", "batches", "load", "open_graph", "run"]


def __getattr__(name: str) -> Any:
    """The API is imported when it is first used, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(importlib.import_module("pipeline.api"), name)
