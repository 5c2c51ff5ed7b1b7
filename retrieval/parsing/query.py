"""A query as a tree of clauses, rooted at the nodes that are asked for."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Any, NamedTuple

from retrieval.parsing.ontology import Field, Step

MAX_HOPS = 4


class Op(IntEnum):
    """What a query or a clause does. The shipped weights depend on these numbers."""

    # The heads of a query.
    LIST = 0
    COUNT = auto()
    TOTAL = auto()
    MEAN = auto()
    WHETHER = auto()
    # Return this attribute, group by it and return it, or count this hop's relationships.
    SHOW = auto()
    BY = auto()
    TIMES = auto()
    # Rank by an attribute.
    HIGHEST = auto()
    LOWEST = auto()
    # Rank or list these nodes by a measure.
    MOST = auto()
    FEWEST = auto()
    EACH = auto()
    LIMIT = auto()
    # The measure.
    COUNTED = auto()
    SUMMED = auto()
    AVERAGED = auto()
    # Conditions. A comparison without a field is one on the measure.
    HAS = auto()
    EQUAL = auto()
    ABOVE = auto()
    AT_LEAST = auto()
    BELOW = auto()
    AT_MOST = auto()
    CONTAINS = auto()
    STARTS = auto()
    ENDS = auto()
    FOLLOW = auto()


HEADS = (Op.LIST, Op.COUNT, Op.TOTAL, Op.MEAN, Op.WHETHER)
OUTPUTS = (Op.SHOW, Op.BY, Op.TIMES)
RANKINGS = (Op.HIGHEST, Op.LOWEST)
GROUPINGS = (Op.MOST, Op.FEWEST, Op.EACH)
MEASURES = (Op.COUNTED, Op.SUMMED, Op.AVERAGED)
COMPARISONS = (Op.EQUAL, Op.ABOVE, Op.AT_LEAST, Op.BELOW, Op.AT_MOST)
SEARCHES = (Op.CONTAINS, Op.STARTS, Op.ENDS)


class Clause(NamedTuple):
    """One thing that a query says of a node, or of the relationship by which it was reached."""

    op: Op
    field: Field | None = None
    # A `Mention`. In a training example that is not yet linked, the question's words for it.
    value: Any = None
    # Whether the value names another node, and stands for that node's own value of the field.
    of_other: bool = False
    # For `FOLLOW`, the hop, and what is said of its relationship and of the node that it reaches.
    step: Step | None = None
    clauses: tuple["Clause", ...] = ()
    negated: bool = False
    # Whether it is joined to the clause before it by "or".
    is_alternative: bool = False

    @property
    def is_filter(self) -> bool:
        return self.op == Op.FOLLOW or (self.op >= Op.HAS and self.field is not None)

    @property
    def is_grouping(self) -> bool:
        return self.op in GROUPINGS or (self.op in COMPARISONS and self.field is None)


class Query(NamedTuple):
    head: Op
    root: str
    clauses: tuple[Clause, ...] = ()


def walk(clauses: tuple[Clause, ...]) -> Iterator[Clause]:
    """The clauses at every depth."""
    for clause in clauses:
        yield clause
        yield from walk(clause.clauses)


def disjunctions(clauses: tuple[Clause, ...]) -> list[list[Clause]]:
    """The clauses in runs that are joined by "or". Most runs have one clause."""
    runs: list[list[Clause]] = []
    for clause in clauses:
        if clause.is_alternative:
            runs[-1].append(clause)
        else:
            runs.append([clause])
    return runs
