"""`python -m benchmarks.experiments TABLE` makes and compares the runs of one table of docs/accuracy.md.

It prints each run's command first. Finished runs come from the cache.
"""

import shlex
from pathlib import Path

import click

from benchmarks.accuracy_rewire import ingest_rewired
from pipeline.cli import main as pipeline_command
from pipeline.graphs import find_graph

REWIRED = "conceptnet-rewired"
SMALL_LM = (
    "--dataset csqa --recipe quick --set data.train_questions=2000 --set data.test=false "
    "--set encoder.frozen_layers=4 "
    "--set train.batch_size=16 --set train.encoder_learning_rate=3e-4 --set train.learning_rate=2e-3"
)
SMALL = f"{SMALL_LM} --set gnn.links=false"
ABLATIONS = (
    *("gnn.context_edges=none", "gnn.context_edges=all", "relevance.scorer=none"),
    *("gnn.node_types=false", "gnn.relations=false", "gnn.relevance=false", "gnn.layers=1", "gnn.layers=5"),
)
# Each run's name and options. The others are tested against the first.
TABLES = {
    "controls": {
        **{
            f"{model}-{seed}": f"--dataset csqa --recipe quick --model {model} --seed {seed}"
            for model in ("qagnn", "lm")
            for seed in range(3)
        },
        "one_bit": "--dataset csqa --recipe quick --model one_bit",
        "rewired": f"--dataset csqa --recipe quick --graph {REWIRED}",
    },
    "baselines": {"small-lm": f"{SMALL_LM} --model lm"}
    | {
        f"small-{model}": f"{SMALL} --model {model}"
        for model in ("rn", "rgcn", "gconattn", "kagnet", "mhgrn", "qagnn")
    },
    "ablations": {"small-qagnn": SMALL} | {setting: f"{SMALL} --set {setting}" for setting in ABLATIONS},
    **{
        f"best-{name}": {
            f"best-{name}": f"--dataset {name} --recipe best --set data.train_questions={questions}",
            f"untuned-{name}": f"--dataset {name} --recipe best --set train.epochs=0 --set data.test=false",
        }
        for name, questions in (("obqa", 1000), ("csqa", 400))
    },
}


@click.command()
@click.argument("table", type=click.Choice(list(TABLES)))
@click.option("--out", type=Path, default="runs", show_default=True)
def main(table, out):
    for name, options in TABLES[table].items():
        if REWIRED in options and not find_graph(REWIRED).exists():
            ingest_rewired("conceptnet", REWIRED)
        arguments = ["run", *options.split(), "--out", str(out / name)]
        click.echo(f"\npipeline {shlex.join(arguments)}")
        pipeline_command(arguments, standalone_mode=False)
    click.echo()
    pipeline_command(
        ["compare", "--seeds", *(str(out / name) for name in TABLES[table])], standalone_mode=False
    )


if __name__ == "__main__":
    main()
