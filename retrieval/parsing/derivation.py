"""Builds a query one action at a time. Only actions that keep it valid are offered."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from retrieval.parsing.mentions import Mention
from retrieval.parsing.ontology import Field, Ontology, Step
from retrieval.parsing.query import (
    COMPARISONS,
    GROUPINGS,
    HEADS,
    MAX_HOPS,
    MEASURES,
    OUTPUTS,
    RANKINGS,
    SEARCHES,
    Clause,
    Op,
    Query,
    disjunctions,
    walk,
)

MAX_OUTPUTS = 4
MAX_ACTIONS = 40


class Move(IntEnum):
    """The actions that are not an `Op`."""

    ROOT = len(Op)
    NOT = auto()
    OR = auto()
    # Closes a hop, or the query.
    END = auto()
    # A comparison on the measure.
    HAVING = auto()


class Action(NamedTuple):
    op: int
    field: Field | None = None
    mention: Mention | None = None
    of_other: bool = False
    step: Step | None = None
    root: str | None = None

    @property
    def group(self) -> int:
        """What `State.allowed` lists."""
        return Move.HAVING if self.op in COMPARISONS and self.field is None else self.op


class Frame(NamedTuple):
    """A node whose clauses are being chosen."""

    type: str
    # The clause that leads to it.
    hop: Clause | None = None
    clauses: tuple[Clause, ...] = ()


_FILTERS = frozenset((Op.HAS, *COMPARISONS, *SEARCHES, Op.FOLLOW))


class State(NamedTuple):
    head: Op | None = None
    frames: tuple[Frame, ...] = ()
    history: tuple[Action, ...] = ()
    # Set by the last action.
    query: Query | None = None

    def allowed(self) -> set[int]:
        """The groups of action that may come next."""
        if not self.frames:
            return set(HEADS) if self.head is None else {Move.ROOT}
        depth, clauses = len(self.frames) - 1, self.frames[-1].clauses
        allowed: set[int] = {op for op in _FILTERS if op != Op.FOLLOW or depth < MAX_HOPS}
        if self.history[-1].op == Move.NOT:
            return allowed
        allowed.add(Move.NOT)
        if self.history[-1].op == Move.OR:
            return allowed
        if clauses and all(clause.is_filter for clause in walk(clauses[-1:])):
            allowed.add(Move.OR)
        done = [action.group for action in self.history]
        outputs = sum(group in OUTPUTS for group in done)
        is_grouping = any(clause.is_grouping for frame in self.frames for clause in frame.clauses)
        needs_measure = is_grouping and not any(group in MEASURES for group in done)
        needs_output = not depth and self.head in (Op.TOTAL, Op.MEAN) and not outputs
        if not needs_output and not (needs_measure and any(clause.is_grouping for clause in clauses)):
            allowed.add(Move.END)
        if any(frame.hop and (frame.hop.negated or frame.hop.is_alternative) for frame in self.frames):
            return allowed
        # A node is not measured by itself, unless several are grouped by a value.
        if needs_measure and (Op.BY in done or not any(clause.is_grouping for clause in clauses)):
            allowed.update(MEASURES)
        if not any(group in (*RANKINGS, *GROUPINGS, Move.HAVING) for group in done):
            allowed.update((*RANKINGS, Op.MOST, Op.FEWEST, Move.HAVING))
            allowed.update([Op.EACH] if self.head == Op.LIST and not depth else [])
        elif done[-1] in (*RANKINGS, Op.MOST, Op.FEWEST):
            allowed.add(Op.LIMIT)
        room = {Op.LIST: MAX_OUTPUTS, Op.WHETHER: 0}.get(self.head or Op.LIST, 1)
        if depth < 2 and outputs < room and Op.BY not in done:
            allowed.add(Op.SHOW)
            allowed.update([Op.BY] if not depth and not outputs and self.head in (Op.LIST, Op.COUNT) else [])
            allowed.update([Op.TIMES] if depth and self.head == Op.COUNT else [])
        return allowed

    def after(self, action: Action) -> "State":
        state = self._replace(history=(*self.history, action))
        if action.op in HEADS:
            return state._replace(head=Op(action.op))
        if action.root is not None:
            return state._replace(frames=(Frame(action.root),))
        if action.op in (Move.NOT, Move.OR):
            return state
        if action.op == Move.END:
            *frames, (root, hop, clauses) = self.frames
            if hop is None:
                return state._replace(query=Query(self.head or Op.LIST, root, clauses))
            return state._replace(frames=tuple(frames))._with(hop._replace(clauses=clauses))
        last, earlier = self.history[-1].op, self.history[-2].op
        clause = Clause(
            Op(action.op),
            action.field,
            action.mention,
            action.of_other,
            action.step,
            negated=last == Move.NOT,
            is_alternative=last == Move.OR or (last == Move.NOT and earlier == Move.OR),
        )
        if action.step:
            return state._replace(frames=(*self.frames, Frame(action.step.target, clause)))
        return state._with(clause)

    def _with(self, clause: Clause) -> "State":
        *frames, frame = self.frames
        return self._replace(frames=(*frames, frame._replace(clauses=(*frame.clauses, clause))))


def actions_of(query: Query) -> list[Action]:
    """The actions that build a query whose values are mentions."""
    return [Action(query.head), Action(Move.ROOT, root=query.root), *_actions(query.clauses)]


def _actions(clauses: tuple[Clause, ...]) -> Iterator[Action]:
    for clause in clauses:
        yield from [Action(Move.OR)] * clause.is_alternative + [Action(Move.NOT)] * clause.negated
        yield Action(clause.op, clause.field, clause.value, clause.of_other, clause.step)
        if clause.step:
            yield from _actions(clause.clauses)
    yield Action(Move.END)


def in_order(query: Query) -> Query:
    """The one spelling of a query: outputs, ranking, conditions, then hops, each in the question's order."""
    return query._replace(clauses=_in_order(query.clauses))


def without_name(query: Query, ontology: Ontology) -> Query:
    """To ask for the names of nodes is to ask for the nodes."""
    outputs = [clause for clause in walk(query.clauses) if clause.op in OUTPUTS]
    if query.head == Op.LIST and len(outputs) == 1 and outputs[0].op == Op.SHOW and outputs[0].field:
        attribute = ontology.attributes[outputs[0].field]
        if attribute.is_name and not attribute.is_list:
            return query._replace(clauses=tuple(clause for clause in query.clauses if clause != outputs[0]))
    return query


def _in_order(clauses: tuple[Clause, ...]) -> tuple[Clause, ...]:
    def place(run: list[Clause]) -> tuple[object, ...]:
        first = run[0]
        starts = [clause.value.start for clause in walk(tuple(run)) if clause.value]
        if first.is_filter:
            return (
                4 + (first.op == Op.FOLLOW),
                min(starts, default=10**6),
                first.step or (),
                first.field or (),
            )
        return (
            0 if first.op in OUTPUTS else 2 if first.op == Op.LIMIT else 3 if first.op in MEASURES else 1,
        )

    ordered = tuple(clause._replace(clauses=_in_order(clause.clauses)) for clause in clauses)
    return tuple(clause for run in sorted(disjunctions(ordered), key=place) for clause in run)
