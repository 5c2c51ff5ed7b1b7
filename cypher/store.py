"""One Neo4j home folder: its settings, password, data and the files that coordinate its server."""

import hashlib
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cypher.errors import GraphError
from cypher.java import QUICK_START, class_archive, java_command

USER = "neo4j"
HOST = "127.0.0.1"
_SETTINGS = {
    "server.default_listen_address": HOST,
    "server.default_advertised_address": HOST,
    "dbms.security.auth_enabled": "true",
    "dbms.usage_report.enabled": "false",
    "client.allow_telemetry": "false",
    "server.bolt.telemetry.enabled": "false",
    "dbms.security.allow_csv_import_from_file_urls": "false",
    # An upper bound: pages are allocated as they are read.
    "server.memory.pagecache.size": "2g",
    # `write_position` relies on the log ending near where the last transaction ends.
    "db.tx_log.preallocate": "false",
    "db.tx_log.rotation.retention_policy": "keep_none",
    "db.transaction.monitor.check.interval": "250ms",
    # Otherwise a stop waits ten seconds for connections that are already closed.
    "internal.dbms.bolt.netty_server_shutdown_quiet_period": "0",
}
_LOG_HEAD_BYTES = 32_768
_NO_SPACE = re.compile("No space left|out of disk space|not enough space", re.IGNORECASE)
# With less, Java may not even have been able to log why it failed.
_MIN_FREE_BYTES = 2**20


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def password_file(self) -> Path:
        return self.folder / "password"

    @property
    def password(self) -> str:
        return self.password_file.read_text()

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    @property
    def running_lock(self) -> Path:
        """Held by the supervisor for as long as it lives."""
        return self.folder / "running.lock"

    @property
    def state_file(self) -> Path:
        return self.folder / "server.json"

    @property
    def stop_request(self) -> Path:
        return self.folder / "stop"

    @property
    def last_use(self) -> Path:
        return self.folder / "last-use"

    def create(self, import_arguments: Sequence[str], is_small: bool = False) -> None:
        """Fill a new store with `neo4j-admin database import full` and give it a random password."""
        self.folder.mkdir(mode=0o700, parents=True)
        self.write_settings({})
        password = secrets.token_hex(24)
        self.password_file.touch(mode=0o600)
        self.password_file.write_text(password)
        self._run_admin_tool(
            *[QUICK_START] * is_small,
            *("org.neo4j.cli.AdminTool", "database", "import", "full", "neo4j"),
            f"--additional-config={self.folder / 'conf' / 'neo4j.conf'}",
            *import_arguments,
        )
        self._trim_transaction_log()
        # Through an argument file, because other users can read a command line.
        arguments = self.folder / "arguments"
        arguments.write_text(f"org.neo4j.cli.AdminTool dbms set-initial-password {password}")
        self._run_admin_tool(QUICK_START, f"@{arguments}")
        arguments.unlink()

    def write_settings(self, extra: dict[str, str]) -> None:
        (self.folder / "conf").mkdir(exist_ok=True)
        lines = (f"{key}={value}\n" for key, value in (_SETTINGS | extra).items())
        (self.folder / "conf" / "neo4j.conf").write_text("".join(lines))

    def check_whole(self) -> None:
        """Raise if files are missing, since Neo4j would then serve a new, empty database."""
        self._transaction_log()
        if not (self.password_file.exists() and (self.folder / "data/databases/neo4j/neostore").exists()):
            raise self._damaged()

    def failure(self, what: str, java_output: bytes) -> GraphError:
        """Names a full disk, or else quotes the end of the output without its stack frames."""
        text = java_output.decode(errors="replace")
        if _NO_SPACE.search(text) or shutil.disk_usage(self.folder).free < _MIN_FREE_BYTES:
            advice = "Make room, and run the command again."
            return GraphError(f"{what}: the disk that holds {self.folder.parent} is full. {advice}")
        lines = [line[:400] for line in text.splitlines() if line.strip() and not line.startswith("\t")]
        return GraphError("\n".join([f"{what}:", *lines[-5:]]))

    def write_position(self) -> str:
        """A digest of the end of the transaction log. Every write moves it, and it needs no server."""
        with self._transaction_log().open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2 * _LOG_HEAD_BYTES))
            return hashlib.sha256(log.read()).hexdigest()

    def _transaction_log(self) -> Path:
        logs = (self.folder / "data" / "transactions" / "neo4j").glob("neostore.transaction.db.*")
        newest = max(logs, key=lambda path: int(path.suffix[1:]), default=None)
        if newest is None:
            raise self._damaged()
        return newest

    def _damaged(self) -> GraphError:
        return GraphError(f"The store in {self.folder} is damaged. Ingest the graph again with --replace.")

    def _trim_transaction_log(self) -> None:
        """Cut off the 256 MB of zeros that the importer appends, whatever `preallocate` says."""
        os.truncate(self._transaction_log(), _LOG_HEAD_BYTES)

    def _run_admin_tool(self, *arguments: str) -> None:
        home = {"NEO4J_HOME": str(self.folder), "NEO4J_CONF": str(self.folder / "conf")}
        with class_archive("admin") as archive:
            done = subprocess.run(
                [*java_command(), *archive, *arguments],
                cwd=self.folder,
                env=os.environ | home,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            if done.returncode:
                raise self.failure("Neo4j could not build the store", done.stdout)
