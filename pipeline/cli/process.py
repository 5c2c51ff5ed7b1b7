"""Sets up a process that runs commands: its output, its logging and its libraries' settings."""

import gc
import io
import logging
import os
import sys
import warnings

import click

from pipeline.cli.output import printable


class _Stderr(logging.Handler):
    """Writes plain text to whatever stderr is at the moment."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(self.format(record), keep="\n"), err=True)


def configure() -> None:
    # Importing torch and reading query results make millions of objects that are not garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(handlers=[_Stderr()], format="%(message)s", level=logging.ERROR)
    for package in ("pipeline", "ingest", "cypher", "models"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("neo4j").propagate = False
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
