"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pipeline.errors import suggest

if TYPE_CHECKING:
    from cypher.graph import Graph

Command = TypeVar("Command", bound=Callable[..., Any])
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

uri_option = click.option(
    "--uri",
    metavar="URI",
    help="Your own Neo4j server. Set NEO4J_USERNAME, NEO4J_PASSWORD and, if need be, NEO4J_DATABASE.",
)
graph_option = click.option("--graph", metavar="NAME", help="A graph from `pipeline db list`.")
device_option = click.option(
    "--device", metavar="NAME", help="auto, cpu, cuda or cuda:N. By default PIPELINE_DEVICE, or else auto."
)
glossary_option = click.option(
    "--glossary",
    type=click.Path(exists=True, dir_okay=False),
    help="For text2cypher: a few words on each label, relationship and property. See `pipeline schema`.",
)


class NearestChoice(click.Choice[str]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{value!r} is not known. {suggest(str(value), self.choices)}"


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", "output_format", type=NearestChoice(formats), default=formats[0], show_default=True
    )


def run_options(command: Command) -> Command:
    """The arguments of `pipeline.load`."""
    folder = click.option(
        "--run", "folder", type=FOLDER, help="A finished run's folder. Without it, text2cypher answers."
    )
    model = click.option("--model", metavar="MODULE:CLASS", help="The class, if the run's model is your own.")
    return folder(graph_option(uri_option(glossary_option(model(device_option(command))))))


def key_values(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def chosen_graph(name: str | None, uri: str | None) -> "Graph":
    from pipeline.graphs import find_graph

    if name is None and uri is None:
        raise click.UsageError("Give --graph or --uri.")
    return find_graph(name or "", uri)
