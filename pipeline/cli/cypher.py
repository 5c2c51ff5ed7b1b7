import json
import sys
from typing import Any

import click

from cypher.adhoc import DEFAULT_MAX_ROWS, DEFAULT_SECONDS, run_query
from pipeline.cli.options import chosen_graph, format_option, graph_option, key_values, uri_option
from pipeline.cli.output import print_csv, print_json, print_table

timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0.001, 1e9),
    default=DEFAULT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="Stop the query after this long.",
)


@click.command()
@click.argument("query")
@graph_option
@uri_option
@click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="KEY=VALUE",
    callback=key_values,
    help="The value of $KEY: JSON if it reads as JSON, otherwise text.",
)
@format_option("table", "json", "csv")
@click.option("--write", is_flag=True, help="Allow the query to change the graph.")
@timeout_option
@click.option(
    "--max-rows", type=click.IntRange(min=1), default=DEFAULT_MAX_ROWS, show_default=True, metavar="N"
)
def cypher(
    query: str,
    graph: str | None,
    uri: str | None,
    parameters: dict[str, str],
    output_format: str,
    write: bool,
    timeout: float,
    max_rows: int,
) -> None:
    """Run a Cypher query, read-only unless --write is given."""
    values = {key: _parameter(text) for key, text in parameters.items()}
    _import_lean_driver()
    with chosen_graph(graph, uri).connect() as connection:
        result = run_query(connection, query, values, write=write, seconds=timeout, max_rows=max_rows)
    if output_format == "json":
        print_json(result.records())
    elif result.columns:
        (print_csv if output_format == "csv" else print_table)(result.columns, result.rows)
    for change, count in result.changes.items():
        click.echo(f"{change.replace('_', ' ')}: {count}", err=True)


def _import_lean_driver() -> None:
    """Half of the driver's import goes to libraries whose arrays it accepts as parameters. We pass none."""
    hidden = [name for name in ("numpy", "pandas", "pyarrow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import neo4j  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def _parameter(text: str) -> Any:
    def whole_number(digits: str) -> int | str:
        return int(digits) if abs(int(digits)) < 2**63 else digits

    try:
        return json.loads(text, parse_int=whole_number, parse_constant=str)
    except (ValueError, RecursionError):
        return text
