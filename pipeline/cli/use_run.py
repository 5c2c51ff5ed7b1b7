"""The commands that use a model: that of a finished run, or the shipped `text2cypher`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pipeline.cli.options import (
    Command,
    device_option,
    format_option,
    glossary_option,
    graph_option,
    uri_option,
)
from pipeline.cli.output import print_json, print_table, printable
from pipeline.cli.run import print_scores
from pipeline.text2cypher.reply import Reply

_MAX_SHOWN = 100
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def run_options(command: Command) -> Command:
    """The arguments of `pipeline.load`."""
    folder = click.option(
        "--run", "folder", type=_FOLDER, help="A finished run's folder. Without it, text2cypher answers."
    )
    model = click.option("--model", metavar="MODULE:CLASS", help="The class, if the run's model is your own.")
    return folder(graph_option(uri_option(glossary_option(model(device_option(command))))))


@click.command()
@run_options
@click.argument("question")
@click.option("--choice", "choices", multiple=True, metavar="TEXT", help="One for each choice.")
@click.option("--topic", "topics", multiple=True, metavar="NAME", help="An open question's topic, if known.")
@format_option("table", "json")
def ask(
    question: str, choices: tuple[str, ...], topics: tuple[str, ...], output_format: str, **options: Any
) -> None:
    """Answer one question, and show why."""
    from pipeline import load
    from retrieval.properties import node_as_text

    with load(**options) as run:
        answer = run.ask(question, choices, topics=topics)
    if output_format == "json":
        return print_json(asdict(answer))
    if isinstance(answer, Reply):
        return _print_reply(answer)
    names = [answer.answer] if isinstance(answer.answer, str) else answer.answer
    click.echo(printable(f"Answer: {'; '.join(names) or 'none'}"))
    if answer.probabilities:
        click.echo()
        rows = [(text, f"{probability:.3f}") for text, probability in answer.probabilities.items()]
        print_table(("choice" if choices else "candidate", "probability"), rows)
    sections = {
        "Linked": [", ".join(answer.linked)] if answer.linked else [],
        "Facts": answer.facts,
        "Reasoning": answer.reasoning,
        "Passed over": answer.passed_over,
        "Nodes": [node_as_text(node.name, node.labels, node.properties) for node in answer.described_nodes()],
        "Cypher": answer.cypher.split("\n") if answer.cypher else [],
        "Note": answer.notes,
    }
    _print_sections(sections)


def _print_reply(reply: Reply) -> None:
    if reply.declined:
        click.echo(printable(f"No answer. {reply.declined}"))
    else:
        click.echo(printable(f"Answer: {_listed(reply.answer)}"))
        click.echo(f"Confidence: {reply.confidence:.2f}")
    others = [
        f"{each.reading} ({f'{each.confidence:.2f}' if each.answer is None else _listed(each.answer)})"
        for each in reply.alternatives
    ]
    _print_sections(
        {
            "Reading": [reply.reading] if reply.reading else [],
            "Cypher": reply.cypher.split("\n") if reply.cypher else [],
            "Note": reply.notes,
            "Possible readings" if reply.declined else "Other readings": others,
        }
    )


def _listed(names: list[str]) -> str:
    more = f"; and {len(names) - _MAX_SHOWN:,} more, which --format json lists" * (len(names) > _MAX_SHOWN)
    return "; ".join(names[:_MAX_SHOWN]) + more if names else "nothing matches"


def _print_sections(sections: dict[str, list[str]]) -> None:
    for title, lines in sections.items():
        if lines:
            click.echo("\n".join([f"\n{title}:", *(f"  {printable(line)}" for line in lines)]))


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
@click.argument("folders", nargs=-1, required=True, type=_FOLDER, metavar="DIR...")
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
