"""What the rest of the pipeline knows of a graph, wherever it is served."""

import hashlib
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from cypher.connection import Address, Connection
from cypher.errors import GraphError

GRAPH_FORMAT = 2
# Neo4j's range index refuses values of about 8 kB.
MAX_INDEXED_NAME_BYTES = 8000


@dataclass(frozen=True)
class GraphInfo:
    """A graph as it was ingested."""

    source: str
    # Each source file's `name`, `bytes` and `sha256`.
    files: list[dict[str, Any]]
    nodes: int
    edges: int
    # Equal for equal content and retrieval hints, on any machine.
    digest: str
    longest_name_bytes: int
    # Rows left out, counted by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    # Retrieval follows no edge of these relations, and none that touches these nodes.
    ignored_relations: list[str] = field(default_factory=list)
    ignored_names: list[str] = field(default_factory=list)
    # For each label ("" for none), how many nodes were named by which property: 'title', 'name+surname', or
    # "" for those that have no name of their own. Empty where the source has plain names.
    names: dict[str, dict[str, int]] = field(default_factory=dict)
    # How the source was read: the roles of its columns, and what was left out.
    notes: list[str] = field(default_factory=list)
    # The first few of the source, as 'Ann -[KNOWS]-> Bob'.
    first_edges: list[str] = field(default_factory=list)
    format: int = GRAPH_FORMAT

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "GraphInfo":
        if fields["format"] > GRAPH_FORMAT:
            raise GraphError("A newer release stored this graph. Upgrade the pipeline to open it.")
        return cls(**fields)


class Graph(ABC):
    name: str

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def info(self) -> GraphInfo:
        """Raises `GraphError` unless the graph is completely loaded."""

    @abstractmethod
    def address(self) -> Address: ...

    @abstractmethod
    def drop(self) -> None: ...

    @abstractmethod
    def last_edit(self) -> str | None:
        """A token that moves with every write; None only if there has been none since the ingest."""

    @abstractmethod
    def may_hold_edits(self) -> bool:
        """Whether replacing the graph could lose something that was written since the ingest."""

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other loads and drops waiting, where the graph has a lock for that."""
        return nullcontext()

    def start_soon(self) -> None:  # noqa: B027
        """Start the graph's server in the background, if it is ours to start."""

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.info().digest} {self.last_edit()}".encode()).hexdigest()[:32]

    def connect(self) -> Connection:
        self.info()
        return Connection(self.address)


def create_indexes(connection: Connection, info: GraphInfo) -> None:
    connection.write("create_id_constraint")
    if info.longest_name_bytes <= MAX_INDEXED_NAME_BYTES:
        connection.write("create_name_index")
    connection.read("await_indexes")


def refuse_shared_ids(connection: Connection) -> None:
    """Raise if two entities share an id, since retrieval would merge them."""
    for (shared,) in connection.read("shared_id"):
        raise GraphError(
            f"Several entities have the id {shared}. Change or remove it on all but one of them, "
            "with `pipeline cypher --write`."
        )
