import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.cli.options import device_option, glossary_option, key_values, uri_option
from pipeline.cli.output import print_table, printable
from pipeline.stages import STAGES

if TYPE_CHECKING:
    from pipeline.runs.report import Report


@click.command()
@click.option(
    "--dataset", required=True, metavar="NAME|PATH", help="A built-in set, such as sample, or a folder."
)
@click.option("--graph", metavar="NAME", help="The graph to use instead of the set's own.")
@uri_option
@click.option(
    "--model", metavar="NAME|MODULE:CLASS", help="Such as qagnn, text2cypher, lm, or your own class."
)
@click.option(
    "--recipe",
    metavar="NAME|FILE",
    help="quick, standard, best, paper or a file. By default, one that suits the set and the device.",
)
@click.option(
    "--facts",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Text to search, one fact a line.",
)
@glossary_option
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=key_values, help="Change a setting."
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Instead of the recipe's, which is 0.")
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Use the first N questions of each split."
)
@click.option("--until", type=click.Choice(STAGES), default="evaluate", help="Stop after this stage.")
@click.option(
    "--prepared",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Train without Neo4j, from the folder of a run with --until prune.",
)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Instead of a folder under runs/."
)
@device_option
def run(dataset: str, seed: int | None, settings: dict[str, Any], **options: Any) -> None:
    """Train and evaluate a model, from raw files to a report."""
    from pipeline.runs import orchestrator
    from pipeline.runs.folder import read_report
    from pipeline.runtime import distributed

    settings |= {} if seed is None else {"seed": seed}
    if not distributed.is_main_process():
        logging.disable(logging.WARNING)
    folder = orchestrator.run(dataset, settings=settings, **options)
    if distributed.is_main_process():
        print_scores(read_report(folder))
        click.echo(f"Report: {folder / 'report.html'}")


def print_scores(report: "Report") -> None:
    for warning in report.warnings:
        click.echo(printable(f"Warning: {warning}\n", keep="\n"))
    rows = [
        (split, report.questions[split], name, f"{value:.3f}", "{:.3f} to {:.3f}".format(*interval))
        for split, metrics in report.metrics.items()
        for (name, value), interval in zip(metrics.items(), report.intervals[split].values(), strict=True)
    ]
    if rows:
        print_table(("split", "questions", "metric", "score", "95% interval"), rows)
    notes = []
    if rows and (facts := report.facts):
        source = "the set's open book" if facts["source"] == report.dataset else facts["source"]
        notes.append(
            f"The model read text too: those of the {facts['count']:,} facts in {source} that fit best."
        )
    if any(row[2] == "reader_alone_accuracy" for row in rows):
        notes.append("reader_alone_accuracy is what the same reader scores without the graph.")
    for note in notes:
        click.echo(printable(note))
