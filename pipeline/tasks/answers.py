"""An answer, and the part of the graph behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cypher.connection import edges_query, node_query
from pipeline.datasets.questions import Question
from retrieval.properties import VALUE_IDS, Properties, Triple, as_pattern

# Of a longer answer's names, only the first are explained.
MAX_CHAINS = 1000


@dataclass(frozen=True)
class Node:
    id: int
    name: str
    role: Literal["topic", "answer", "bridge"]
    # Comparable within one explanation.
    relevance: float
    labels: list[str] = field(default_factory=list)
    properties: Properties = field(default_factory=dict)
    # For an open question: its dates, from its properties and from its edges to dates.
    dates: Properties = field(default_factory=dict)

    @property
    def is_value(self) -> bool:
        """Whether it stands for the value of a property, and so is no node of the graph."""
        return self.id < VALUE_IDS


@dataclass(frozen=True)
class Edge:
    """An edge of the graph, pointing the way it does there. Its ends are node ids."""

    source: int
    relation: str
    target: int
    # From 0 to 1.
    attention: float
    properties: Properties = field(default_factory=dict, hash=False)

    @property
    def triple(self) -> Triple:
        return self.source, self.relation, self.target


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
    facts: list[str] = field(default_factory=list)
    # Walks on the best chain's path that lost to it, where dates may have decided that.
    rivals: list[list[Edge]] = field(default_factory=list)
    # The relations and the properties that hold dates.
    date_fields: list[str] = field(default_factory=list)

    def brief(self) -> "Explanation":
        """Without the nodes and edges that are on no chain."""
        edges = list(dict.fromkeys(edge for chain in self.chains for edge in chain))
        ends = {end for edge in edges for end in (edge.source, edge.target)}
        return replace(self, nodes=[node for node in self.nodes if node.id in ends], edges=edges, rivals=[])


def walk_as_text(names: Sequence[str], relations: Sequence[str], forward: Sequence[bool]) -> str:
    """Such as `crab -[AtLocation]-> sea <-[PartOf]- wave`."""
    arrows = (
        f"-[{name}]->" if ahead else f"<-[{name}]-" for name, ahead in zip(relations, forward, strict=True)
    )
    return " ".join([names[0], *(f"{arrow} {name}" for arrow, name in zip(arrows, names[1:], strict=True))])


def chain_as_text(chain: Sequence[Edge], nodes: Sequence[Node]) -> str:
    by_id = {node.id: node for node in nodes}
    first = chain[0]
    if len(chain) > 1:
        starts_at_source = first.target in (chain[1].source, chain[1].target)
    else:
        starts_at_source = by_id[first.source].role == "topic" or by_id[first.target].role != "topic"
    walk = [first.source if starts_at_source else first.target]
    forward = []
    for edge in chain:
        forward.append(edge.source == walk[-1])
        walk.append(edge.target if forward[-1] else edge.source)
    return walk_as_text(
        [by_id[id].name + as_pattern(by_id[id].dates) for id in walk],
        [edge.relation + as_pattern(edge.properties) for edge in chain],
        forward,
    )


def _is_dated(chain: Sequence[Edge], why: Explanation) -> bool:
    dated = {node.id for node in why.nodes if node.dates and node.role != "topic"}
    return any(
        {edge.source, edge.target} & dated or edge.properties.keys() & why.date_fields for edge in chain
    )


@dataclass(frozen=True)
class Answer:
    question: str
    # The choice's text, or for an open question a list of names, the best first.
    answer: str | list[str]
    # Of each choice, or of the best few names.
    probabilities: dict[str, float]
    linked: list[str]
    # The chains, as text.
    reasoning: list[str]
    # A query that returns the chains' edges; None where there are no chains.
    cypher: str | None
    nodes: list[Node]
    edges: list[Edge]
    chains: list[list[Edge]]
    heatmap: Heatmap | None
    # The facts that were retrieved from text, the nearest first.
    facts: list[str]
    # What the reader should know before trusting the answer.
    notes: list[str]
    # Dated walks on the same path as the reasoning, which were passed over.
    passed_over: list[str] = field(default_factory=list)

    def described_nodes(self, limit: int = 20) -> list[Node]:
        """The first nodes on the chains, or else the linked ones, that have labels or properties."""
        ends = {end for chain in self.chains for edge in chain for end in (edge.source, edge.target)}
        shown = (node for node in self.nodes if (node.id in ends if ends else node.role != "bridge"))
        return [node for node in shown if node.labels or node.properties][:limit]

    @classmethod
    def of(cls, question: Question, prediction: dict[str, Any], why: Explanation) -> "Answer":
        texts = dict(zip(question.labels, question.choices, strict=True))
        probabilities = {texts.get(key, key): value for key, value in prediction["probabilities"].items()}
        notes = list(prediction.get("notes", ()))
        if not why.linked:
            if texts or not notes:
                consequence = "the answer rests on the text alone" if texts else "there is no answer"
                notes.append(f"No entity was linked, so {consequence}.")
        elif texts and all(node.role != "answer" for node in why.nodes):
            notes.append("The graph has no entity for this choice, so it was chosen by its text.")
        elif not why.chains:
            notes.append("No chain of edges that the model used leads from the question to the answer.")
        elif not texts and (shown := len(why.chains)) == MAX_CHAINS < len(prediction["prediction"]):
            notes.append(
                f"The reasoning covers the first {shown:,} of {len(prediction['prediction']):,} answers."
            )
        edges = list(dict.fromkeys(edge.triple for edge in why.brief().edges if edge.target >= VALUE_IDS))
        # Without an edge, the answers are values of the topic's own properties.
        cypher = edges_query(edges) if edges else node_query(why.chains[0][0].source) if why.chains else None
        return cls(
            question=question.text,
            answer=texts[prediction["prediction"]] if texts else prediction["prediction"],
            probabilities=probabilities,
            linked=why.linked,
            reasoning=[chain_as_text(chain, why.nodes) for chain in why.chains],
            cypher=cypher,
            nodes=why.nodes,
            edges=why.edges,
            chains=why.chains,
            heatmap=why.heatmap,
            facts=why.facts,
            notes=notes,
            passed_over=[chain_as_text(chain, why.nodes) for chain in why.rivals if _is_dated(chain, why)],
        )
