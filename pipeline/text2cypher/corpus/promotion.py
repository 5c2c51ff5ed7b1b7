"""Turns a property into nodes of its own, as a graph of triples holds it."""

from collections.abc import Collection

from retrieval.parsing.ontology import Direction, Field, Step
from retrieval.parsing.query import MEASURES, Clause, Op, Query, disjunctions


def promoted_name(field: Field) -> str:
    """Of both the new type and the new relation."""
    return f"{field.owner}.{field.key}"


def name_field(field: Field) -> Field:
    return Field(promoted_name(field), "name")


def promote(query: Query, fields: Collection[Field]) -> Query:
    """Raises `LookupError` for a query that returns such a property beside another."""
    outputs = [clause for clause in query.clauses if clause.op in (Op.SHOW, Op.BY)]
    if not any(clause.field in fields for clause in outputs):
        return query._replace(clauses=_clauses(query.clauses, fields))
    field = outputs[0].field
    if len(outputs) > 1 or field is None:
        raise LookupError(field)
    is_grouped = outputs[0].op == Op.BY
    own = tuple(
        each
        for each in query.clauses
        if is_grouped and not each.is_filter and each.op not in (Op.BY, *MEASURES)
    )
    rest = _clauses(tuple(each for each in query.clauses if each not in (*own, *outputs)), fields)
    return Query(query.head, promoted_name(field), (*own, _back(field, rest)))


def _back(field: Field, clauses: tuple[Clause, ...]) -> Clause:
    return Clause(Op.FOLLOW, step=Step(promoted_name(field), Direction.IN, field.owner), clauses=clauses)


def _clauses(clauses: tuple[Clause, ...], fields: Collection[Field]) -> tuple[Clause, ...]:
    found = []
    for run in disjunctions(clauses):
        for group in (
            [run] if len({clause.field for clause in run}) == 1 and run[0].field else [[each] for each in run]
        ):
            first, field = group[0], group[0].field
            if field is None or field not in fields:
                found += [clause._replace(clauses=_clauses(clause.clauses, fields)) for clause in group]
                continue
            inner = tuple(
                each._replace(field=name_field(field), negated=False, is_alternative=each is not first)
                for each in group
                if each.value
            )
            if first.of_other:
                inner = (_back(field, (Clause(Op.EQUAL, Field(field.owner, "name"), first.value),)),)
            step = Step(promoted_name(field), Direction.OUT, promoted_name(field))
            found.append(
                Clause(
                    Op.FOLLOW,
                    step=step,
                    clauses=inner,
                    negated=first.negated,
                    is_alternative=first.is_alternative,
                )
            )
    return tuple(found)
