"""Runs a user's own query, after the server's plan for it has shown that it is allowed."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from cypher.connection import Connection, query_text
from cypher.errors import GraphError, LimitError

if TYPE_CHECKING:
    import neo4j

T = TypeVar("T")
_Work = Callable[["neo4j.ManagedTransaction"], T]
DEFAULT_SECONDS = 60
DEFAULT_MAX_ROWS = 100_000
MAX_RESULT_BYTES = 256 * 2**20
_BYTES_PER_ITEM = 32
# Plugins such as APOC read files and URLs from inside a read-only query, so only Neo4j's own may be called.
# The server says which functions those are. Procedures go by their namespaces, which it reserves.
_OWN_PROCEDURES = re.compile(r"db\..*|dbms\.(components|info)", re.I)
_NAMESPACED_CALL = re.compile(r"(?<![\w.])(\w+(?:\.\w+)+)\(")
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
    """Run `query` in one transaction, which is rolled back if it passes a limit."""
    was_sent = False

    def work(transaction: "neo4j.ManagedTransaction") -> Result:
        nonlocal was_sent
        # A write would be applied twice, and a query that exhausts the server would do so again.
        if was_sent:
            doubt = " Check whether its changes were made." if write else ""
            raise GraphError(f"Neo4j went away during the query, perhaps for lack of memory.{doubt}")
        explained = transaction.run(f"EXPLAIN {query}", parameters).consume()
        _check_plan(transaction, explained.plan or {}, explained.query_type, write)
        was_sent = True
        result = transaction.run(query, parameters)
        rows = _rows(result, max_rows)
        counters = vars(result.consume().counters)
        changes = {name: count for name, count in counters.items() if count and not name.startswith("_")}
        return Result(list(result.keys()), rows, changes)

    return connection.transact(time_limited(work, seconds), write=write)


def run_read(connection: Connection, query: str, seconds: float) -> Result:
    """Run a query that the pipeline wrote, whose plan therefore needs no check, in a read transaction."""

    def work(transaction: "neo4j.ManagedTransaction") -> Result:
        result = transaction.run(query)
        return Result(list(result.keys()), _rows(result, DEFAULT_MAX_ROWS), {})

    return connection.transact(time_limited(work, seconds))


def time_limited(work: _Work[T], seconds: float) -> _Work[T]:
    """`work` for `Connection.transact`, which the server stops after `seconds`. A failure is not retried."""
    from neo4j import unit_of_work
    from neo4j.exceptions import Neo4jError

    @unit_of_work(timeout=seconds)
    def limited(transaction: "neo4j.ManagedTransaction") -> T:
        try:
            return work(transaction)
        except Neo4jError as error:
            if "TransactionTimedOut" in (error.code or ""):
                raise LimitError(f"The query ran past its limit of {seconds:g} s. See --timeout.") from error
            raise GraphError(_explain(error)) from error

    return limited


def _rows(records: Iterable[tuple[Any, ...]], max_rows: int) -> list[list[Any]]:
    # Allowing more rows than by default allows more bytes in proportion.
    values = _PlainValues(MAX_RESULT_BYTES * max(1, max_rows // DEFAULT_MAX_ROWS))
    rows = [values.convert(record) for record in islice(records, max_rows + 1)]
    if len(rows) > max_rows:
        raise LimitError(f"The query returns over {max_rows:,} rows. Add a LIMIT, or see --max-rows.")
    return rows


def _explain(error: "neo4j.exceptions.Neo4jError") -> str:
    message = error.message or ""
    if "direct buffer memory" in message:
        return "The result's rows are too large for the server. Return less in each."
    # The query's PROFILE conflicts with the EXPLAIN that we put before it.
    if "conflicting values for execution mode" in message:
        return "PROFILE is not supported, because only rows are shown. Use `pipeline db browser` for plans."
    return f"Neo4j: {_as_typed(message)}"


def _as_typed(message: str) -> str:
    """Drop the position of a syntax error, which counts our EXPLAIN; the caret under the query stays true."""
    message = re.sub(r" \(line \d+, column \d+ \(offset: \d+\)\)", "", message)
    return re.sub(r'\n"EXPLAIN (.*)\n {8}', r'\n"\1\n', message)


def _check_plan(
    transaction: "neo4j.ManagedTransaction", plan: dict[str, Any], query_type: str | None, write: bool
) -> None:
    functions: list[str] = []
    for step in _steps(plan):
        operator = step.get("operatorType", "").partition("@")[0]
        if operator == "LoadCSV":
            raise GraphError(
                "LOAD CSV is refused: a query reads no file or URL. Use `pipeline ingest triples`."
            )
        if operator == "TerminateTransactions" or (operator == "AdministrationCommand" and query_type != "r"):
            raise GraphError("Commands that administer the server are refused.")
        details = _QUOTED.sub(_defuse, str(step.get("args", {}).get("Details", "")))
        if operator == "ProcedureCall":
            procedure, _, details = details.partition("(")
            if not _OWN_PROCEDURES.fullmatch(procedure):
                raise _refused(procedure)
        functions += _NAMESPACED_CALL.findall(details)
    if functions:
        _check_functions(transaction, functions, plan["args"]["version"])
    if query_type != "r" and not write:
        raise GraphError("This query changes the graph. Give --write to allow that.")


def _check_functions(transaction: "neo4j.ManagedTransaction", functions: list[str], version: str) -> None:
    """Each version of Cypher has its own functions, so the server is asked in that of the user's query."""
    query = f"CYPHER {version} {query_text('built_in_functions')}"
    listed = transaction.run(query, names=[function.lower() for function in functions]).values()
    for function in functions:
        if {is_built_in for name, is_built_in in listed if name == function.lower()} != {True}:
            raise _refused(function)


def _refused(routine: str) -> GraphError:
    return GraphError(f"{routine} is refused: a query may call only Neo4j's own graph routines.")


def _defuse(quoted: re.Match[str]) -> str:
    """Blank out strings and simplify quoted names, since both can look like function calls."""
    return re.sub(r"[^\w.]", "_", quoted[1] or "")


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("children", []):
        yield from _steps(child)


class _PlainValues:
    """Turns the driver's values into plain ones, until they would take more than `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit, self._used = limit, 0

    def convert(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, str):
            self._count(len(value))
            return value
        from neo4j.graph import Node, Path, Relationship
        from neo4j.time import Duration

        match value:
            case Node() | dict():
                self._count(_BYTES_PER_ITEM * len(value))
                return {key: self.convert(item) for key, item in value.items()}
            case Relationship():
                source, target = (node.get("name") if node is not None else None for node in value.nodes)
                ends = {"source": source, "relation": value.type, "target": target}
                own = {f"property.{key}" if key in ends else key: item for key, item in value.items()}
                return self.convert(own | ends)
            case Path():
                return self.convert({"nodes": value.nodes, "edges": value.relationships})
            case list() | tuple() | bytes() if not isinstance(value, Duration):
                self._count(_BYTES_PER_ITEM * len(value))
                return [self.convert(item) for item in value]
            case _:
                return str(value)

    def _count(self, size: int) -> None:
        self._used += size
        if self._used > self._limit:
            raise LimitError(
                f"The result is over {self._limit // 2**20:,} MB. Return less, or see --max-rows."
            )
