"""Finds, starts and stops the warm process, which keeps torch and the models loaded between commands."""

import hashlib
import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, NamedTuple

import click
from filelock import FileLock

from pipeline.cli.open_models import OpenModels, file_stamps
from pipeline.namesakes import PACKAGES, ROOT
from pipeline.storage.locations import home

# The variables that start so can change an answer, or whether there is one.
_SETTINGS = (
    *("PIPELINE_", "NEO4J_", "HF_", "TRANSFORMERS_", "SENTENCE_TRANSFORMERS_", "TORCH", "CUDA_", "OMP_"),
    *("PATH", "PYTHON", "JAVA_", "LD_", "XDG_", "TZ", "SSL_", "REQUESTS_", "HTTP", "NO_PROXY"),
)
_ATTEMPTS = 3


class Files(NamedTuple):
    """In a folder that only its owner can enter."""

    # The socket's address and key. The process ends once this is deleted.
    state: Path
    # Held by the process for as long as it lives.
    running_lock: Path
    control_lock: Path
    log: Path

    @classmethod
    def of(cls, folder: Path) -> "Files":
        return cls(*(folder / name for name in ("process.json", "running.lock", "control.lock", "log")))


class Request(NamedTuple):
    # Those of `OpenModels.call`.
    arguments: tuple[Any, ...]
    working_folder: Path
    is_terminal: bool


@contextmanager
def open_model(options: dict[str, Any]) -> Iterator[Callable[..., None]]:
    """Gives `OpenModels.call` for these options. What it prints appears here, wherever it runs."""
    # A user's own class can change at any time, and is found on this process's path.
    if options.get("model") or os.environ.get("PIPELINE_WARM") == "0":
        with OpenModels() as models:
            yield partial(models.call, options)
    else:
        yield partial(_call, options)


def stop() -> None:
    """It first finishes the question that it is answering."""
    if (folder := home() / "warm").is_dir():
        with FileLock(Files.of(folder).control_lock):
            _shut_down(Files.of(folder))


def _call(*arguments: Any) -> None:
    request, identity = Request(arguments, Path.cwd(), sys.stderr.isatty()), _identity()
    (folder := home() / "warm").mkdir(mode=0o700, parents=True, exist_ok=True)
    files = Files.of(folder)
    # It may go idle, or be replaced by another command, at any moment.
    for _ in range(_ATTEMPTS):
        with suppress(EOFError, ConnectionError), _connect(files, identity) as connection:
            connection.send(request)
            printed = []
            while (message := connection.recv())[0] != "done":
                if message[0] == "stdout":
                    printed.append(message[1])
                else:
                    click.echo(message[1], nl=False, err=True)
            break
    else:
        raise click.ClickException(
            f"The process that answers has stopped, perhaps for lack of memory. See {files.log}. "
            "With PIPELINE_WARM=0, the command answers by itself."
        )
    click.echo("".join(printed), nl=False)
    if message[1] is not None:
        raise click.ClickException(message[1])


def _connect(files: Files, identity: str) -> Connection:
    def to(state: dict[str, str]) -> Connection:
        # Each side proves that it has the key before either reads anything else.
        return Client(state["address"], authkey=bytes.fromhex(state["key"]))

    with FileLock(files.control_lock):
        with suppress(OSError, EOFError, ValueError, KeyError, AuthenticationError):
            if (state := json.loads(files.state.read_bytes()))["identity"] == identity:
                return to(state)
        _shut_down(files)
        state = _launch(files) | {"identity": identity}
        files.state.touch(mode=0o600)
        files.state.write_text(json.dumps(state))
        return to(state)


def _launch(files: Files) -> dict[str, str]:
    from cypher.server import idle_seconds

    with files.log.open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "pipeline.cli.worker", str(files.state.parent), str(idle_seconds())],
            # Not the user's folder, whose modules would shadow ours.
            cwd=ROOT,
            env=os.environ | {"PIPELINE_HOME": str(home())},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    assert process.stdout
    with process.stdout:
        if not (line := process.stdout.readline()):
            raise EOFError
    return json.loads(line)


def _shut_down(files: Files) -> None:
    files.state.unlink(missing_ok=True)
    with FileLock(files.running_lock):
        pass


def _identity() -> str:
    """Changes with the code, the installed libraries and the settings."""
    code = [stamp for package in PACKAGES for stamp in file_stamps(ROOT / package, skipped="__pycache__")]
    libraries = sys.executable, Path(sysconfig.get_path("purelib")).stat().st_mtime_ns
    settings = sorted(item for item in os.environ.items() if item[0].upper().startswith(_SETTINGS))
    return hashlib.sha256(ascii([code, libraries, settings]).encode()).hexdigest()
