"""Training examples: a question's actions, and the terms that each of its words may stand for."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.text2cypher.inputs import MAX_WORDS, Token, tokens_of
from retrieval.parsing.choices import ActionSpace, QuestionSpace, used_terms
from retrieval.parsing.derivation import MAX_ACTIONS, State, actions_of, in_order, without_name
from retrieval.parsing.mentions import Linked
from retrieval.parsing.query import Query
from retrieval.parsing.terms import GLUE
from retrieval.parsing.text import Word


class Example(NamedTuple):
    linked: Linked
    tokens: list[Token]
    # [tokens, terms]
    allowed: np.ndarray
    # None if the graph cannot answer it.
    query: Query | None = None
    # At each step, the rows of the open choices, and the place of the right one.
    choices: Sequence[np.ndarray] = ()
    targets: Sequence[int] = ()
    # Where it is known: a token, a relation's term, and 1 if the word's subject is the source or else -1.
    polarities: Sequence[tuple[int, int, int]] = ()


# The terms that a word may stand for, or None if that is not known.
WordTerms = Callable[[Word], Collection[int] | None]


def make_example(
    space: ActionSpace, linked: Linked, query: Query | None, word_terms: WordTerms = lambda _: None
) -> Example | None:
    """None if the parser could not build this query. An unknown word may stand for any term in it."""
    tokens, query = tokens_of(linked), query and without_name(in_order(query), space.ontology)
    actions, state, question = actions_of(query) if query else [], State(), QuestionSpace(space, linked)
    if not 0 < len(tokens) <= MAX_WORDS or len(actions) >= MAX_ACTIONS:
        return None
    choices, targets = [], []
    for action in actions:
        offered = question.choices(state)
        if action not in offered.actions:
            return None
        choices.append(offered.rows)
        targets.append(offered.actions.index(action))
        state = state.after(action)
    allowed = np.zeros((len(tokens), len(space.terms.all)), bool)
    unsure = [GLUE, *used_terms(space.terms, actions)] if query else slice(None)
    # A value stands for its attribute, so that a query without that leaves it unexplained.
    values = {
        place: [space.terms.of_field[each.field] if each.field else GLUE]
        for each in actions
        if each.mention
        for place in range(each.mention.start, each.mention.end)
    }
    for row, token in enumerate(tokens):
        terms = values.get(token.start) or word_terms(linked.words[token.start])
        allowed[row, list(terms) if terms else unsure] = True
    return Example(linked, tokens, allowed, query, choices, targets)
