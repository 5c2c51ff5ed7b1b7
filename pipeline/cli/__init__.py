"""The `pipeline` command. Its modules import little at the top, so that it starts at once."""

import signal
from typing import Any

import click

from pipeline.cli.ask import ask
from pipeline.cli.cypher import cypher
from pipeline.cli.db import db
from pipeline.cli.errors import explained
from pipeline.cli.export import export
from pipeline.cli.for_llms import mcp, retrieve
from pipeline.cli.ingest import ingest
from pipeline.cli.process import configure
from pipeline.cli.run import run
from pipeline.cli.schema import schema
from pipeline.cli.subgraph import subgraph
from pipeline.cli.use_run import compare, evaluate, serve


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with explained():
                return super().invoke(context)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            context.exit(128 + signal.SIGINT)


@click.group(
    cls=_Commands,
    commands=[
        run,
        ingest,
        schema,
        cypher,
        subgraph,
        ask,
        retrieve,
        evaluate,
        compare,
        serve,
        mcp,
        export,
        db,
    ],
)
@click.version_option(package_name="kgqa-pipeline")
def main() -> None:
    """Question answering over knowledge graphs in Neo4j."""
    configure()
