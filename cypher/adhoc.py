"""Runs a user's own query, after the server's plan for it has shown that it is allowed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from cypher.connection import Connection
from cypher.errors import GraphError

DEFAULT_SECONDS = 60
DEFAULT_MAX_ROWS = 100_000
# Plugins such as APOC read files and URLs from inside a read-only query, so only Neo4j's own may be called.
_OWN_ROUTINES = re.compile(
    r"(db|date|datetime|duration|localdatetime|localtime|point|time|vector)\..*|dbms\.(components|info)", re.I
)

_QUOTED = re.compile(r'`([^`]*)`|"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Result:
    columns: list[str]
    # Values are plain: numbers, text, lists and dictionaries.
    rows: list[list[Any]]
    # What a write did, such as {"nodes_created": 2}.
    changes: dict[str, int]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def run_query(
    connection: Connection,
    query: str,
    parameters: dict[str, Any] | None = None,
    *,
    write: bool = False,
    seconds: float = DEFAULT_SECONDS,
    max_rows: int = DEFAULT_MAX_ROWS,
) -> Result:
    """Run `query` in one transaction, which is rolled back if it passes either limit."""
    from neo4j.exceptions import Neo4jError

    with (
        connection.session(write=write) as session,
        session.begin_transaction(timeout=seconds) as transaction,
    ):
        try:
            explained = transaction.run(f"EXPLAIN {query}", parameters).consume()
            _check_plan(explained.plan or {}, explained.query_type, write)
            result = transaction.run(query, parameters)
            rows = [[_plain(value) for value in record] for record in islice(result, max_rows + 1)]
        except Neo4jError as error:
            if "TransactionTimedOut" in (error.code or ""):
                raise GraphError(f"The query ran past its limit of {seconds:g} s. See --timeout.") from error
            raise GraphError(f"Neo4j: {_as_typed(error.message or '')}") from error
        if len(rows) > max_rows:
            raise GraphError(f"The query returns over {max_rows:,} rows. Add a LIMIT, or see --max-rows.")
        columns = list(result.keys())
        counters = vars(result.consume().counters)
        changes = {name: count for name, count in counters.items() if count and not name.startswith("_")}
        return Result(columns, rows, changes)


def _as_typed(message: str) -> str:
    """Drop the position of a syntax error, which counts our EXPLAIN; the caret under the query stays true."""
    message = re.sub(r" \(line \d+, column \d+ \(offset: \d+\)\)", "", message)
    return re.sub(r'\n"EXPLAIN (.*)\n {8}', r'\n"\1\n', message)


def _check_plan(plan: dict[str, Any], query_type: str | None, write: bool) -> None:
    for step in _steps(plan):
        operator = step.get("operatorType", "").partition("@")[0]
        if operator == "LoadCSV":
            raise GraphError(
                "LOAD CSV is refused: a query reads no file or URL. Use `pipeline ingest triples`."
            )
        if operator == "TerminateTransactions" or (operator == "AdministrationCommand" and query_type != "r"):
            raise GraphError("Commands that administer the server are refused.")
        details = _QUOTED.sub(_defuse, str(step.get("args", {}).get("Details", "")))
        for routine in re.findall(r"(?<![\w.])(\w+(?:\.\w+)+)\(", details):
            if not _OWN_ROUTINES.fullmatch(routine):
                raise GraphError(f"{routine} is refused: a query may call only Neo4j's own graph routines.")
    if query_type != "r" and not write:
        raise GraphError("This query changes the graph. Give --write to allow that.")


def _defuse(quoted: re.Match[str]) -> str:
    """Text and quoted names may look like calls. Of text nothing is kept, of a name its letters and dots."""
    return re.sub(r"[^\w.]", "_", quoted[1] or "")


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("children", []):
        yield from _steps(child)


def _plain(value: Any) -> Any:
    from neo4j.graph import Node, Path, Relationship
    from neo4j.time import Duration

    match value:
        case None | bool() | int() | float() | str():
            return value
        case Node() | dict():
            return {key: _plain(item) for key, item in value.items()}
        case Relationship():
            ends = [node.get("name") if node is not None else None for node in value.nodes]
            return _plain(dict(value)) | {"source": ends[0], "relation": value.type, "target": ends[1]}
        case Path():
            return {"nodes": _plain(value.nodes), "edges": _plain(value.relationships)}
        case list() | tuple() | bytes() if not isinstance(value, Duration):
            return [_plain(item) for item in value]
        case _:
            return str(value)
