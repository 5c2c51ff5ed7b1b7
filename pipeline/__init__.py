"""Question answering over knowledge graphs in Neo4j."""

# ruff: noqa: E402

import importlib
import os
from typing import TYPE_CHECKING, Any

from pipeline.namesakes import register_hidden_packages

register_hidden_packages()
# OpenMP reads these as torch is imported. Threads that spin for long starve each other on a busy machine,
# and those that never spin are slow to wake on an idle one.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "700")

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
