"""Turns the errors that a user can act on into one message."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from cypher.errors import GraphError
from ingest.errors import InputError
from models.errors import ModelError, first_line, is_from_gpu, is_out_of_memory
from pipeline.cli.output import printable
from pipeline.errors import PipelineError


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if (message := _message(error)) is None:
            raise
        raise click.ClickException(printable(message, keep="\n")) from error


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
