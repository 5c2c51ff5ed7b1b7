"""Ingests a built-in graph into a managed store when it is first needed."""

import json
import logging
import shlex
from pathlib import Path

from filelock import FileLock

from cypher.graph import Graph
from cypher.managed import ManagedGraph
from pipeline.errors import PipelineError
from pipeline.graphs import find_graph
from pipeline.storage.cache import digest, file_digest, file_stamp
from pipeline.storage.locations import home
from pipeline.storage.published import PUBLISHED_GRAPHS, SOURCE_OF, local_files, published_files

log = logging.getLogger(__name__)


def available_graph(name: str, uri: str | None) -> Graph:
    """The graph to read. A built-in one is ingested if it is absent, and is never replaced."""
    graph = find_graph(name, uri)
    if name and not graph.exists():
        ensure_graph(graph, name)
    return graph


def ensure_graph(graph: Graph, name: str) -> bool:
    """Ingest a built-in graph if it is absent, or if only its files have changed. True if it did."""
    if name not in PUBLISHED_GRAPHS and name not in SOURCE_OF:
        return False
    if not isinstance(graph, ManagedGraph):
        if not graph.exists():
            source = (
                shlex.join([SOURCE_OF[name], *map(str, published_files(name))]) if name in SOURCE_OF else name
            )
            raise PipelineError(
                f"{graph.name} holds no finished graph, and only `ingest` loads one into your own server: "
                f"pipeline ingest {source} --uri URI"
            )
        return False
    record = home() / "cache" / "ingest" / f"{digest([graph.name, name])}.json"
    record.parent.mkdir(parents=True, exist_ok=True)
    if graph.exists() and not _has_new_files(graph, name, record):
        return False
    # Asked again under the locks, because another command may have ingested it meanwhile.
    with FileLock(record.with_suffix(".lock")), graph.locked():
        exists = graph.exists()
        if exists and not _has_new_files(graph, name, record):
            return False
        from ingest.sources import ingest

        files = published_files(name)
        log.info(
            "ingest: %s from %s",
            name,
            ", ".join(path.name for path in files) if len(files) < 6 else f"{len(files)} files",
        )
        ingest(graph, SOURCE_OF.get(name, name), files, replace=exists)
        record.write_text(json.dumps({"fingerprint": graph.fingerprint(), "stamps": _stamps(files)}))
        return True


def _has_new_files(graph: Graph, name: str, record: Path) -> bool:
    try:
        ingested = json.loads(record.read_text())
    except (FileNotFoundError, ValueError):
        return False
    files = local_files(name)
    if files is None or _stamps(files) == ingested["stamps"]:
        return False
    if set(map(file_digest, files)) == {file["sha256"] for file in graph.info().files}:
        record.write_text(json.dumps(ingested | {"stamps": _stamps(files)}))
        return False
    if graph.fingerprint() != ingested["fingerprint"]:
        log.warning("The files of %s have changed, but so has the graph, so it is used as it is.", name)
        return False
    return True


def _stamps(files: list[Path]) -> list[list[int]]:
    return list(map(file_stamp, files))
