"""What `text2cypher` returns. Importing it loads no model."""

from dataclasses import dataclass, field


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
