"""The command line. A part imports its own modules, so that it is not charged for another's memory."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.measure import measure_command
from pipeline.cli.options import key_values

USUAL_PARTS = ("commands", "ingest", "retrieval", "stages", "epochs", "asking", "gnn", "masked-lm")


def count(name, default, help):
    return click.option(name, type=click.IntRange(min=1), default=default, show_default=True, help=help)


def dataset_option(default):
    return click.option("--dataset", default=default, show_default=True, metavar="NAME|PATH")


settings_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=key_values, help="As in `pipeline run`."
)
exported_option = click.option(
    "--exported", type=Path, help="What `export` wrote, instead of Neo4j and the hub."
)


@click.group(invoke_without_command=True)
@click.pass_context
def main(context):
    """Times the product. Without a command, runs each usual part at its default size."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not context.invoked_subcommand:
        parts = [subprocess.run([sys.executable, "-m", "benchmarks", part]) for part in USUAL_PARTS]
        context.exit(any(part.returncode for part in parts))


@main.command()
@dataset_option("sample")
@settings_option
def commands(**options):
    """--help, cypher, subgraph and a fully cached run."""
    from benchmarks.stages import time_commands

    time_commands(**options)


@main.command()
@click.option(
    "--rows",
    type=click.IntRange(min=1),
    help="Relation rows at the usual size. By default 100,000, or POLE's.",
)
@click.option(
    "--source", "sources", type=click.Choice(["umls", "csv"]), multiple=True, default=["umls", "csv"]
)
def ingest(**options):
    """A generated graph, and one ten times as large."""
    from benchmarks.stages import time_ingest

    time_ingest(**options)


@main.command()
@dataset_option("zograscope")
@click.option("--graph", help="Instead of the set's own.")
def text2cypher(**options):
    """The first answer on a graph, and later ones."""
    from benchmarks.text2cypher_speed import time_text2cypher

    time_text2cypher(**options)


@main.command()
@dataset_option("obqa")
@click.option("--graph", help="Instead of the set's own.")
@click.option("--copies/--no-copies", default=True)
@count("--plain-pairs", 100, "Pairs for the plain baseline.")
def retrieval(**options):
    """Linking, Cypher and assembly, for a set and for ten copies."""
    from benchmarks.retrieval_speed import time_retrieval

    time_retrieval(**options)


@main.command()
@dataset_option("obqa")
@count("--questions", 50, "Of each split, at the usual size.")
@click.option("--through", type=click.Choice(["cli", "api"]), multiple=True, default=["cli", "api"])
@settings_option
def stages(**options):
    """Each stage of a one-epoch run, and with ten times the questions."""
    from benchmarks.stages import time_stages

    time_stages(**options)


@main.command()
@dataset_option("obqa")
@count("--questions", 64, "Of each split.")
@count("--epochs", 10, "At least four.")
@settings_option
def epochs(**options):
    """Time and memory, epoch by epoch."""
    from benchmarks.stages import time_epochs

    time_epochs(**options)


@main.command()
@click.option("--run", type=Path, help="A run's folder. By default the sample is trained.")
@count("--questions", 50, "Of the run's dev questions. Sixteen clients ask ten times as many.")
def asking(**options):
    """One question at a time, through the CLI, the API and HTTP."""
    from benchmarks.asking import time_asking

    time_asking(**options)


@main.command()
@exported_option
@click.option("--graphs", type=click.IntRange(min=1), help="A step. By default 32 on a CPU and 512 on a GPU.")
@count("--steps", 8, "In each of four passes.")
@click.option("--compiled", is_flag=True, help="Also under torch.compile, which the product does not use.")
def gnn(**options):
    """Training and inference of the GNN at the paper's size."""
    from benchmarks.model_speed import time_gnn

    time_gnn(**options)


@main.command()
@exported_option
@click.option("--model", help="By default one of roberta-large's shape, with random weights.")
@count("--pairs", 2, "Take some hundreds on a GPU.")
def masked_lm(**options):
    """The paper's relevance scores."""
    from benchmarks.model_speed import time_masked_lm

    time_masked_lm(**options)


@main.command()
@exported_option
@click.option("--limit", type=click.IntRange(min=1), help="Train on the first questions only.")
def paper_epoch(**options):
    """OpenBookQA epochs of the `paper` recipe. For a GPU."""
    from benchmarks.model_speed import time_paper_epoch

    time_paper_epoch(**options)


@main.command()
@click.argument("folder", type=Path)
def export(folder):
    """Write what gpu, gnn, masked-lm and paper-epoch read, for another machine."""
    from benchmarks.device_check import export_shards
    from benchmarks.model_speed import export_subgraphs

    export_subgraphs(folder)
    export_shards(folder / "check")


@main.command()
@click.argument("exported", type=click.Path(exists=True, file_okay=False, path_type=Path))
def gpu(exported):
    """Check every model against the CPU, and time the GNN and a `paper` epoch. Needs no Java and no hub.

    EXPORTED is what `export` wrote. Without a GPU this is a rehearsal, on a few questions.
    """
    from benchmarks.device_check import check_all
    from benchmarks.model_speed import ON_GPU, time_gnn, time_paper_epoch

    print("" if ON_GPU else "There is no GPU. This rehearsal compares the CPU with itself.\n", end="")
    failed = check_all(exported / "check")
    time_gnn(exported, None, 8 if ON_GPU else 1)
    time_paper_epoch(exported, None if ON_GPU else 2)
    if failed:
        raise click.ClickException(f"These differ from the CPU: {', '.join(failed)}.")


@main.command()
@click.argument("line")
def command(line):
    """Any command, in quotes, with all that it starts, Neo4j included."""
    print(measure_command(shlex.split(line))["whole"])


if __name__ == "__main__":
    main()
