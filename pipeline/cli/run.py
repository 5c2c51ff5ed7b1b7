import logging
from pathlib import Path
from typing import Any

import click

from pipeline.cli.options import device_option, key_values, uri_option
from pipeline.cli.output import print_table, printable
from pipeline.stages import STAGES


@click.command()
@click.option(
    "--dataset", required=True, metavar="NAME|PATH", help="A built-in set, such as sample, or a folder."
)
@click.option("--graph", metavar="NAME", help="The graph to use instead of the set's own.")
@uri_option
@click.option("--model", metavar="NAME", help="Such as qagnn, or lm for the encoder alone.")
@click.option(
    "--recipe", metavar="NAME|FILE", help="quick (the default on a CPU), best (on a GPU), paper or a file."
)
@click.option(
    "--facts",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Text to search, one fact a line.",
)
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
def run(dataset: str, model: str | None, seed: int | None, settings: dict[str, Any], **options: Any) -> None:
    """Train and evaluate a model, from raw files to a report."""
    from pipeline import ranks
    from pipeline.orchestrator import run_stages
    from pipeline.run_folder import read_report

    settings |= {key: value for key, value in (("model", model), ("seed", seed)) if value is not None}
    if not ranks.leads():
        logging.disable(logging.WARNING)
    folder = run_stages(dataset, settings=settings, **options)
    if ranks.leads():
        print_scores(read_report(folder))
        click.echo(f"Report: {folder / 'report.html'}")


def print_scores(report: dict[str, Any]) -> None:
    for warning in report["warnings"]:
        click.echo(printable(f"Warning: {warning}\n", keep="\n"))
    rows = [
        (split, report["questions"][split], name, f"{value:.3f}", "{:.3f} to {:.3f}".format(*interval))
        for split, metrics in report["metrics"].items()
        for (name, value), interval in zip(metrics.items(), report["intervals"][split].values(), strict=True)
    ]
    if rows:
        print_table(("split", "questions", "metric", "score", "95% interval"), rows)
