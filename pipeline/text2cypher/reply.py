"""What `text2cypher` returns. Importing it loads no model."""

from dataclasses import dataclass, field

DEFAULT_FACTS = 30
MAX_FACTS = 1000


@dataclass(frozen=True)
class Reading:
    """Another way to read a question."""

    reading: str
    cypher: str
    confidence: float
    # None if the query was not run.
    answer: list[str] | None = None


@dataclass(frozen=True)
class Reply:
    question: str
    # Names or values, ["12"] for a count, ["yes"] or ["no"]. Empty if declined, or if nothing matches.
    answer: list[str] = field(default_factory=list)
    # Where the answers are nodes, their source's ids.
    keys: list[str] = field(default_factory=list)
    cypher: str | None = None
    # The query in plain English.
    reading: str | None = None
    # The chance that the answer is right.
    confidence: float = 0.0
    # Why there is no answer.
    declined: str | None = None
    notes: list[str] = field(default_factory=list)
    alternatives: list[Reading] = field(default_factory=list)
    # The names of the nodes that the question was taken to be about.
    linked: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FactNode:
    name: str
    # Its source's id.
    key: str
    labels: list[str]


@dataclass(frozen=True)
class Fact:
    """A sentence that is true of the graph."""

    text: str
    # None for a node's properties, and for what a query computed.
    relation: str | None
    # A relationship's source and target, or the one node.
    nodes: list[FactNode]
    # Comparable within one question.
    score: float = 0.0
