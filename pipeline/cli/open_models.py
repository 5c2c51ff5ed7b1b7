"""Keeps models open between questions, for as long as their files are unchanged."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cypher.connection import Closeable
from cypher.errors import GraphError

_MAX_OPEN = 3


class OpenModels(Closeable):
    def __init__(self) -> None:
        self._open: OrderedDict[str, tuple[list[Any], Any]] = OrderedDict()

    def call(self, options: dict[str, Any], work: Callable[..., None], *arguments: Any) -> None:
        """Call `work` with the model that `pipeline.load(**options)` gives, and then `arguments`."""
        from pipeline import load

        paths = {name: Path(options[name]).absolute() for name in ("folder", "glossary") if options.get(name)}
        options = {name: value for name, value in options.items() if value is not None} | paths
        key = repr(sorted(options.items()))
        stamps = [stamp for path in paths.values() for stamp in file_stamps(path, skipped="evaluations")]
        if key in self._open and self._open[key][0] != stamps:
            self._close(key)
        if key not in self._open:
            if len(self._open) == _MAX_OPEN:
                self._close(next(iter(self._open)))
            self._open[key] = stamps, load(**options)
        self._open.move_to_end(key)
        try:
            work(self._open[key][1], *arguments)
        except GraphError:
            # The graph may be gone. Opening it again says so, or ingests a built-in one.
            self._close(key)
            raise

    def close(self) -> None:
        for key in list(self._open):
            self._close(key)

    def _close(self, key: str) -> None:
        self._open.pop(key)[1].close()


def file_stamps(path: Path | os.DirEntry[str], skipped: str) -> Iterator[tuple[str, int, int]]:
    """Name, size and time of change of a file, or of those in a folder, apart from folders so named."""
    if path.is_file():
        status = path.stat()
        yield os.fspath(path), status.st_size, status.st_ctime_ns
    elif path.is_dir() and path.name != skipped:
        for entry in sorted(os.scandir(path), key=os.fspath):
            yield from file_stamps(entry, skipped)
