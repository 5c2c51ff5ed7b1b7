"""Each stage's output, stored under a key made of its inputs' content and its settings."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.locations import home

# Raise this when a stage's files or results change: it is part of every key.
CACHE_FORMAT = 1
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


def find(stage: str, inputs: Any) -> Output | None:
    return find_by_key(stage, _folder(stage, inputs).name)


def find_by_key(stage: str, key: str) -> Output | None:
    """The stored output, unless it is absent or one of its files has been cut or lost."""
    folder = home() / "cache" / stage / Path(key).name
    try:
        record = json.loads((folder / _RECORD).read_text())
        if all((folder / name).stat().st_size == size for name, size in record["files"].items()):
            return Output(folder.name, folder, record["summary"], record["seconds"], reused=True)
    except (FileNotFoundError, ValueError, KeyError):
        pass
    return None


def cached(stage: str, inputs: Any, build: Callable[[Path], dict[str, Any]]) -> Output:
    """The stored output, or else what `build` writes into the folder that it is given."""
    if output := find(stage, inputs):
        return output
    folder = _folder(stage, inputs)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if output := find(stage, inputs):
            return output
        draft = folder.with_suffix(".draft")
        for leftover in (draft, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        started = time.perf_counter()
        summary = build(draft)
        seconds = time.perf_counter() - started
        files = {
            str(path.relative_to(draft)): path.stat().st_size for path in draft.rglob("*") if path.is_file()
        }
        record = {
            "format": CACHE_FORMAT,
            "inputs": inputs,
            "summary": summary,
            "seconds": seconds,
            "files": files,
        }
        (draft / _RECORD).write_text(json.dumps(record, indent=2))
        draft.rename(folder)
    return Output(folder.name, folder, summary, seconds, reused=False)


def _folder(stage: str, inputs: Any) -> Path:
    return home() / "cache" / stage / digest([CACHE_FORMAT, stage, inputs])
