"""The warm process. It answers one request at a time, and ends on request or when it is idle."""

import io
import json
import os
import secrets
import sys
import threading
import time
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue

import click
from filelock import FileLock

from pipeline.cli.errors import explained
from pipeline.cli.open_models import OpenModels
from pipeline.cli.process import configure
from pipeline.cli.warm import Files, Request

_POLL_SECONDS = 0.1
# How long the command that started it has, to write the state file and to connect.
_START_SECONDS = 10


class _Stream(io.TextIOBase):
    """One of the client's output streams."""

    encoding = "utf-8"

    def __init__(self, connection: Connection, name: str, is_terminal: bool) -> None:
        self._connection, self._name, self._is_terminal = connection, name, is_terminal

    def write(self, text: str) -> int:
        # click tells a text stream by its refusing bytes.
        if not isinstance(text, str):
            raise TypeError("This stream takes text.")
        self._connection.send((self._name, text))
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal


def work(files: Files, idle_seconds: float) -> None:
    key = secrets.token_bytes(32)
    waiting: SimpleQueue[tuple[Connection, Request]] = SimpleQueue()
    # The socket lies in a temporary folder that only its owner can enter.
    with FileLock(files.running_lock), Listener(family="AF_UNIX", backlog=64, authkey=key) as listener:
        print(json.dumps({"address": listener.address, "key": key.hex()}), flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        threading.Thread(target=_accept, args=(listener, waiting), daemon=True).start()
        with OpenModels() as models, suppress(Empty):
            _answer(models, *waiting.get(timeout=_START_SECONDS))
            last_use = time.monotonic()
            while not waiting.empty() or (
                files.state.exists() and time.monotonic() - last_use < idle_seconds
            ):
                with suppress(Empty):
                    _answer(models, *waiting.get(timeout=_POLL_SECONDS))
                    last_use = time.monotonic()


def _accept(listener: Listener, waiting: SimpleQueue[tuple[Connection, Request]]) -> None:
    while True:
        with suppress(EOFError, ConnectionError, AuthenticationError):
            connection = listener.accept()
            waiting.put((connection, connection.recv()))


def _answer(models: OpenModels, connection: Connection, request: Request) -> None:
    stdout, stderr = (_Stream(connection, name, request.is_terminal) for name in ("stdout", "stderr"))
    failure = None
    with connection, suppress(ConnectionError):
        try:
            with redirect_stdout(stdout), redirect_stderr(stderr), explained(), chdir(request.working_folder):
                models.call(*request.arguments)
        except click.ClickException as error:
            failure = error.message
        except Exception:
            failure = traceback.format_exc()
        connection.send(("done", failure))


if __name__ == "__main__":
    configure()
    work(Files.of(Path(sys.argv[1])), float(sys.argv[2]))
