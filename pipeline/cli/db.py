from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import chosen_graph, format_option, graph_option, uri_option
from pipeline.cli.output import print_json, print_table

if TYPE_CHECKING:
    from cypher.managed import ManagedGraph

name_argument = click.argument("name", required=False)


@click.group()
def db() -> None:
    """List, start, stop and drop the managed graphs.

    Name a graph as an argument or with --graph.
    """


@db.command("list")
@format_option("table", "json")
def list_graphs(output_format: str) -> None:
    """Show each graph's source and its size when it was ingested."""
    rows = [
        (graph.name, info.source, info.nodes, info.edges, graph.last_edit() is not None)
        for graph in _all_or(None)
        for info in [graph.info()]
    ]
    _print(("graph", "source", "nodes", "edges", "edited"), rows, output_format)


@db.command()
@name_argument
@graph_option
@format_option("table", "json")
def status(name: str | None, graph: str | None, output_format: str) -> None:
    """Show which servers run, and where."""
    from cypher.server import status

    rows = [
        (each.name, *(("running", state.bolt_uri, state.pid) if state else ("stopped", None, None)))
        for each in _all_or(name or graph)
        for state in [status(each.store)]
    ]
    _print(("graph", "server", "uri", "pid"), rows, output_format)


@db.command()
@name_argument
@graph_option
def start(name: str | None, graph: str | None) -> None:
    """Start a graph's server and print its address."""
    click.echo(_one(name or graph).address().uri)


@db.command()
@name_argument
@graph_option
def stop(name: str | None, graph: str | None) -> None:
    """Stop a graph's server, or all of them, and the warm process of `ask`."""
    from cypher.server import stop
    from pipeline.cli import warm

    stores = [each.store for each in _all_or(name or graph)]
    warm.stop()
    for store in stores:
        stop(store)


@db.command()
@name_argument
@graph_option
@click.option("--open/--no-open", "launch", default=True, help="Whether to open a web browser.")
def browser(name: str | None, graph: str | None, launch: bool) -> None:
    """Open Neo4j Browser on a graph."""
    import webbrowser

    from cypher.server import start
    from cypher.store import USER

    store = _one(name or graph).store
    url = start(store).browser_url
    click.echo(url)
    click.echo(f"Sign in as {USER}, with the password in {store.password_file}", err=True)
    if launch:
        webbrowser.open(url)


@db.command()
@name_argument
@graph_option
@uri_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def drop(name: str | None, graph: str | None, uri: str | None, yes: bool) -> None:
    """Delete a graph."""
    from pipeline.cli import warm

    if name and graph and name != graph:
        raise click.UsageError(f"Name one graph, not both {name!r} and {graph!r}.")
    doomed = chosen_graph(name or graph, uri)
    if not yes:
        click.confirm(f"Delete the graph {doomed.name}? (--yes skips this question)", abort=True, err=True)
    # It may hold the graph's values.
    warm.stop()
    doomed.drop()


def _all_or(name: str | None) -> list["ManagedGraph"]:
    from cypher.managed import ManagedGraph
    from pipeline.storage.locations import home

    return [ManagedGraph(home(), name)] if name else ManagedGraph.all(home())


def _one(name: str | None) -> "ManagedGraph":
    graphs = _all_or(name)
    if len(graphs) != 1:
        raise click.UsageError(
            f"Name a graph. Ingested: {', '.join(each.name for each in graphs) or 'none'}."
        )
    return graphs[0]


def _print(columns: tuple[str, ...], rows: Sequence[tuple[object, ...]], output_format: str) -> None:
    if output_format == "json":
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)
