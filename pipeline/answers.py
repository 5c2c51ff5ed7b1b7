"""An answer, and the part of the graph behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Node:
    id: int
    name: str
    role: Literal["topic", "answer", "bridge"]
    # Comparable within one explanation.
    relevance: float


@dataclass(frozen=True)
class Edge:
    """An edge of the graph, pointing the way it does there. Its ends are node ids."""

    source: int
    relation: str
    target: int
    # From 0 to 1.
    attention: float


@dataclass(frozen=True)
class Heatmap:
    """Temporal attention: `values[row][column]`."""

    rows: list[str]
    columns: list[str]
    values: list[list[float]]


@dataclass(frozen=True)
class Explanation:
    # The names of the entities that were found in the text.
    linked: list[str]
    nodes: list[Node]
    edges: list[Edge]
    # Walks from a topic, the best first. A walk may follow an edge against its direction.
    chains: list[list[Edge]] = field(default_factory=list)
    heatmap: Heatmap | None = None

    def brief(self) -> "Explanation":
        """Without the nodes and edges that are on no chain."""
        edges = list(dict.fromkeys(edge for chain in self.chains for edge in chain))
        ends = {end for edge in edges for end in (edge.source, edge.target)}
        return replace(self, nodes=[node for node in self.nodes if node.id in ends], edges=edges)


def walk_as_text(names: Sequence[str], relations: Sequence[str], forward: Sequence[bool]) -> str:
    """Such as `crab -[AtLocation]-> sea <-[PartOf]- wave`."""
    arrows = (
        f"-[{name}]->" if ahead else f"<-[{name}]-" for name, ahead in zip(relations, forward, strict=True)
    )
    return " ".join([names[0], *(f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True))])
