"""Graphs that the pipeline serves itself, one store each, under `<home>/graphs/<name>`."""

import json
import logging
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cypher.connection import Address, Connection
from cypher.errors import GraphError
from cypher.graph import Graph, GraphInfo, create_indexes
from cypher.server import discard, start
from cypher.store import USER, Store
from cypher.values import EdgeBatch, NodeBatch

# In nodes and edges.
_SMALL_IMPORT = 1_000_000
_log = logging.getLogger(__name__)


class ManagedGraph(Graph):
    """`graph.json` names the current store, so replacing a graph is one atomic rename."""

    def __init__(self, home: Path, name: str) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise GraphError(
                f"{name!r} cannot name a graph: use up to 100 letters, digits, '_', '.' and '-'."
            )
        self.name = name
        self._home = home.absolute()
        self._folder = self._home / "graphs" / name
        self._manifest_file = self._folder / "graph.json"

    @classmethod
    def all(cls, home: Path) -> list["ManagedGraph"]:
        return [cls(home, path.parent.name) for path in sorted(home.glob("graphs/*/graph.json"))]

    @property
    def store(self) -> Store:
        return Store(self._folder / self._manifest()["store"])

    def exists(self) -> bool:
        return self._manifest_file.exists()

    def info(self) -> GraphInfo:
        return GraphInfo.from_json(self._manifest()["info"])

    def address(self) -> Address:
        store = self.store
        try:
            return _address(store)
        except GraphError:
            if store == self.store:
                raise
        # An ingest replaced the store just then.
        return self.address()

    def start_soon(self) -> None:
        def attempt() -> None:
            # The first query meets the same fault, and reports it.
            with suppress(GraphError, OSError):
                self.address()

        threading.Thread(target=attempt, daemon=True).start()

    def connect(self) -> Connection:
        """Connect to the current store only: after a replacement, ids would mean other entities."""
        digest = self.info().digest

        def locate() -> Address:
            address = self.address()
            if self.info().digest != digest:
                raise GraphError(f"The graph {self.name!r} was replaced meanwhile. Run the command again.")
            return address

        return Connection(locate)

    def last_edit(self) -> str | None:
        position = self.store.write_position()
        return None if position == self._manifest()["position_after_ingest"] else position

    def may_hold_edits(self) -> bool:
        try:
            return self.last_edit() is not None
        except GraphError:
            # It is absent, or so damaged that replacing it is the only way on.
            return False

    @contextmanager
    def loading(self) -> Iterator[Path]:
        """Holds the graph's lock, and gives an empty folder beside its stores for the importer's files."""
        with self.locked():
            self._clear_leftovers()
            try:
                (self._folder / "import").mkdir(parents=True)
                yield self._folder / "import"
            finally:
                self._clear_leftovers()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whoever loads or drops the graph. It lies outside the folder, which a drop removes."""
        lock = FileLock(self._folder.with_name(f".{self.name}.lock"), is_singleton=True)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            _log.info("Waiting for another command that is loading the graph %s.", self.name)
            held = lock.acquire()
        with held:
            yield

    def bulk_load(
        self,
        info: GraphInfo,
        import_arguments: Sequence[str],
        nodes: Iterable[NodeBatch] = (),
        edges: Iterable[EdgeBatch] = (),
    ) -> None:
        """While `loading`: import beside the current store, and swap once the new one is complete.

        `nodes` holds further properties of the imported nodes, and `edges` further edges.
        """
        store = Store(self._folder / f"store-{secrets.token_hex(4)}")
        try:
            store.create(import_arguments, is_small=info.nodes + info.edges <= _SMALL_IMPORT)
            with Connection(lambda: _address(store)) as connection:
                create_indexes(connection, info)
                for node_batch in nodes:
                    connection.write("add_node_properties", **node_batch._asdict())
                for edge_batch in edges:
                    connection.write("create_edges", **edge_batch._asdict())
                # A batch whose reply was lost may have been applied twice.
                if connection.read("graph_size") != [[info.nodes, info.edges]]:
                    raise GraphError(f"The load of {self.name!r} was disturbed. Ingest it again.")
            manifest = {
                "info": asdict(info),
                "store": store.folder.name,
                "position_after_ingest": store.write_position(),
            }
            draft = self._manifest_file.with_suffix(".draft")
            with draft.open("w") as file:
                json.dump(manifest, file, indent=2)
                file.flush()
                # It must be on the disk before the old store is deleted.
                os.fsync(file.fileno())
        except BaseException:
            discard(store)
            raise
        draft.replace(self._manifest_file)

    def drop(self) -> None:
        """Also removes what a killed ingest or drop left of a graph."""
        with self.locked():
            if not self._folder.exists():
                raise self._missing()
            self._manifest_file.unlink(missing_ok=True)
            self._clear_leftovers()
            if self._folder.exists():
                shutil.rmtree(self._folder)

    def _clear_leftovers(self) -> None:
        """Delete all but the current store."""
        try:
            current = self.store if self.exists() else None
        except GraphError:
            # Without a readable manifest, any of the stores may be the graph.
            pass
        else:
            for store in map(Store, self._folder.glob("store-*")):
                if store != current:
                    discard(store)
        shutil.rmtree(self._folder / "import", ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self._manifest_file.read_bytes())
            GraphInfo.from_json(manifest["info"])
            return {key: manifest[key] for key in ("info", "store", "position_after_ingest")}
        except FileNotFoundError:
            raise self._missing() from None
        except (ValueError, KeyError, TypeError) as error:
            raise GraphError(f"{self._manifest_file} is damaged. Ingest the graph with --replace.") from error

    def _missing(self) -> GraphError:
        names = ", ".join(graph.name for graph in self.all(self._home)) or "none"
        return GraphError(
            f"There is no graph named {self.name!r} (ingested: {names}). See `pipeline ingest`."
        )


def _address(store: Store) -> Address:
    return Address(start(store).bolt_uri, USER, store.password, "neo4j")
