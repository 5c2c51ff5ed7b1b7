"""Trains the parser on a stream of batches, each about one schema."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import starmap

import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import get_linear_schedule_with_warmup

from models.device import encoder_training_precision
from pipeline.text2cypher.corpus.domain import Domain, Written
from pipeline.text2cypher.corpus.grafting import grafted
from pipeline.text2cypher.corpus.grammar import Generated, Grammar
from pipeline.text2cypher.corpus.variants import Variant
from pipeline.text2cypher.examples import Example
from pipeline.text2cypher.loss import TrainingBatch, collate, losses
from pipeline.text2cypher.parser import Parser
from retrieval.parsing.choices import ActionSpace
from retrieval.parsing.values import Embed

# How many batches of rival relationships there are for each of a domain as it is.
_GRAFTED = 0.5
Batch = tuple[ActionSpace, Sequence[Example]]


def corpus_batches(
    domains: Sequence[Domain], embed: Embed, seed: int, generated: int = 18, written: int = 18
) -> Iterator[Batch]:
    rng = random.Random(seed)
    grammars = [Grammar(domain, rng.getrandbits(32)) for domain in domains]
    relations = [each for domain in domains for each in domain.ontology.relations.values()]
    while True:
        for domain, grammar in rng.sample(list(zip(domains, grammars, strict=True)), len(domains)):
            questions: list[Generated | Written] = [grammar.draw() for _ in range(generated)]
            questions += rng.sample(domain.written, min(written, len(domain.written)))
            variants = [Variant(domain, questions, rng, embed, strangers=relations)]
            if rng.random() < _GRAFTED:
                chains = Grammar(small := grafted(domain, domains, rng), rng.getrandbits(32))
                questions = [
                    chains.draw(rng.choice([1, 2, 2, 3, 3, 3])) for _ in range(generated + written // 2)
                ]
                variants.append(Variant(small, questions, rng, embed, bare=0.6))
            for variant in variants:
                examples = list(variant.examples())
                if any(each.query for each in examples):
                    yield variant.space, examples


class _Stream(IterableDataset):
    def __init__(self, parser: Parser, batches: Iterator[Batch]) -> None:
        self._parser, self._batches = parser, batches

    def __iter__(self) -> Iterator[TrainingBatch]:
        return starmap(partial(collate, self._parser), self._batches)


def train(
    parser: Parser,
    batches: Iterator[Batch],
    steps: int,
    learning_rate: float,
    encoder_learning_rate: float,
    workers: int = 0,
    on_step: Callable[[int, float], None] = lambda *_: None,
) -> None:
    named = parser.trained_parameters()
    groups = [
        {"params": [each for name, each in named if name.startswith("encoder.") == is_encoder], "lr": rate}
        for is_encoder, rate in ((True, encoder_learning_rate), (False, learning_rate))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, min(100, steps // 10), steps)
    loader = DataLoader(_Stream(parser, batches), None, num_workers=workers)
    for step, batch in zip(range(1, steps + 1), loader, strict=False):
        parser.model.train()
        with encoder_training_precision(torch.device("cpu"), True):
            built, aligned = losses(parser, batch)
        (built + aligned).backward()
        torch.nn.utils.clip_grad_norm_([each for _, each in named], 5.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        parser.model.eval()
        on_step(step, built.item())
