"""A batch of training examples as tensors, and the parser's loss on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from models.semantic_parser import Packed, QuestionBatch
from pipeline.text2cypher.examples import Example
from pipeline.text2cypher.inputs import Lexicon, pack
from pipeline.text2cypher.parser import SIGNS, OpenChoices, Parser
from retrieval.names.words import STOP_WORDS
from retrieval.parsing.choices import ActionSpace, Column
from retrieval.parsing.terms import MISSING

_ALIGNMENT_WEIGHT = 0.5
_ABSENCE_WEIGHT = 0.25
_DIRECTION_WEIGHT = 0.5


class TrainingBatch(NamedTuple):
    packed: Packed
    questions: QuestionBatch
    terms: Sequence[Tensor]
    # [batch, words, terms]: what each word may stand for.
    allowed: Tensor
    # [batch, words]: whether a word carries meaning, and the schema has a term for it.
    is_content: Tensor
    history: Tensor
    choices: OpenChoices
    targets: Tensor
    # [known, 4]: an example's number, and one of its `polarities`.
    polarities: Tensor


def collate(parser: Parser, space: ActionSpace, examples: Sequence[Example]) -> TrainingBatch:
    lexicon = Lexicon(space.terms, parser.embed)
    segments, questions = parser.encoder.questions(lexicon, [(each.linked, each.tokens) for each in examples])
    steps = [
        (row, step, *pair)
        for row, each in enumerate(examples)
        for step, pair in enumerate(zip(each.choices, each.targets, strict=True))
    ]
    longest = max(len(each.targets) for each in examples)
    history = np.zeros((len(examples), longest + 1, len(Column)), np.int64)
    for row, step, offered, target in steps:
        history[row, step + 1] = offered[target]
    rows, places, choices, targets = zip(*steps, strict=True)
    allowed = pad_sequence([torch.from_numpy(each.allowed) for each in examples], True, 1)
    is_word = [
        [token.text.isalpha() and token.text not in STOP_WORDS for token in each.tokens] for each in examples
    ]
    is_content = pad_sequence(list(map(torch.tensor, is_word)), True) & (questions.is_marked == 0)
    # A noun for a type that has no name is never known to be missing.
    is_content &= ~allowed[..., space.terms.free[1:]].any(-1)
    return TrainingBatch(
        pack(segments),
        questions,
        (lexicon.parts, lexicon.roles, lexicon.forms, lexicon.nearby),
        allowed,
        is_content & allowed[..., MISSING + 1 :].any(-1) & ~allowed[..., MISSING],
        torch.from_numpy(history),
        OpenChoices.of(choices, rows, places),
        torch.tensor(targets),
        torch.tensor(
            [(row, *each) for row, example in enumerate(examples) for each in example.polarities],
            dtype=torch.long,
        ).view(-1, 4),
    )


def losses(parser: Parser, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
    """Per example: the loss of the actions, and the weighted loss of what is read from the words."""
    model, (parts, roles, forms, nearby) = parser.model, batch.terms
    memory = model.remember(
        model.read(batch.packed), model.encode_terms(parts, roles), roles, forms, nearby, batch.questions
    )
    states = model.states(memory, batch.history[:, :-1])
    scores = parser.log_probabilities(memory, states, batch.choices)
    # The labels at its ends settle most hops' direction, but every hop teaches how words tell it.
    taken = batch.history[:, 1:]
    outward = model.directions(memory, states).gather(2, taken[..., Column.TERM, None])[..., 0]
    signs = SIGNS[taken[..., Column.SYMBOL]]
    directed = (F.logsigmoid(signs * outward) * signs.abs()).sum()
    row, word, term, sign = batch.polarities.T
    directed = directed + F.logsigmoid(2 * sign * memory.polarity[row, word, term]).sum()
    aligned = memory.alignment.masked_fill(~batch.allowed, -torch.inf).logsumexp(-1).sum()
    # Had the schema lacked a word's own terms, the word should be missing, and not go to the next best one.
    own = batch.allowed | (batch.questions.is_spelt > 0)
    own[..., MISSING] = False
    others = memory.alignment.masked_fill(own, -torch.inf).logsumexp(-1)
    absent = (memory.alignment[..., MISSING] - others)[batch.is_content].sum()
    built = scores.gather(1, batch.targets[:, None]).sum()
    return -built / len(own), -(
        _ALIGNMENT_WEIGHT * aligned + _ABSENCE_WEIGHT * absent + _DIRECTION_WEIGHT * directed
    ) / len(own)
