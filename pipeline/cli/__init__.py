"""The `pipeline` command. Its modules import little at the top, so that it starts at once."""

import errno
import gc
import io
import logging
import os
import signal
import sys
import warnings
from typing import Any

import click

from cypher.errors import GraphError
from ingest.errors import InputError
from models.errors import ModelError, first_line, is_from_gpu, is_out_of_memory
from pipeline.cli.cypher import cypher
from pipeline.cli.db import db
from pipeline.cli.export import export
from pipeline.cli.for_llms import mcp, retrieve
from pipeline.cli.ingest import ingest
from pipeline.cli.output import printable
from pipeline.cli.run import run
from pipeline.cli.schema import schema
from pipeline.cli.subgraph import subgraph
from pipeline.cli.use_run import ask, compare, evaluate, serve
from pipeline.errors import PipelineError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            context.exit(128 + signal.SIGINT)
        except Exception as error:
            if (message := _message(error)) is None:
                raise
            raise click.ClickException(printable(message, keep="\n")) from error


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), keep="\n")


def _message(error: Exception) -> str | None:
    """None for an error that is the pipeline's own fault, and so deserves its traceback."""
    if isinstance(error, GraphError | InputError | ModelError | PipelineError):
        return str(error)
    # Each library that writes has an exception of its own for this, but all quote the system's words.
    if os.strerror(errno.ENOSPC) in str(error):
        from pipeline.storage.locations import home

        return f"The disk is full. Make room, and run the command again. Graphs and caches are in {home()}."
    if is_from_gpu(error):
        if is_out_of_memory(error):
            return "The GPU ran out of memory. Free some, choose a smaller model, or use --device cpu."
        return f"The GPU failed: {first_line(error)}. Run the command again, or use --device cpu."
    if isinstance(error, MemoryError) or is_out_of_memory(error):
        return "There is not enough memory for this."
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        return f"{error.object[:80]!a} is not valid Unicode. Is the terminal set to UTF-8?"
    return str(error) if isinstance(error, OSError) else None


@click.group(
    cls=_Commands,
    commands=[
        run,
        ingest,
        schema,
        cypher,
        subgraph,
        ask,
        retrieve,
        evaluate,
        compare,
        serve,
        mcp,
        export,
        db,
    ],
)
@click.version_option(package_name="kgqa-pipeline")
def main() -> None:
    """Question answering over knowledge graphs in Neo4j."""
    # Importing torch and reading query results make millions of objects that are not garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainText())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    for package in ("pipeline", "ingest", "cypher", "models"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("neo4j").propagate = False
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
