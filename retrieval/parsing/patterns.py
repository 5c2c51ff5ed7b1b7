"""The Cypher that finds a query's nodes. It starts at the rarest value, and drops repeats after each hop."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cypher.expressions import identifier, literal
from retrieval.parsing.mentions import Mention
from retrieval.parsing.ontology import Direction, Field, Ontology, Step
from retrieval.parsing.predicates import Predicates, id_of
from retrieval.parsing.query import Clause, Op, disjunctions

_ARROWS = {Direction.OUT: "-[{}]->", Direction.IN: "<-[{}]-", Direction.BOTH: "-[{}]-"}


@dataclass(eq=False)
class Node:
    """A node of the tree, with its variable. Its relationship to its parent is `r` and its own number."""

    type: str
    variable: str
    clauses: tuple[Clause, ...]
    parent: "Node | None" = None
    step: Step | None = None
    # By the place of their clause.
    children: dict[int, "Node"] = field(default_factory=dict)

    @property
    def edge(self) -> str:
        return f"r{re.sub('[a-z]', '', self.variable)}"

    def holder(self, key: Field | None) -> str:
        return self.edge if key and key.on_relation else self.variable

    def descendants(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.descendants()

    def ancestors(self) -> list["Node"]:
        """Itself first."""
        return [self, *(self.parent.ancestors() if self.parent else [])]

    def find(self, *ops: Op) -> list[tuple["Node", Clause]]:
        return [(node, clause) for node in self.descendants() for clause in node.clauses if clause.op in ops]


class Test(NamedTuple):
    text: str
    variables: frozenset[str]


class Patterns:
    def __init__(self, ontology: Ontology, predicates: Predicates, pinned: Mapping[Mention, object]) -> None:
        """`pinned` narrows a mention to the one node that has this id."""
        self._ontology, self._predicates, self._pinned = ontology, predicates, pinned
        self._numbers: Counter[str] = Counter()
        # The lines that come first, and the lists of nodes that they leave for comparisons.
        self.opening: list[str] = []
        self.others: dict[Clause, str] = {}

    def tree(
        self, name: str, clauses: tuple[Clause, ...], parent: Node | None = None, step: Step | None = None
    ) -> Node:
        self._numbers.update(["node"])
        initial = re.sub("[^a-qs-z]", "", self._ontology.types[name].words[:1]) or "n"
        node = Node(name, f"{initial}{self._numbers['node']}", clauses, parent, step)
        for place, clause in enumerate(clauses):
            if clause.step:
                node.children[place] = self.tree(clause.step.target, clause.clauses, node, clause.step)
            elif clause.of_other and clause not in self.others:
                test = self._predicates.is_linked("other", clause.value.link_to_node(name), clause.value)
                kept = "".join(f"{each}, " for each in self.others.values())
                self.others[clause] = f"others{len(self.others) + 1}"
                self.opening.append(
                    f"OPTIONAL MATCH (other{self._label(name)}) WHERE {test}\n"
                    f"WITH {kept}collect(other) AS {self.others[clause]}"
                )
        return node

    def match(
        self,
        root: Node,
        wanted: list[Node],
        kept: list[str],
        start: Node | None = None,
        apart: Node | None = None,
    ) -> list[str]:
        """Lines that bind the `wanted` nodes, and leave the variables `kept`.

        `start` is bound already, with all below it. The branch that starts at `apart` is left out.
        """
        is_bound, start = start is not None, start or self._rarest(root, apart)
        bound = {each for node in (root, start, *wanted) for each in node.ancestors()} & set(
            root.descendants()
        )
        order = list(_outwards(start, None, bound))
        skipped = bound | ({apart} if apart else set())
        tests = [test for node, _ in order[is_bound:] for test in self._tests(node, skipped, root)]
        tests += self._is_of_type(start) if start is root and not is_bound else []
        lines, known = [], {*self.others.values(), *([start.variable] if is_bound else [])}
        for place, (node, before) in enumerate(order):
            if is_bound and not place:
                continue
            lower = before if before and before.parent is node else node
            is_needed = lower.edge in {*kept, *(each for test in tests for each in test.variables)}
            known |= {node.variable} | ({lower.edge} if before and is_needed else set())
            pattern = f"({before.variable}){self._arrow(lower, lower is node, is_needed)}" if before else ""
            ready, tests = (
                [test for test in tests if test.variables <= known],
                [test for test in tests if not test.variables <= known],
            )
            label = self._label(
                node.type,
                has_name=not before and any(f"{node.variable}.name " in test.text for test in ready),
            )
            later = {*kept, *self.others.values(), *(each for test in tests for each in test.variables)}
            known &= later | {each.variable for _, each in order[place + 1 :] if each}
            lines += [
                f"MATCH {pattern}({node.variable}{label}){_where(ready)}",
                f"WITH DISTINCT {', '.join(sorted(known))}",
            ]
        return lines

    def branch(self, top: Node, bottom: Node) -> str:
        """The pattern and the conditions from below `top` down to `bottom`."""
        path = bottom.ancestors()[: bottom.ancestors().index(top)][::-1]
        tests = [test for node in path for test in self._tests(node, set(path), top)]
        return self._chain(top, path, True) + _where(tests)

    def _chain(self, top: Node, path: list[Node], is_named: bool) -> str:
        hops = (
            f"{self._arrow(node, True, is_named)}({node.variable}{self._label(node.type)})" for node in path
        )
        return f"({top.variable})" + "".join(hops)

    def _tests(self, node: Node, bound: set[Node], root: Node) -> Iterator[Test]:
        places = iter(range(len(node.clauses)))
        for run in disjunctions(node.clauses):
            children = [node.children.get(next(places)) for _ in run]
            if run[0].is_filter and children[0] not in bound:
                texts, variables = zip(
                    *map(self._test, [node] * len(run), run, children, [root] * len(run)), strict=True
                )
                yield Test(
                    texts[0] if len(run) == 1 else f"({' OR '.join(texts)})", frozenset().union(*variables)
                )
        if (other := returned_to(node)) and root not in (node, node.parent):
            yield Test(f"{node.variable} <> {other.variable}", frozenset((node.variable, other.variable)))

    def _test(self, node: Node, clause: Clause, child: Node | None, root: Node) -> Test:
        if child:
            tests = list(self._tests(child, set(), root))
            variables = frozenset((node.variable,)).union(*(test.variables for test in tests))
            pattern = self._chain(node, [child], child.edge in variables)
            return Test(
                f"{'NOT ' * clause.negated}EXISTS {{ MATCH {pattern}{_where(tests)} }}",
                variables - {child.variable, child.edge},
            )
        variable = node.holder(clause.field)
        if clause.of_other:
            return Test(
                self._predicates.compared(variable, self.others[clause], clause),
                frozenset((variable, self.others[clause])),
            )
        text = self._predicates.holds(variable, clause)
        if clause.value in self._pinned:
            own_id = id_of(variable, self._ontology.types[node.type])
            text += f" AND {own_id} = {literal(self._pinned[clause.value])}"
        return Test(text, frozenset((variable,)))

    def _is_of_type(self, node: Node) -> list[Test]:
        """An induced type has no label. Its nodes are those that have one of its relations."""
        ontology, variable = self._ontology, node.variable
        is_named = any(
            each.op == Op.EQUAL
            and each.field
            and ontology.attributes[each.field].is_name
            and not (each.negated or each.of_other)
            for each in node.clauses
        )
        if ontology.types[node.type].words or (
            is_named and not any(each.is_alternative for each in node.clauses)
        ):
            return []
        ends = [step[:2] for step in ontology.steps[node.type]]
        ends += [
            (each.field.key, Direction.OUT) for each in ontology.attributes_of(node.type) if each.is_relation
        ]
        texts = [
            f"EXISTS {{ ({variable}){_ARROWS[way].format(':' + '|'.join(names))}() }}"
            for way in (Direction.OUT, Direction.IN)
            if (names := [identifier(name) for name, direction in ends if direction == way])
        ]
        return [Test(f"({' OR '.join(texts)})", frozenset((variable,)))]

    def _rarest(self, root: Node, apart: Node | None) -> Node:
        """The node of which the fewest are likely to fit, among those that every answer needs."""

        def required(node: Node) -> Iterator[tuple[float, int, Node]]:
            size, runs = float(self._ontology.types[node.type].count), disjunctions(node.clauses)
            for first, *others in runs:
                if first.field and first.is_filter and not first.field.on_relation and not first.negated:
                    size /= (
                        max(2, self._ontology.attributes[first.field].distinct / (1 + len(others)))
                        if first.op == Op.EQUAL
                        else 2
                    )
            # Without a condition, a scan of the root is as good as any.
            yield (
                size
                if node is root or any(run[0].field and run[0].is_filter for run in runs)
                else float("inf"),
                len(node.ancestors()),
                node,
            )
            alone = [run[0] for run in runs if len(run) == 1 and not run[0].negated]
            for place, child in node.children.items():
                if any(node.clauses[place] is each for each in alone) and child is not apart:
                    yield from required(child)

        return min(required(root), key=lambda each: each[:2])[2]

    def _arrow(self, lower: Node, is_downwards: bool, is_named: bool) -> str:
        assert lower.step
        direction = lower.step.direction if is_downwards else lower.step.direction.reverse
        return _ARROWS[direction].format(f"{lower.edge * is_named}:{identifier(lower.step.relation)}")

    def _label(self, name: str, has_name: bool = False) -> str:
        # The index of names is on `:Entity`.
        labels = [self._ontology.types[name].label, "Entity" * (has_name and self._ontology.has_entities)]
        return "".join(f":{identifier(label)}" for label in dict.fromkeys(labels) if label)


def returned_to(node: Node) -> Node | None:
    """The grandparent, if this node's hop goes straight back along the relation that led from there."""
    parent, step = node.parent, node.step
    if parent and parent.parent and parent.step and step:
        return (
            parent.parent
            if step == Step(parent.step.relation, parent.step.direction.reverse, parent.parent.type)
            else None
        )
    return None


def _outwards(node: Node, before: Node | None, bound: set[Node]) -> Iterator[tuple[Node, Node | None]]:
    yield node, before
    for other in (node.parent, *node.children.values()):
        if other and other in bound and other is not before:
            yield from _outwards(other, node, bound)


def _where(tests: list[Test]) -> str:
    return f" WHERE {' AND '.join(test.text for test in tests)}" if tests else ""
