"""The background process that owns one Neo4j server and stops it on request or when it is idle."""

import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from cypher.java import class_archive
from cypher.server import ServerState, control_lock, terminate
from cypher.store import HOST, Store

_POLL_SECONDS = 0.2


def supervise(store: Store, idle_seconds: float, java: list[str]) -> None:
    with FileLock(store.running_lock), class_archive("server") as archive:
        bolt_port, http_port = _free_ports()
        store.write_settings(
            {
                f"server.{connector}.{kind}_address": f"{HOST}:{port}"
                for connector, port in (("bolt", bolt_port), ("http", http_port))
                for kind in ("listen", "advertised")
            }
        )
        options = [f"--home-dir={store.folder}", f"--config-dir={store.folder / 'conf'}", "--console-mode"]
        server = psutil.Popen(
            [*java, *archive, "org.neo4j.server.CommunityEntryPoint", *options], cwd=store.folder
        )
        try:
            state = ServerState(server.pid, server.create_time(), bolt_port, http_port)
            state.save(store)
            # The state file vanishes when someone deletes the graph's folder.
            while server.poll() is None and store.state_file.exists() and not store.stop_request.exists():
                time.sleep(_POLL_SECONDS)
                _stop_if_idle(store, server, bolt_port, idle_seconds)
        finally:
            terminate(server)
            server.wait()
            store.state_file.unlink(missing_ok=True)
        # A server that was killed, or never started, leaves no archive that is worth keeping.
        if server.returncode not in (0, 128 + signal.SIGTERM) or b"Stopped." not in store.log.read_bytes():
            raise SystemExit(1)


def _free_ports() -> tuple[int, int]:
    with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def _stop_if_idle(store: Store, server: psutil.Process, bolt_port: int, idle_seconds: float) -> None:
    def is_idle() -> bool:
        return time.time() - store.last_use.stat().st_mtime > idle_seconds

    if not is_idle():
        return
    # Under the lock, so that no command is handed a server that is about to stop.
    with suppress(Timeout), control_lock(store).acquire(blocking=False):
        clients = (link for link in server.net_connections() if link.status == psutil.CONN_ESTABLISHED)
        if any(link.laddr and link.laddr.port == bolt_port for link in clients):
            store.last_use.touch()
        elif is_idle():
            store.stop_request.touch()


if __name__ == "__main__":
    supervise(Store(Path(sys.argv[1])), float(sys.argv[2]), sys.argv[3:])
