"""Graphs that the pipeline serves itself, one store each, under `<home>/graphs/<name>`."""

import json
import re
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from cypher import server
from cypher.connection import Address, Connection
from cypher.errors import GraphError
from cypher.graph import Graph, GraphInfo, create_indexes
from cypher.store import USER, Store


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
        # Whoever loads or drops the graph holds this. It lies outside the folder, which a drop removes.
        self.lock = FileLock(self._home / "graphs" / f".{name}.lock", is_singleton=True)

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
        return _address(self.store)

    def last_edit(self) -> str | None:
        position = self.store.write_position()
        return None if position == self._manifest()["position_after_ingest"] else position

    def bulk_load(self, info: GraphInfo, import_arguments: Sequence[str]) -> None:
        """Import beside the current store, and swap once the new one is indexed and serving."""
        with self.lock:
            store = Store(self._folder / f"store-{secrets.token_hex(4)}")
            try:
                store.create(import_arguments)
                with Connection(lambda: _address(store)) as connection:
                    create_indexes(connection, info)
                manifest = {
                    "info": asdict(info),
                    "store": store.folder.name,
                    "position_after_ingest": store.write_position(),
                }
                draft = self._manifest_file.with_suffix(".draft")
                draft.write_text(json.dumps(manifest, indent=2))
            except BaseException:
                _remove(store)
                raise
            draft.replace(self._manifest_file)
            self._remove_stores(keep=store)

    def drop(self) -> None:
        with self.lock:
            if not self.exists():
                raise self._missing()
            self._manifest_file.unlink()
            self._remove_stores(keep=None)
            shutil.rmtree(self._folder)

    def _remove_stores(self, keep: Store | None) -> None:
        for store in map(Store, self._folder.glob("store-*")):
            if store != keep:
                _remove(store)

    def _manifest(self) -> dict[str, Any]:
        try:
            return json.loads(self._manifest_file.read_text())
        except FileNotFoundError:
            raise self._missing() from None
        except ValueError as error:
            raise GraphError(f"{self._manifest_file} is damaged. Ingest the graph with --replace.") from error

    def _missing(self) -> GraphError:
        names = ", ".join(graph.name for graph in self.all(self._home)) or "none"
        return GraphError(
            f"There is no graph named {self.name!r} (ingested: {names}). See `pipeline ingest`."
        )


def _address(store: Store) -> Address:
    return Address(server.start(store).bolt_uri, USER, store.password, "neo4j")


def _remove(store: Store) -> None:
    if store.folder.exists():
        server.stop(store)
        shutil.rmtree(store.folder)
