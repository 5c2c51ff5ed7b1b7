"""Trains the shipped parser from the corpus: `python -m pipeline.text2cypher.pretraining FOLDER`."""

import logging
import random
from pathlib import Path
from statistics import fmean

import click
import torch
from torch.optim.swa_utils import AveragedModel

from pipeline.text2cypher.corpus.domain import DOMAINS, Domain
from pipeline.text2cypher.corpus.variants import Variant
from pipeline.text2cypher.parser import Parser
from pipeline.text2cypher.ranking import UNCALIBRATED, calibrate, rank
from pipeline.text2cypher.training import corpus_batches, train

# These domains are not trained on. They measure the parser, and calibrate its confidence.
HELD_OUT = (
    "clinical_trials",
    "lending_library",
    "marketing_campaigns",
    "railways",
    "software_packages",
    "wholesale",
)
_LOGGED_STEPS = 200
_AVERAGED_FROM = 0.7
_KEPT_CHANGE = 0.7
log = logging.getLogger(__name__)


def calibrate_on_held_out(parser: Parser) -> float:
    """Fits the confidence. Returns the share of answerable questions that get their very query."""
    parser.config["calibration"], seen, firsts = UNCALIBRATED, [], []
    for name in HELD_OUT:
        domain = Domain.load(DOMAINS / f"{name}.toml")
        variant = Variant(domain, domain.written, random.Random(0), parser.embed, vary=False)
        schema = parser.prepare(variant.space)
        for example in variant.examples():
            candidates = rank(parser, schema, example.linked)
            outcomes = [(each.verdict.evidence, each.parse.query == example.query) for each in candidates]
            # Users ask what a graph cannot answer more often than the corpus does.
            seen += (1 if example.query else 2) * [
                pair for pair, each in zip(outcomes, candidates, strict=True) if each.confidence
            ]
            firsts += [bool(outcomes) and outcomes[0][1]] if example.query else []
    parser.config["calibration"] = calibrate(seen, UNCALIBRATED)
    return fmean(firsts)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--start", type=click.Path(exists=True, path_type=Path), help="A parser to go on training.")
@click.option("--steps", type=click.IntRange(min=0), default=14_500, show_default=True)
@click.option("--learning-rate", default=1e-3, show_default=True, help="The encoder's is 0.15 of it.")
@click.option("--seed", default=0, show_default=True)
def main(folder: Path, encoder: str, start: Path | None, steps: int, learning_rate: float, seed: int) -> None:
    """Train a parser on the corpus, calibrate it, and save it in FOLDER."""
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    torch.manual_seed(seed)
    parser = Parser.load(start) if start else Parser(encoder)
    domains = [Domain.load(path) for path in sorted(DOMAINS.glob("*.toml")) if path.stem not in HELD_OUT]
    losses: list[float] = []
    average = AveragedModel(parser.model)

    def on_step(step: int, loss: float) -> None:
        losses.append(loss)
        if step % _LOGGED_STEPS == 0:
            log.info("step %d of %d: loss %.3f", step, steps, fmean(losses[-_LOGGED_STEPS:]))
            parser.save(folder)
            if step > _AVERAGED_FROM * steps:
                average.update_parameters(parser.model)

    batches = corpus_batches(domains, parser.embed, seed)
    train(parser, batches, steps, learning_rate, 0.15 * learning_rate, workers=1, on_step=on_step)
    # Both undo some of the fit to the corpus's own domains.
    if average.n_averaged:
        parser.model.load_state_dict(average.module.state_dict())
        parser.shrink(_KEPT_CHANGE)
    parser.save(folder)
    # It is calibrated as it was stored, in eight bits.
    parser = Parser.load(folder)
    click.echo(f"Held-out domains, exact query: {calibrate_on_held_out(parser):.3f}")
    parser.save(folder)


if __name__ == "__main__":
    main()
