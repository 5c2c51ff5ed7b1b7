"""Each stage's output, stored under a key made of its inputs' content and its settings."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.locations import home

# Raise this when a stage's files or results change: it is part of every key.
CACHE_FORMAT = 2
_RECORD = "stage.json"


@dataclass(frozen=True)
class Output:
    key: str
    folder: Path
    # Whatever the stage's `build` returned.
    summary: dict[str, Any]
    # How long it took when it was computed.
    seconds: float
    reused: bool


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_identity(name: str) -> str:
    """A model on the hub is known by its name; one in a folder, by its content."""
    folder = Path(name)
    if not folder.is_dir():
        return name
    files = (path for path in folder.glob("[!.]*") if path.is_file())
    return digest({path.name: file_digest(path) for path in files})


def key_of(stage: str, inputs: Any) -> str:
    return digest([CACHE_FORMAT, stage, inputs])


def folder_of(stage: str, key: str) -> Path:
    return home() / "cache" / stage / Path(key).name


def find(stage: str, inputs: Any) -> Output | None:
    return read_output(folder_of(stage, key_of(stage, inputs)))


def read_output(folder: Path) -> Output | None:
    """The output stored there, unless it is absent or one of its files has been damaged or lost."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        if record.pop("digest") == digest(record) and all(
            _stamp(folder / name) == stamp or file_digest(folder / name) == checksum
            for name, (stamp, checksum) in record["files"].items()
        ):
            return Output(record["key"], folder, record["summary"], record["seconds"], reused=True)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        pass
    return None


def cached(stage: str, inputs: Any, build: Callable[[Path], dict[str, Any]]) -> Output:
    """The stored output, or else what `build` writes into the folder that it is given."""
    if output := find(stage, inputs):
        return output
    folder = folder_of(stage, key_of(stage, inputs))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if output := find(stage, inputs):
            return output
        shutil.rmtree(folder, ignore_errors=True)
        with drafting(folder.with_suffix(".draft")) as draft:
            started = time.perf_counter()
            summary = build(draft)
            seconds = time.perf_counter() - started
            files = {
                path.relative_to(draft).as_posix(): (_stamp(path), file_digest(path))
                for path in draft.rglob("*")
                if path.is_file()
            }
            record = {"format": CACHE_FORMAT, "key": folder.name, "inputs": inputs, "files": files}
            record |= {"summary": summary, "seconds": seconds}
            (draft / _RECORD).write_text(json.dumps(record | {"digest": digest(record)}, indent=2))
            draft.rename(folder)
    return Output(folder.name, folder, summary, seconds, reused=False)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder, cleared of what a killed process left, and removed afterwards. Hold a lock on it."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _stamp(path: Path) -> list[int]:
    """Spares reading a file that nobody has touched."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
