"""The commands that score, compare and serve models: those of finished runs, or the shipped `text2cypher`."""

from pathlib import Path
from typing import Any

import click

from pipeline.cli.options import FOLDER, format_option, run_options
from pipeline.cli.output import print_json, print_table
from pipeline.cli.run import print_scores


@click.command()
@run_options
@click.option("--dataset", metavar="NAME|PATH", help="A set, a folder or one file, instead of the run's own.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Instead of RUN/evaluations/.")
def evaluate(dataset: str | None, out: Path | None, **options: Any) -> None:
    """Score a model on questions, or predict those that have no answers."""
    from pipeline import load
    from pipeline.runs.folder import read_report

    with load(**options) as run:
        results = run.evaluate(dataset, out=out)
    print_scores(read_report(results))
    for path in sorted(results.glob("predictions.*.jsonl")):
        click.echo(f"Predictions: {path}")
    click.echo(f"Report: {results / 'report.html'}")


@click.command()
@click.argument("folders", nargs=-1, required=True, type=FOLDER, metavar="DIR...")
@click.option("--seeds", "pool_seeds", is_flag=True, help="One row for runs that differ only in their seed.")
@format_option("table", "json")
def compare(folders: tuple[Path, ...], pool_seeds: bool, output_format: str) -> None:
    """Set runs side by side, with a paired test of each against the first."""
    from pipeline.runs.comparison import compare_runs

    rows = compare_runs(folders, pool_seeds=pool_seeds)
    if output_format == "json":
        return print_json(rows)
    cells = [
        {column: row[column] for column in ("split", "run", "model", "metric")}
        | {"score": f"{row['score']:.3f}", "95% interval": "{:.3f} to {:.3f}".format(*row["interval"])}
        | ({"seeds": " ".join(f"{score:.3f}" for score in row["seeds"])} if pool_seeds else {})
        | {
            column: format(row[column], style) if row["paired"] else ""
            for column, style in (("paired", "d"), ("difference", "+.3f"), ("p", ".2g"))
        }
        for row in rows
    ]
    print_table(tuple(cells[0]), [tuple(row.values()) for row in cells])


@click.command()
@run_options
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option(
    "--marks",
    type=click.Path(file_okay=False, path_type=Path),
    help="For text2cypher: the question folder for readings that are marked right.  [default: marked/GRAPH]",
)
def serve(port: int, marks: Path | None, **options: Any) -> None:
    """Answer questions on a web page and over a JSON API, on this machine only."""
    import socket

    import uvicorn

    from pipeline import load
    from pipeline.web.app import create_app

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {error.strerror}. See --port.") from error
    # Otherwise a small reply waits 40 ms for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, load(**options) as run:
        app = create_app(run, marks)
        click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
