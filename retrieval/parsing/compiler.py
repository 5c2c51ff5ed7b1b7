"""Writes a query tree as Cypher that only reads, and needs no parameter, index or plugin."""

import datetime
from collections.abc import Mapping

from cypher.expressions import literal
from retrieval.parsing.mentions import Mention
from retrieval.parsing.ontology import Field, Ontology
from retrieval.parsing.patterns import Node, Patterns
from retrieval.parsing.predicates import SIGNS, Predicates, id_of, name_of
from retrieval.parsing.query import COMPARISONS, GROUPINGS, MEASURES, OUTPUTS, RANKINGS, Clause, Op, Query

_AGGREGATES = {Op.SUMMED: "sum", Op.AVERAGED: "avg", Op.TOTAL: "sum", Op.MEAN: "avg"}


def to_cypher(
    query: Query, ontology: Ontology, today: datetime.date, pinned: Mapping[Mention, object] | None = None
) -> str:
    """Its columns are `answer`, then `key` for nodes, or `answer2` and so on for further values."""
    return "\n".join(Compiler(query, ontology, today, pinned or {}).lines())


class Compiler:
    def __init__(
        self, query: Query, ontology: Ontology, today: datetime.date, pinned: Mapping[Mention, object]
    ) -> None:
        self._head, self._ontology, self._predicates = query.head, ontology, Predicates(ontology, today)
        self._patterns = Patterns(ontology, self._predicates, pinned)
        self._root = root = self._patterns.tree(query.root, query.clauses)
        self._outputs = root.find(*OUTPUTS)
        selections = [
            each for each in root.find(*RANKINGS, *GROUPINGS, *COMPARISONS) if not each[1].is_filter
        ]
        self._selection, self._measure, self._limit = (
            next(iter(each), None) for each in (selections, root.find(*MEASURES), root.find(Op.LIMIT))
        )
        self._lines = list(self._patterns.opening)

    def lines(self) -> list[str]:
        root, match = self._root, self._patterns.match
        wanted, kept = self._wanted()
        if not self._selection:
            self._lines += match(root, wanted, kept)
        elif (
            any(clause.op == Op.BY for _, clause in self._outputs)
            and self._selection[0] is root
            and self._measure
        ):
            return self._by_value()
        elif self._is_chosen_first():
            node = self._selection[0]
            self._select(node, [], [node.variable])
            self._lines += match(root, wanted, kept, start=node)
        elif self._head == Op.WHETHER and (names := self._names()):
            # "Is Ann the oldest?" ranks everyone, and then looks for Ann.
            root.clauses = tuple(Clause(Op.LIMIT) if clause in names else clause for clause in root.clauses)
            self._select(root, wanted, kept)
            self._lines.append(
                f"WITH * WHERE {' AND '.join(self._predicates.holds(root.variable, each) for each in names)}"
            )
        else:
            self._select(root, wanted, kept)
        lines, ending = self._lines, self._returned(kept)
        # The result drops repeats by itself.
        is_needless = lines[-1].startswith("WITH DISTINCT") and "DISTINCT" in ending[-1] and len(ending) == 1
        return lines[: -1 if is_needless else None] + ending

    def _wanted(self) -> tuple[list[Node], list[str]]:
        """The nodes that the result reads, and the variables that it needs."""
        wanted = [node for node, _ in self._outputs]
        kept = {node.edge if node.parent else node.variable for node in wanted}
        return wanted, sorted(kept or {self._root.variable})

    def _is_chosen_first(self) -> bool:
        """Whether a ranking is settled before the hops above it.

        "Who manages the oldest employee?" must not pass over one who has no manager.
        """
        assert self._selection
        node, clause = self._selection
        if not node.parent or any(each.field and each.field.on_relation for each in node.clauses):
            return False
        outside = [each for above in node.ancestors()[1:] for each in above.clauses if each.is_filter]
        return (
            self._head == Op.WHETHER or clause.op in COMPARISONS or len(outside) == len(node.ancestors()) - 1
        )

    def _names(self) -> list[Clause]:
        assert self._selection
        clauses = [
            each for each in self._root.clauses if each.op == Op.EQUAL and each.field and each.value.is_marked
        ]
        names = [each for each in clauses if each.field and self._ontology.attributes[each.field].is_name]
        is_ranked = self._selection[1].op not in COMPARISONS and not any(
            each.is_alternative or each.of_other for each in self._root.clauses
        )
        return names * is_ranked

    def _select(self, top: Node, wanted: list[Node], kept: list[str]) -> None:
        """Binds the tree under `top`, and keeps the rows that the ranking or the measure chooses."""
        assert self._selection
        node, clause = self._selection
        holder = node.holder(clause.field)
        variables = sorted({*kept, holder})
        apart = self._measure[0] if self._measure and self._measure[0] is not node else None
        measured = [node.holder(self._measure[1].field)] if self._measure and not apart else []
        self._lines += self._patterns.match(
            top, [*wanted, node], [*variables, *measured], apart=apart and self._below(node, apart)
        )
        if clause.field:
            key = self._predicates.sort_key(self._value(holder, clause.field, "ranked"), clause.field)
            self._lines.append(f"WITH *, {key} AS measure")
        else:
            self._measured(node, variables)
        self._keep(clause, holder, kept)

    def _below(self, top: Node, bottom: Node) -> Node:
        return bottom.ancestors()[bottom.ancestors().index(top) - 1]

    def _measured(self, group: Node, variables: list[str]) -> None:
        """Adds `measure` for each distinct row of `variables`."""
        assert self._measure
        node, clause = self._measure
        holder, keys = node.holder(clause.field), ", ".join([*variables, *self._patterns.others.values()])
        if node is not group:
            self._lines.append(f"OPTIONAL MATCH {self._patterns.branch(group, node)}")
        if clause.field is None:
            self._lines.append(f"WITH {keys}, count(DISTINCT {holder}) AS measure")
            return
        self._lines += [f"WITH DISTINCT {keys}, {holder}"] * (holder not in variables)
        value = self._predicates.sort_key(self._value(holder, clause.field, "measured"), clause.field)
        self._lines.append(f"WITH {keys}, {_AGGREGATES[clause.op]}({value}) AS measure")

    def _keep(self, clause: Clause, holder: str, kept: list[str]) -> None:
        if clause.op in COMPARISONS:
            others = ["WITH DISTINCT " + ", ".join([*kept, *self._patterns.others.values()])]
            self._lines += [
                f"WHERE measure {SIGNS[clause.op]} {literal(clause.value.literal.number)}",
                *others,
            ]
            return
        is_count = clause.op == Op.MOST and self._measure and self._measure[1].op == Op.COUNTED
        self._lines.append("WHERE measure > 0" if is_count else "WHERE measure IS NOT NULL")
        if clause.op == Op.EACH:
            return
        # Without a limit, all that tie for the first place are kept.
        groups = ", ".join(
            [
                *self._patterns.others.values(),
                "measure",
                *([f"{holder} AS ranked_one"] if self._limit else []),
            ]
        )
        count = self._limit[1].value.literal.number if self._limit else 1
        order, row = (
            " DESC" * (clause.op in (Op.HIGHEST, Op.MOST)),
            kept[0] if len(kept) == 1 else f"[{', '.join(kept)}]",
        )
        self._lines.append(
            f"WITH {groups}, collect(DISTINCT {row}) AS best ORDER BY measure{order} LIMIT {count}"
        )
        self._lines.append(f"UNWIND best AS {kept[0] if len(kept) == 1 else 'pair'}")
        if len(kept) > 1:
            self._lines.append(
                f"WITH measure, {', '.join(f'pair[{place}] AS {name}' for place, name in enumerate(kept))}"
            )

    def _by_value(self) -> list[str]:
        assert self._selection and self._measure
        root, (_, output), (measured, _) = self._root, self._outputs[0], self._measure
        assert output.field
        self._lines += self._patterns.match(
            root, [], [root.variable], apart=None if measured is root else self._below(root, measured)
        )
        self._lines.append(
            f"WITH *, {self._value(root.variable, output.field, 'item')} AS answer WHERE answer IS NOT NULL"
        )
        self._measured(root, ["answer"])
        self._keep(self._selection[1], "answer", ["answer"])
        if self._head == Op.COUNT:
            return [*self._lines, "RETURN count(answer) AS answer"]
        is_each = self._selection[1].op == Op.EACH
        return [
            *self._lines,
            "RETURN answer, measure ORDER BY measure DESC, answer" if is_each else "RETURN answer",
        ]

    def _value(self, variable: str, field: Field, item: str) -> str:
        """One value of the attribute. A list is unwound first."""
        stored = self._predicates.stored(variable, field)
        if not self._ontology.attributes[field].is_list:
            return stored
        self._lines.append(f"UNWIND {stored} AS {item}")
        return item

    def _returned(self, kept: list[str]) -> list[str]:
        self._lines, head, root = [], self._head, self._root
        fields = [(node, clause.field) for node, clause in self._outputs if clause.field]
        if head == Op.WHETHER:
            return ["WITH * LIMIT 1", "RETURN CASE count(*) WHEN 0 THEN 'no' ELSE 'yes' END AS answer"]
        self._lines += [f"WITH DISTINCT {kept[0]}"] * (head in _AGGREGATES and bool(self._selection))
        values = [
            self._value(node.holder(key), key, f"item{place}") for place, (node, key) in enumerate(fields, 1)
        ]
        if head == Op.COUNT:
            return [*self._lines, f"RETURN count(DISTINCT {(values or kept)[0]}) AS answer"]
        if head in _AGGREGATES:
            return [
                *self._lines,
                f"RETURN {_AGGREGATES[head]}({self._predicates.sort_key(values[0], fields[0][1])}) AS answer",
            ]
        node = self._ontology.types[root.type]
        columns = [f"{value} AS answer{place if place > 1 else ''}" for place, value in enumerate(values, 1)]
        columns = columns or [
            f"{name_of(root.variable, node)} AS answer",
            f"{id_of(root.variable, node)} AS key",
        ]
        if self._selection and self._selection[1].op == Op.EACH:
            return [*self._lines, f"RETURN {', '.join(columns)}, measure ORDER BY measure DESC, answer"]
        return [
            *self._lines,
            f"RETURN DISTINCT {', '.join(columns)}{'' if self._limit else ' ORDER BY answer'}",
        ]
