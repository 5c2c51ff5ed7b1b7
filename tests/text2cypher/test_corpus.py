"""The corpus is well formed, and a parser learns from it and is saved whole."""

import random
from itertools import islice, repeat

import pytest
import torch

from pipeline.text2cypher.corpus.domain import DOMAINS, Domain
from pipeline.text2cypher.corpus.grammar import Grammar
from pipeline.text2cypher.corpus.variants import Variant
from pipeline.text2cypher.parser import Parser
from pipeline.text2cypher.search import search
from pipeline.text2cypher.training import corpus_batches, train
from retrieval.parsing.derivation import State, actions_of


def test_every_domain_is_read_and_its_questions_can_be_built():
    built = drawn = 0
    for path in sorted(DOMAINS.glob("*.toml")):
        domain = Domain.load(path)
        grammar = Grammar(domain, 0)
        questions = [*domain.written[::20], *(grammar.draw() for _ in range(10))]
        examples = list(Variant(domain, questions, random.Random(0), None).examples())
        built, drawn = built + len(examples), drawn + len(questions)
        for example in filter(lambda each: each.query, examples):
            state = State()
            for action in actions_of(example.query):
                state = state.after(action)
            assert state.query == example.query
    assert built > 0.85 * drawn


def test_a_parser_learns_and_is_saved_whole(tiny_encoder, tmp_path):
    torch.manual_seed(0)
    parser, losses = Parser(str(tiny_encoder)), []
    (batch,) = islice(corpus_batches([Domain.load(DOMAINS / "company.toml")], parser.embed, 0, 0, 4), 1)
    train(parser, repeat(batch), 60, 2e-3, 1e-3, on_step=lambda _, loss: losses.append(loss))
    assert losses[-1] < losses[0] / 10
    parser.save(tmp_path)
    loaded, (space, examples) = Parser.load(tmp_path), batch
    for example in filter(lambda each: each.query, examples):
        before, after = (search(each, each.prepare(space), example.linked)[0][0] for each in (parser, loaded))
        assert before.query == after.query == example.query
        assert after.log_probability == pytest.approx(before.log_probability, abs=0.1)
