"""The actions open to a parser at each state, with the features by which it scores them."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from cypher.kinds import Kind
from retrieval.parsing.derivation import Action, Move, State
from retrieval.parsing.literals import Literal
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.ontology import CALENDAR, ORDERED, Attribute, Direction, Ontology
from retrieval.parsing.query import COMPARISONS, GROUPINGS, HEADS, MAX_HOPS, RANKINGS, SEARCHES, Op
from retrieval.parsing.terms import GLUE, MAX_DISTANCE, Terms
from retrieval.parsing.values import Match, ValueIndex

_KINDS = [Kind.TEXT, Kind.NUMBER, Kind.YEAR, Kind.DATE, Kind.TIME, Kind.BOOLEAN]
# A hop's symbol tells its direction.
HOP_SYMBOLS = {Direction.OUT: Op.FOLLOW, Direction.IN: Move.HAVING + 1, Direction.BOTH: Move.HAVING + 2}
SYMBOLS = Move.HAVING + 3
_MAX_TARGETS = 8


class Fit(IntEnum):
    """How a mention fits an attribute, if not by a `Match`."""

    NONE = len(Match)
    STORED = auto()
    IN_RANGE = auto()
    OUT_OF_RANGE = auto()
    OF_OTHER = auto()
    MANY_PARTS = auto()
    BETWEEN_LIKE_TYPES = auto()


class Column(IntEnum):
    """A choice's row of numbers. Those from `SYMBOL` on are categories, of the sizes in `CATEGORIES`."""

    TERM = 0
    # The term of the node that a hop reaches, or of an attribute's owner.
    OWNER = auto()
    # The type of the node that is then current.
    TYPE = auto()
    # Counted from 1.
    MENTION = auto()
    GROUP = auto()
    SYMBOL = auto()
    FIT = auto()
    KIND = auto()
    # Whether the mention has a better match elsewhere, or the hop has rivals between the same types.
    RIVALS = auto()
    # The rest depend on the state.
    DEPTH = auto()
    TERM_USES = auto()
    OWNER_USES = auto()
    NEAREST_MENTION = auto()
    FURTHEST_MENTION = auto()
    APPROACH = auto()
    UNUSED = auto()
    PLACE = auto()


CATEGORIES = (SYMBOLS, max(Fit) + 1, 2 * (len(_KINDS) + 4), 3, MAX_HOPS + 2, 3, 3, 6, 6, 3, 4, 5)


class Choices(NamedTuple):
    actions: Sequence[Action]
    # [actions, len(Column)]
    rows: np.ndarray


class ActionSpace:
    """The actions that a schema offers whatever the question."""

    def __init__(self, ontology: Ontology, index: ValueIndex) -> None:
        self.ontology, self.index, self.terms = ontology, index, Terms(ontology)
        self._at: dict[tuple[str, str | None], Choices] = {}
        self.opening = self.table(
            [*map(Action, HEADS), *(Action(Move.ROOT, root=name) for name in ontology.types)]
        )

    def at(self, name: str, relation: str | None) -> Choices:
        """The actions at a node of this type, which was reached by `relation`."""
        if (name, relation) not in self._at:
            self._at[name, relation] = self.table(list(self._actions(name, relation)), name)
        return self._at[name, relation]

    def in_scope(self, name: str, relation: str | None) -> list[Attribute]:
        return self.ontology.attributes_of(name) + self.ontology.attributes_of(relation or "", True)

    def table(self, actions: list[Action], name: str = "", mentions: Sequence[Mention] = ()) -> Choices:
        rows = np.zeros((len(actions), len(Column)), np.int64)
        if actions:
            rows[:, : Column.DEPTH] = [self._row(action, name, mentions) for action in actions]
        return Choices(actions, rows)

    def _actions(self, name: str, relation: str | None) -> Iterator[Action]:
        yield from map(Action, (Move.END, Move.NOT, Move.OR, *GROUPINGS, Op.COUNTED, Op.TIMES))
        yield from (Action(Op.FOLLOW, step=step) for step in self.ontology.steps[name])
        for attribute in self.in_scope(name, relation):
            ops = [Op.HAS]
            if not attribute.bounds:
                ops += [Op.SHOW] if attribute.field.on_relation or not relation else []
                ops += [] if relation else [Op.BY]
                ops += RANKINGS if attribute.kind in ORDERED else []
                ops += (Op.SUMMED, Op.AVERAGED) if attribute.kind == Kind.NUMBER else []
            yield from (Action(op, attribute.field) for op in ops)

    def _row(self, action: Action, name: str, mentions: Sequence[Mention]) -> tuple[int, ...]:
        terms, term, owner, symbol, kind, rivals = self.terms, GLUE, GLUE, action.op, 0, 0
        fit: int = Fit.NONE
        if action.root is not None:
            name = action.root
            term = owner = terms.of_type[name]
        if step := action.step:
            term, owner, symbol = (
                terms.of_relation[step.relation],
                terms.of_type[step.target],
                HOP_SYMBOLS[step.direction],
            )
            rivals = min(
                2,
                len({other.relation for other in self.ontology.steps[name] if other.target == step.target})
                - 1,
            )
            fit, name = Fit.BETWEEN_LIKE_TYPES if step.target == name else fit, step.target
        if action.field:
            attribute = self.ontology.attributes[action.field]
            term, owner, kind = terms.of_field[action.field], terms.of_owner(action.field), _kind(attribute)
            if action.mention:
                fit = Fit.OF_OTHER if action.of_other else self._fit(attribute, action.mention)
                link = (
                    action.mention.link_to_node(name)
                    if action.of_other
                    else action.mention.link(action.field)
                )
                rivals = (
                    2 if link and link.match > action.mention.match else int(len(action.mention.links) > 1)
                )
        mention = mentions.index(action.mention) + 1 if action.mention else 0
        return term, owner, terms.type_index.get(name, 0), mention, action.group, symbol, fit, kind, rivals

    def _fit(self, attribute: Attribute, mention: Mention) -> int:
        if link := mention.link(attribute.field):
            return link.match if link.values else Fit.MANY_PARTS
        literal, known = mention.literal, self.index.numbers.get(attribute.field, np.empty(0))
        if literal is None:
            return Fit.NONE
        number = literal.days.first.year if literal.days and attribute.kind in CALENDAR else literal.number
        if number is None or not len(known):
            return Fit.NONE
        if not known[0] <= number <= known[-1]:
            return Fit.OUT_OF_RANGE
        return Fit.STORED if known[np.searchsorted(known, number)] == number else Fit.IN_RANGE


class QuestionSpace:
    """Adds the actions that use a question's mentions."""

    def __init__(self, space: ActionSpace, linked: Linked, is_said: np.ndarray | None = None) -> None:
        """`is_said` tells whether a word may stand for each term. With it, crowded choices are thinned."""
        self._is_said = is_said
        self._space, self._mentions = space, linked.mentions
        self._at: dict[tuple[str, str | None], Choices] = {}
        self._marked = [mention for mention in linked.mentions if mention.is_marked]
        self._distances = {
            mention: self._distances_to(mention) for mention in linked.mentions if mention.links
        }

    def choices(self, state: State) -> Choices:
        name, hop, clauses = state.frames[-1] if state.frames else ("", None, ())
        step = hop.step if hop else None
        actions, rows = (
            self._scope(name, step.relation if step else None) if state.frames else self._space.opening
        )
        used = [action.mention for action in state.history if action.mention]
        is_free = [True, *(not any(map(mention.overlaps, used)) for mention in self._mentions)]
        # "Who wrote and edited X" uses X twice.
        is_repeat = np.array(
            [False, *(bool(each.links) and used.count(each) == 1 for each in self._mentions)]
        )
        is_allowed = np.zeros(SYMBOLS, bool)
        is_allowed[list(state.allowed())] = True
        keep = is_allowed[rows[:, Column.GROUP]] & (np.array(is_free) | is_repeat)[rows[:, Column.MENTION]]
        if state.head in (Op.TOTAL, Op.MEAN):
            keep &= (rows[:, Column.GROUP] != Op.SHOW) | (
                rows[:, Column.KIND] // 2 == 1 + _KINDS.index(Kind.NUMBER)
            )
        actions, rows = [actions[place] for place in keep.nonzero()[0].tolist()], rows[keep]

        terms, uses = self._space.terms, np.zeros(len(self._space.terms.all), np.int64)
        np.add.at(uses, used_terms(terms, state.history), 1)
        rows[:, Column.DEPTH] = len(state.frames)
        rows[:, Column.TERM_USES : Column.OWNER_USES + 1] = np.minimum(uses, 2)[rows[:, : Column.OWNER + 1]]
        free = [mention for mention, is_open in zip(self._mentions, is_free[1:], strict=True) if is_open]
        marked = [mention for mention in free if mention.is_marked]
        rows[:, Column.UNUSED] = min(3, len(marked))
        wanted = [each for each in free if each.links and (each.is_marked or each.match < Match.PART)]
        if wanted := [each for each in wanted if each.is_marked] or wanted:
            distances = np.array([self._distances[mention] for mention in wanted])
            theirs = distances[:, rows[:, Column.TYPE]]
            rows[:, Column.NEAREST_MENTION], rows[:, Column.FURTHEST_MENTION] = (
                1 + theirs.min(0),
                1 + theirs.max(0),
            )
            if state.frames:
                change = (theirs - distances[:, [terms.type_index[name]]]).min(0)
                rows[:, Column.APPROACH] = np.sign(change) % 3
        if marked:
            rows[rows[:, Column.MENTION] == 1 + self._mentions.index(marked[0]), Column.PLACE] = 1
        if step and len(state.frames) > 1:
            back = (rows[:, Column.TERM] == terms.of_relation[step.relation]) & (
                rows[:, Column.SYMBOL] == HOP_SYMBOLS[step.direction.reverse]
            )
            rows[back, Column.PLACE] = 2
        if clauses and (last := clauses[-1]).field:
            rows[rows[:, Column.TERM] == terms.of_field[last.field], Column.PLACE] = 3
        rows[is_repeat[rows[:, Column.MENTION]], Column.PLACE] = 4
        return self._thinned(Choices(actions, rows))

    def _thinned(self, choices: Choices) -> Choices:
        """Of many types that one relation leads to, only those that are said or nearest to a mention."""
        actions, rows = choices
        is_hop = rows[:, Column.GROUP] == Op.FOLLOW
        if self._is_said is None or is_hop.sum() <= _MAX_TARGETS:
            return choices
        keep, hops = np.ones(len(rows), bool), rows[:, Column.TERM] * SYMBOLS + rows[:, Column.SYMBOL]
        for hop in (np.bincount(hops[is_hop]) > _MAX_TARGETS).nonzero()[0]:
            own = is_hop & (hops == hop)
            distances = rows[own, Column.NEAREST_MENTION]
            keep[own] = self._is_said[rows[own, Column.OWNER]] | (distances == distances.min())
        return Choices([actions[place] for place in keep.nonzero()[0].tolist()], rows[keep])

    def _scope(self, name: str, relation: str | None) -> Choices:
        if (name, relation) not in self._at:
            attributes, fixed = self._space.in_scope(name, relation), self._space.at(name, relation)
            actions = [action for mention in self._mentions for action in _uses(mention, name, attributes)]
            own = self._space.table(actions, name, self._mentions)
            self._at[name, relation] = Choices([*fixed.actions, *actions], np.vstack([fixed.rows, own.rows]))
        return self._at[name, relation]

    def _distances_to(self, mention: Mention) -> np.ndarray:
        """The hops from each type to the nearest at which the mention has one of its best matches."""
        terms, relations = self._space.terms, self._space.ontology.relations
        fields = [link.field for link in mention.links if link.match <= max(mention.match, Match.PLURAL)]
        names = [
            name
            for field in fields
            for name in (sum(relations[field.owner].joins, ()) if field.on_relation else [field.owner])
        ]
        return terms.distances[[terms.type_index[name] for name in names]].min(0, initial=MAX_DISTANCE)


def used_terms(terms: Terms, actions: Sequence[Action]) -> list[int]:
    """Each term that these actions put into a query, as often as they do."""
    used = []
    for action in actions:
        if action.root is not None:
            used.append(terms.of_type[action.root])
        if action.step:
            used += terms.of_relation[action.step.relation], terms.of_type[action.step.target]
        if action.field:
            used.append(terms.of_field[action.field])
    return used


def _uses(mention: Mention, name: str, attributes: list[Attribute]) -> Iterator[Action]:
    literal = mention.literal
    if literal and literal.number is not None:
        yield from (Action(op, None, mention) for op in COMPARISONS)
        if isinstance(literal.number, int) and literal.number > 0:
            yield Action(Op.LIMIT, None, mention)
    other = mention.link_to_node(name)
    for attribute in attributes:
        field, link = attribute.field, mention.link(attribute.field)
        ops: tuple[Op, ...] = ()
        if attribute.kind == Kind.TEXT:
            is_searched = link or mention.is_unknown or mention.is_marked
            ops = (Op.EQUAL,) * bool(link) + SEARCHES * bool(is_searched)
        elif literal and _is_comparable(attribute, literal):
            ops = (Op.EQUAL,) if attribute.bounds else COMPARISONS
        yield from (Action(op, field, mention) for op in ops)
        if other and other.values and other.field != field and not field.on_relation and not attribute.bounds:
            ops = (Op.EQUAL, Op.ABOVE, Op.BELOW) if attribute.kind in ORDERED else (Op.EQUAL,)
            yield from (Action(op, field, mention, of_other=True) for op in ops)


def _is_comparable(attribute: Attribute, literal: Literal) -> bool:
    kind = attribute.kind
    if kind == Kind.NUMBER:
        return literal.number is not None
    if literal.time is not None:
        return kind in (Kind.TIME, Kind.DATETIME) and not attribute.bounds
    has_months = kind != Kind.YEAR and not attribute.bounds
    return kind in CALENDAR and bool(literal.days or (literal.month_day and has_months))


def _kind(attribute: Attribute) -> int:
    """0 is for no attribute."""
    kind = Kind.DATE if attribute.kind == Kind.DATETIME else attribute.kind
    place = (
        len(_KINDS) + 1
        if attribute.bounds
        else len(_KINDS)
        if attribute.is_name
        else _KINDS.index(kind)
        if kind in _KINDS
        else 0
    )
    return 2 * (1 + place) + attribute.field.on_relation
