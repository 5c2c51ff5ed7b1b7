"""What a query tree means, worked out in Python on a graph in memory, with no thought for speed."""

import operator
from collections import defaultdict
from statistics import fmean

from retrieval.parsing.ontology import Direction
from retrieval.parsing.query import COMPARISONS, MEASURES, OUTPUTS, Op, disjunctions, walk

COMPARE = dict(
    zip(COMPARISONS, (operator.eq, operator.gt, operator.ge, operator.lt, operator.le), strict=True)
)


class Reference:
    """A node is a dictionary with a `label` and a `name`. An edge has a `source`, `type` and `target`."""

    def __init__(self, nodes, edges):
        self.nodes, self.edges = {node["name"]: node for node in nodes}, edges

    def hops(self, node, step, came=None):
        """`came` is the step that reached the node, and the node before it."""
        for edge in self.edges:
            for way, near, far in ((Direction.OUT, "source", "target"), (Direction.IN, "target", "source")):
                other = self.nodes[edge[far]]
                if (edge["type"], edge[near], other["label"]) == (step.relation, node["name"], step.target):
                    is_back = (
                        came
                        and came[0].relation == step.relation
                        and came[0].direction.reverse == step.direction
                    )
                    if step.direction in (way, Direction.BOTH) and not (is_back and other is came[1]):
                        yield edge, other

    def holds(self, node, edge, clauses, came=None):
        runs = [run for run in disjunctions(clauses) if run[0].is_filter and not leads_to_measure(run[0])]
        return all(any(self.one(node, edge, each, came) != each.negated for each in run) for run in runs)

    def one(self, node, edge, clause, came):
        if step := clause.step:
            return any(
                self.holds(other, own, clause.clauses, (step, node))
                for own, other in self.hops(node, step, came)
            )
        value, mention = (edge if clause.field.on_relation else node).get(clause.field.key), clause.value
        if value is None or clause.op == Op.HAS:
            return bool(value) if isinstance(value, bool) else value is not None
        if clause.of_other:
            others = [
                each
                for each in self.nodes.values()
                if each["label"] == node["label"] and mention.text in each.values()
            ]
            return any(
                COMPARE[clause.op](value, each[clause.field.key])
                for each in others
                if each is not node and clause.field.key in each
            )
        if isinstance(value, str):
            search = {Op.CONTAINS: str.__contains__, Op.STARTS: str.startswith, Op.ENDS: str.endswith}.get(
                clause.op, str.__eq__
            )
            return search(value.lower(), mention.text.lower())
        return COMPARE[clause.op](value, mention.literal.number)

    def measured(self, node, edge, clauses, came=None):
        """The nodes or edges that the measure is taken over, by identity."""
        for clause in clauses:
            if clause.op in MEASURES:
                holder = edge if clause.field and clause.field.on_relation else node
                return {id(holder): holder}
            if leads_to_measure(clause):
                return {
                    key: holder
                    for own, other in self.hops(node, clause.step, came)
                    if self.holds(other, own, clause.clauses, (clause.step, node))
                    for key, holder in self.measured(other, own, clause.clauses, (clause.step, node)).items()
                }

    def answer(self, query):
        """For a query whose outputs and ranking stand at the root, with no limit and no `EACH`."""
        clauses = query.clauses
        nodes = [
            node
            for node in self.nodes.values()
            if node["label"] == query.root and self.holds(node, None, clauses)
        ]
        shown = [clause.field.key for clause in clauses if clause.op in OUTPUTS]
        groups = [[node] for node in nodes]
        if any(clause.op == Op.BY for clause in clauses) and any(clause.is_grouping for clause in clauses):
            by_value = defaultdict(list)
            for node in nodes:
                by_value[node.get(shown[0])].append(node)
            groups = [group for value, group in by_value.items() if value is not None]
        for clause in clauses:
            if clause.is_grouping or clause.op in (Op.HIGHEST, Op.LOWEST):
                nodes = [node for group in self.chosen(groups, clause, clauses) for node in group]
        values = (
            [node[shown[0]] for node in nodes if shown[0] in node]
            if shown
            else [node["name"] for node in nodes]
        )
        if query.head == Op.LIST:
            return set(values)
        if query.head == Op.WHETHER:
            return {"yes" if nodes else "no"}
        return (
            {len(set(values))}
            if query.head == Op.COUNT
            else {sum(values)}
            if query.head == Op.TOTAL
            else {fmean(values)}
            if values
            else set()
        )

    def chosen(self, groups, clause, clauses):
        def measure(group):
            if clause.field:
                return group[0].get(clause.field.key)
            how = next(each for each in walk(clauses) if each.op in MEASURES)
            holders = {
                key: each for node in group for key, each in self.measured(node, None, clauses).items()
            }.values()
            if how.op == Op.COUNTED:
                return len(holders) or (None if clause.op == Op.MOST else 0)
            values = [each[how.field.key] for each in holders if how.field.key in each]
            return sum(values) if how.op == Op.SUMMED else fmean(values) if values else None

        pairs = [(value, group) for group in groups if (value := measure(group)) is not None]
        if clause.op in COMPARISONS:
            return [group for value, group in pairs if COMPARE[clause.op](value, clause.value.literal.number)]
        best = (max if clause.op in (Op.HIGHEST, Op.MOST) else min)(
            (value for value, _ in pairs), default=None
        )
        return [group for value, group in pairs if value == best]


def leads_to_measure(clause):
    return bool(clause.step) and any(each.op in MEASURES for each in walk(clause.clauses))
