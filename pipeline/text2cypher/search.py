"""Beam search for the queries that a question may mean."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.semantic_parser import Memory, States
from pipeline.text2cypher.inputs import pack, tokens_of
from pipeline.text2cypher.parser import OpenChoices, Parser, Prepared
from retrieval.parsing.choices import Choices, Column, QuestionSpace
from retrieval.parsing.confidence import Alignment
from retrieval.parsing.derivation import MAX_ACTIONS, Action, State, in_order, without_name
from retrieval.parsing.mentions import Linked
from retrieval.parsing.query import Query

# A term counts as said if some word is this likely to stand for it.
_MIN_SAID = 0.02


class Parse(NamedTuple):
    query: Query
    actions: tuple[Action, ...]
    log_probability: float


class _Hypothesis(NamedTuple):
    state: State
    score: float
    # The row of each action so far, after one of zeros.
    history: np.ndarray
    # Its place in the beam before.
    parent: int = 0


@torch.inference_mode()
def search(
    parser: Parser, schema: Prepared, linked: Linked, beams: int = 6, margin: float = 5.0
) -> tuple[list[Parse], Alignment]:
    """The parses, likeliest first, and what each word stands for.

    Spellings of one query are merged. A hypothesis that is `margin` below the best is given up.
    """
    model, lexicon, tokens = parser.model, schema.lexicon, tokens_of(linked)
    segments, batch = parser.encoder.questions(lexicon, [(linked, tokens)])
    vectors = model.read(pack(segments))
    memory = model.remember(vectors, schema.terms, lexicon.roles, lexicon.forms, lexicon.nearby, batch)
    sizes = [token.end - token.start for token in tokens]
    by_token = memory.alignment.exp(), batch.is_spelt, lexicon.is_akin(tokens, batch.likeness)
    alignment = Alignment(*(np.repeat(each[0].numpy(), sizes, 0) for each in by_token))
    space = QuestionSpace(schema.space, linked, alignment.shares.max(0) > _MIN_SAID)
    beam, best = [_Hypothesis(State(), 0.0, np.zeros((1, len(Column)), np.int64))], -math.inf
    found: dict[Query, Parse] = {}
    past = None
    while beam and len(beam[0].history) < MAX_ACTIONS:
        offered = [space.choices(each.state) for each in beam]
        totals, past = _scores(parser, memory, beam, offered, past)
        parents, beam = beam, []
        for place in np.argsort(-totals, None).tolist():
            row, column = divmod(place, totals.shape[1])
            score = float(totals[row, column])
            if len(beam) == beams or not score > max(best, beam[0].score if beam else best) - margin:
                break
            state = parents[row].state.after(offered[row].actions[column])
            if state.query is None:
                history = np.vstack([parents[row].history, offered[row].rows[column]])
                beam.append(_Hypothesis(state, score, history, row))
                continue
            query, best = without_name(in_order(state.query), schema.space.ontology), max(best, score)
            earlier = found[query].log_probability if query in found else -math.inf
            found[query] = Parse(query, state.history, float(np.logaddexp(earlier, score)))
    return sorted(found.values(), key=lambda each: -each.log_probability), alignment


def _scores(
    parser: Parser, memory: Memory, beam: list[_Hypothesis], offered: list[Choices], past: Tensor | None
) -> tuple[np.ndarray, Tensor]:
    """[hypotheses, most choices]: the log-probability with each further action. And the new past."""
    history = torch.from_numpy(np.stack([each.history for each in beam]))
    vectors, left, past = parser.model.states(
        memory, history, None if past is None else past[:, [each.parent for each in beam]]
    )
    # The hypotheses' last states are scored as the steps of one question.
    last = States(vectors.transpose(0, 1), left.transpose(0, 1), past)
    choices = OpenChoices.of([each.rows for each in offered], [0] * len(beam), range(len(beam)))
    return parser.log_probabilities(memory, last, choices).numpy() + [[each.score] for each in beam], past
