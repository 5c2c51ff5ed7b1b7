"""The commands that put a graph behind a language model."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import format_option, glossary_option, graph_option, uri_option
from pipeline.cli.output import print_json, printable
from pipeline.text2cypher.reply import DEFAULT_FACTS, MAX_FACTS

if TYPE_CHECKING:
    from pipeline.runs.parsing import Text2Cypher


@click.command()
@graph_option
@uri_option
@glossary_option
@click.argument("question")
@click.option(
    "--topic", "topics", multiple=True, metavar="NAME", help="An entity that it is about, if known."
)
@click.option("--limit", type=click.IntRange(1, MAX_FACTS), default=DEFAULT_FACTS, show_default=True)
@format_option("text", "json")
def retrieve(
    question: str, topics: tuple[str, ...], limit: int, output_format: str, **source: str | None
) -> None:
    """Print the graph's best facts for a question, one sentence a line."""
    from pipeline.cli.warm import open_model

    _check_source(source)
    with open_model(source) as call:
        call(_print_facts, question, limit, topics, output_format)


def _print_facts(
    parser: "Text2Cypher", question: str, limit: int, topics: tuple[str, ...], output_format: str
) -> None:
    facts = parser.answerer.retrieve(question, limit, topics=topics)
    if output_format == "json":
        print_json(list(map(asdict, facts)))
    elif facts:
        click.echo("\n".join(printable(fact.text) for fact in facts))
    else:
        click.echo("No facts: nothing in the question was found in the graph.", err=True)


@click.command()
@graph_option
@uri_option
@glossary_option
def mcp(**source: str | None) -> None:
    """Serve the graph to a language model's client, over the Model Context Protocol on stdio."""
    try:
        from pipeline.mcp_server import create_server
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("mcp"):
            raise
        raise click.ClickException("Install the project with its extra: pip install '.[mcp]'.") from None
    from pipeline import open_graph

    _check_source(source)
    with open_graph(source["graph"] or "", uri=source["uri"], glossary=source["glossary"]) as graph:
        create_server(graph).run()


def _check_source(source: dict[str, str | None]) -> None:
    if source["graph"] is None and source["uri"] is None:
        raise click.UsageError("Give --graph or --uri.")
