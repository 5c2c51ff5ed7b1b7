"""Reads the queries of a domain's questions. They are written in Python's syntax, and are never evaluated."""

import ast

from retrieval.parsing.ontology import Direction, Field, Ontology, Step
from retrieval.parsing.query import HEADS, Clause, Op, Query

_SIGNS = {
    ast.Eq: Op.EQUAL,
    ast.NotEq: Op.EQUAL,
    ast.Gt: Op.ABOVE,
    ast.GtE: Op.AT_LEAST,
    ast.Lt: Op.BELOW,
    ast.LtE: Op.AT_MOST,
}
_FUNCTIONS = {op.name.lower(): op for op in Op}
_DIRECTIONS = {"to": Direction.OUT, "by": Direction.IN}
# The left side of a comparison on the measure.
_MEASURE = "measure"


def read_query(text: str, ontology: Ontology, symmetric: set[str]) -> Query:
    """Raises `ValueError` or `SyntaxError` unless the query is well formed and fits the schema."""
    head, tree = Op.LIST, ast.parse(text.strip(), mode="eval").body
    match tree:
        case ast.Call(ast.Name(name), [inner]) if _FUNCTIONS.get(name) in HEADS:
            head, tree = _FUNCTIONS[name], inner
    return Query(head, *_Reader(ontology, symmetric).node(tree))


class _Reader:
    def __init__(self, ontology: Ontology, symmetric: set[str]) -> None:
        self._ontology, self._symmetric = ontology, symmetric

    def node(self, tree: ast.expr) -> tuple[str, tuple[Clause, ...]]:
        match tree:
            case ast.Call(ast.Name(name), items) if name in self._ontology.types:
                return name, self._clauses(items, name, False)
        raise ValueError(f"{ast.unparse(tree)} is not Label(...)")

    def _clauses(self, items: list[ast.expr], owner: str, on_relation: bool) -> tuple[Clause, ...]:
        return tuple(clause for item in items for clause in self._item(item, owner, on_relation))

    def _item(self, item: ast.expr, owner: str, on_relation: bool) -> list[Clause]:
        def field(key: str) -> Field:
            if (found := Field(owner, key, on_relation)) not in self._ontology.attributes:
                raise ValueError(f"{owner} has no property {key}")
            return found

        match item:
            case ast.UnaryOp(ast.Not(), inner):
                (clause,) = self._item(inner, owner, on_relation)
                return [clause._replace(negated=not clause.negated)]
            case ast.BoolOp(ast.Or(), items):
                first, *others = self._clauses(items, owner, on_relation)
                return [first, *(other._replace(is_alternative=True) for other in others)]
            case ast.Name(key):
                return [Clause(Op.HAS, field(key))]
            case ast.Compare(ast.Name(key), [sign], [right]):
                op, negated = _SIGNS[type(sign)], isinstance(sign, ast.NotEq)
                match right:
                    case ast.Constant(str(words)):
                        return [Clause(op, None if key == _MEASURE else field(key), words, negated=negated)]
                    case ast.Call(ast.Name("of"), [ast.Constant(str(words))]):
                        return [Clause(op, field(key), words, of_other=True, negated=negated)]
            case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
                keys = [field(each.id) for each in arguments if isinstance(each, ast.Name)]
                texts = [each.value for each in arguments if isinstance(each, ast.Constant)]
                return [Clause(_FUNCTIONS[name], next(iter(keys), None), next(iter(texts), None))]
            case ast.Call(ast.Name(relation), [node, *items]) if not on_relation:
                return [self._hop(owner, relation, None, node, items)]
            case ast.Call(ast.Attribute(ast.Name(relation), "to" | "by" as way), [node, *items]):
                return [self._hop(owner, relation, _DIRECTIONS[way], node, items)]
        raise ValueError(f"{ast.unparse(item)} is not a clause")

    def _hop(
        self, source: str, relation: str, direction: Direction | None, node: ast.expr, items: list[ast.expr]
    ) -> Clause:
        target, clauses = self.node(node)
        ways = [Direction.BOTH] if relation in self._symmetric else [direction] if direction else Direction
        steps = [
            step for way in ways if (step := Step(relation, way, target)) in self._ontology.steps[source]
        ]
        if len(steps) != 1:
            raise ValueError(
                f"{relation} from {source} to {target} " + ("needs .to or .by" if steps else "is absent")
            )
        return Clause(Op.FOLLOW, step=steps[0], clauses=self._clauses(items, relation, True) + clauses)
