"""Starts, finds and stops a store's server. Commands share one server through its supervisor."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from cypher.errors import GraphError
from cypher.java import java_command
from cypher.store import HOST, Store

DEFAULT_IDLE_SECONDS = 900.0
_START_SECONDS = 300
_STOP_SECONDS = 120
_START_ATTEMPTS = 3
# Neo4j buffers each row whole in this memory, and no timeout stops it while it does.
_REPLY_MEMORY = "-XX:MaxDirectMemorySize=256m"


@dataclass(frozen=True)
class ServerState:
    pid: int
    # Tells our Java from a later process that was given the same id.
    created: float
    bolt_port: int
    http_port: int

    @property
    def bolt_uri(self) -> str:
        return f"bolt://{HOST}:{self.bolt_port}"

    @property
    def browser_url(self) -> str:
        return f"http://{HOST}:{self.http_port}/browser/?dbms={self.bolt_uri}"

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error, TypeError, ValueError):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.created) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def save(self, store: Store) -> None:
        draft = store.state_file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(store.state_file)

    @classmethod
    def load(cls, store: Store) -> "ServerState | None":
        with suppress(FileNotFoundError, ValueError, TypeError):
            return cls(**json.loads(store.state_file.read_text()))
        return None


def status(store: Store) -> ServerState | None:
    """The server, if it is ready for queries."""
    state = ServerState.load(store)
    alive = state and state.process() and _is_supervised(store) and not store.stop_request.exists()
    log = store.log.read_bytes() if alive else b""
    return state if b"Started." in log and b"shutdown initiated" not in log else None


def start(store: Store) -> ServerState:
    """The running server, started now if need be."""
    with control_lock(store):
        store.last_use.touch()
        for _ in range(_START_ATTEMPTS):
            if state := status(store) or _launch(store):
                # Again, so that the time that starting took does not count as idle.
                store.last_use.touch()
                return state
            # Another program can take a port between our choosing it and Neo4j binding it.
            if b"already in use" not in store.log.read_bytes():
                break
        raise store.failure("Neo4j did not start", store.log.read_bytes())


def stop(store: Store) -> None:
    with control_lock(store):
        _shut_down(store)


def discard(store: Store) -> None:
    """Delete a store, without waiting for its server to save anything."""
    with control_lock(store):
        # From now on it does not start again.
        store.password_file.unlink(missing_ok=True)
        if java := _own_java(store):
            with suppress(psutil.NoSuchProcess):
                java.kill()
        _shut_down(store)
    # The importer of a killed ingest may still be writing here. The next ingest or drop clears the rest.
    shutil.rmtree(store.folder, ignore_errors=True)


def terminate(process: psutil.Process) -> None:
    """Ask it to stop, and kill it if it does not."""
    deadline = time.monotonic() + _STOP_SECONDS
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.05)


def control_lock(store: Store) -> FileLock:
    return FileLock(store.folder / "control.lock")


def _is_supervised(store: Store) -> bool:
    try:
        with FileLock(store.running_lock, blocking=False):
            return False
    except Timeout:
        return True


def _own_java(store: Store) -> psutil.Process | None:
    state = ServerState.load(store)
    process = state.process() if state else None
    # The state file of a copied store names the original's server.
    with suppress(psutil.Error, OSError):
        if process and store.folder.samefile(process.cwd()):
            return process
    return None


def _shut_down(store: Store) -> None:
    store.stop_request.touch()
    with FileLock(store.running_lock):
        # Java outlives a supervisor that was killed.
        if orphan := _own_java(store):
            terminate(orphan)
        store.state_file.unlink(missing_ok=True)
        store.stop_request.unlink()


def idle_seconds() -> float:
    setting = os.environ.get("PIPELINE_IDLE_SECONDS") or DEFAULT_IDLE_SECONDS
    try:
        return float(setting)
    except ValueError:
        raise GraphError(f"PIPELINE_IDLE_SECONDS must be a number, not {setting!r}.") from None


def _launch(store: Store) -> ServerState | None:
    store.check_whole()
    _shut_down(store)
    arguments = [str(store.folder), str(idle_seconds()), *java_command(), _REPLY_MEMORY]
    with store.log.open("wb") as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-m", "cypher.supervisor", *arguments],
            # Not the user's folder, whose modules would shadow ours.
            cwd=Path(__file__).parents[1],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    while supervisor.poll() is None and time.monotonic() < deadline:
        if state := status(store):
            return state
        time.sleep(0.05)
    _shut_down(store)
    return None
