"""Cypher that gives the paths by which a query's answers are reached, in place of the answers."""

import datetime
from collections.abc import Iterator

from cypher.expressions import identifier
from retrieval.parsing.compiler import Compiler
from retrieval.parsing.ontology import Ontology
from retrieval.parsing.patterns import Node
from retrieval.parsing.query import Op, Query, disjunctions, walk


def evidence_cypher(query: Query, ontology: Ontology, today: datetime.date, limit: int) -> str | None:
    """A row is one match: the element ids of its root, its relationships, and nodes whose values it reads.

    None for a query that groups by a value, since no one match is behind such an answer.
    """
    if any(clause.op == Op.BY for clause in walk(query.clauses)):
        return None
    return "\n".join([*_Evidence(query, ontology, today, {}).lines(), f"LIMIT {limit}"])


class _Evidence(Compiler):
    def _wanted(self) -> tuple[list[Node], list[str]]:
        nodes = list(self._required(self._root))
        return nodes, sorted([node.variable for node in nodes] + [node.edge for node in nodes[1:]])

    def _required(self, node: Node) -> Iterator[Node]:
        """The nodes that every match has. A branch that is only counted or summed is left out."""
        yield node
        alone = [run[0] for run in disjunctions(node.clauses) if len(run) == 1 and not run[0].negated]
        is_group = self._selection and self._selection[0] is node
        measured = self._measure[0].ancestors() if self._measure and is_group else []
        for place, child in node.children.items():
            if any(node.clauses[place] is each for each in alone) and child not in measured:
                yield from self._required(child)

    def _returned(self, kept: list[str]) -> list[str]:
        nodes = list(self._required(self._root))
        edges, described = [f"[{', '.join(f'elementId({node.edge})' for node in nodes[1:])}]"], []
        for node in nodes:
            fields = dict.fromkeys(each.field for each in node.clauses if each.field)
            for attribute in (self._ontology.attributes[each] for each in fields if not each.on_relation):
                if attribute.is_relation:
                    pattern = f"({node.variable})-[link:{identifier(attribute.field.key)}]->()"
                    edges.append(f"[{pattern} | elementId(link)]")
                elif not attribute.is_name:
                    described.append(f"elementId({node.variable})")
        return [
            f"RETURN elementId({self._root.variable}) AS root, {' + '.join(edges)} AS edges, "
            f"[{', '.join(described)}] AS described"
        ]
