"""The `pipeline` command. Its modules import little at the top, so that it starts at once."""

import gc
import io
import logging
import os
import sys
import warnings
from typing import Any

import click

from cypher.errors import GraphError
from ingest.errors import InputError
from models.errors import ModelError
from pipeline.cli.cypher import cypher
from pipeline.cli.db import db
from pipeline.cli.ingest import ingest
from pipeline.cli.output import printable
from pipeline.cli.run import run
from pipeline.cli.subgraph import subgraph
from pipeline.cli.use_run import ask, compare, evaluate, serve
from pipeline.errors import PipelineError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (GraphError, InputError, ModelError, PipelineError, OSError) as error:
            raise click.ClickException(printable(str(error), keep="\n")) from error


@click.group(cls=_Commands, commands=[run, ingest, cypher, subgraph, ask, evaluate, compare, serve, db])
@click.version_option(package_name="kgqa-pipeline")
def main() -> None:
    """Question answering over knowledge graphs in Neo4j."""
    # Importing torch and reading query results make millions of objects that are not garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    for package in ("pipeline", "ingest"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("neo4j").propagate = False
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
