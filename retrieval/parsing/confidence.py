"""How likely a parse is to be right, and what is wrong with one that is not likely."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cypher.kinds import Kind
from retrieval.names.words import STOP_WORDS
from retrieval.parsing.choices import ActionSpace, used_terms
from retrieval.parsing.derivation import Action, Move
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.priors import share_kept
from retrieval.parsing.query import GROUPINGS, OUTPUTS, RANKINGS, Op, Query, walk
from retrieval.parsing.terms import GLUE, MISSING
from retrieval.parsing.values import Match

_FLOOR = 1e-4
# A word is blamed for a refusal if it is this likely to be missing, or this unlikely to be explained.
_BLAME = 0.4
_ASKING = ("what", "which", "who", "where", "when", "how", "describe")
_TITLES = ("dr", "mr", "mrs", "ms", "miss", "prof", "professor", "sir", "doctor")
_NEGATION_WORDS = (
    "not no never without except excluding dont doesnt didnt isnt arent wasnt werent hasnt havent"
)
_EXTREME_WORDS = "most fewest highest lowest largest smallest biggest latest earliest oldest newest top"
# Words that call for one of these actions.
_CUES = (
    (set(_NEGATION_WORDS.split()), {Move.NOT, Op.AT_MOST, Op.AT_LEAST}),
    (set(_EXTREME_WORDS.split()), {*RANKINGS, *GROUPINGS, Op.AT_MOST}),
)


class Alignment(NamedTuple):
    # [words, terms]: the probability that a word stands for a term, and 1 where it is in the term's name.
    shares: np.ndarray
    is_spelt: np.ndarray
    # The same for a word of the same root, as "driver" is for DRIVEN_BY.
    is_akin: np.ndarray


class Evidence(NamedTuple):
    """The inputs of the logistic model that gives a parse its confidence."""

    log_probability: float
    log_odds: float
    # Over the question's words: the log-probabilities that the query explains them, and that none is missing.
    explained: float
    least_explained: float
    not_missing: float
    most_missing: float
    # How far some word stands for each relation, and for each attribute that no value points to.
    attribute_support: float
    relation_support: float
    hops: float
    is_inexact: float
    ignores_value: float
    ignores_cue: float

    def given(self, log_probability: float) -> "Evidence":
        probability = float(np.exp(log_probability).clip(_FLOOR, 1 - _FLOOR))
        return self._replace(
            log_probability=log_probability, log_odds=np.log(probability / (1 - probability))
        )


class Verdict(NamedTuple):
    evidence: Evidence
    # For each word, the probabilities that the query explains it, and that the graph lacks it.
    explained: np.ndarray
    missing: np.ndarray
    # Whether the query leaves out a value, gives back only what was named, or misses the number asked for.
    is_ruled_out: bool
    # The share of its probability that a parse keeps. See `priors`.
    kept: float


def judge(
    space: ActionSpace, linked: Linked, aligned: Alignment, query: Query, actions: Sequence[Action]
) -> Verdict:
    """The evidence is yet to be `given` the parse's probability."""
    terms, used = space.terms, [action.mention for action in actions if action.mention]
    alignment, own = aligned.shares, list({*terms.free, *used_terms(terms, actions)})
    explained = np.maximum(alignment[:, own].sum(1), 0.8 * aligned.is_spelt[:, own].max(1))
    missing, is_free, is_counted = alignment[:, MISSING].copy(), *np.ones((2, len(alignment)), bool)
    # A search for a name that the graph lacks would find nothing, and hide the reason.
    used = [each for each in used if each.is_marked or not each.is_unknown]
    ignored = [each for each in linked.mentions if _is_required(each) and not _is_among(each, used)]
    for mention in ignored:
        explained[mention.start : mention.end] = alignment[mention.start, GLUE]
        is_counted[mention.start + 1 : mention.end] = False
    for span in (slice(mention.start, mention.end) for mention in used):
        explained[span], missing[span], is_free[span] = 1, 0, False
    for place in _appositions(space, linked, actions):
        explained[place], missing[place] = 1, 0
    logs = np.log(explained[is_counted].clip(_FLOOR, 1))

    def support(numbers: list[int]) -> float:
        return float(np.log(0.02 + alignment[is_free][:, numbers].max(0, initial=0)).min(initial=0))

    words, ops = {linked.words[place].key for place in is_free.nonzero()[0]}, {each.op for each in actions}
    links = [
        each.mention.link(each.field)
        for each in actions
        if each.mention and each.field and each.op == Op.EQUAL
    ]
    followed = [terms.of_relation[each.step.relation] for each in actions if each.step]
    evidence = Evidence(
        0,
        0,
        float(logs.sum()),
        float(logs.min()),
        float(np.log((1 - missing).clip(_FLOOR, 1)).sum()),
        float(missing.max()),
        support([terms.of_field[each.field] for each in actions if each.field and not each.mention]),
        support(followed),
        sum(each.step is not None for each in actions),
        any(link and link.match > Match.PLURAL for link in links),
        bool(ignored),
        any(words & cues and not ops & wanted for cues, wanted in _CUES),
    )
    leaves_out = any(explained[mention.start] < 0.5 for mention in ignored)
    is_ruled_out = (
        leaves_out
        or _is_echo(space, linked, alignment, query)
        or _misses_the_number(space, linked, query)
        or (query.head == Op.WHETHER and _is_request_for_a_list(linked))
    )
    kept = share_kept(space, query, alignment[is_free], aligned.is_akin[is_free], own)
    return Verdict(evidence, explained, missing, is_ruled_out, 0 if is_ruled_out else kept)


def confidence(evidence: Evidence, weights: Sequence[float]) -> float:
    """The last of `weights` is the bias."""
    return float(1 / (1 + np.exp(-np.dot([*evidence, 1], weights))))


def why_declined(linked: Linked, verdict: Verdict) -> str:
    def around(place: np.intp, is_bad: np.ndarray) -> str:
        start, end = int(place), int(place) + 1
        while start and is_bad[start - 1]:
            start -= 1
        while end < len(is_bad) and is_bad[end]:
            end += 1
        return linked.question[linked.words[start].start : linked.words[end - 1].end]

    for mention in linked.mentions:
        if mention.is_unknown and _is_required(mention) and verdict.explained[mention.start] < 0.5:
            return f"The graph has no entity or value “{mention.text}”."
    if verdict.missing.max() > _BLAME:
        words = around(verdict.missing.argmax(), verdict.missing > _BLAME)
        return f"No relationship, property or value of the graph was found for “{words}”."
    if verdict.explained.min() < _BLAME:
        words = around(verdict.explained.argmin(), verdict.explained < _BLAME)
        return f"No query was found that accounts for “{words}”."
    return "It is not clear which query the question means. Try other words."


def _appositions(space: ActionSpace, linked: Linked, actions: Sequence[Action]) -> Iterator[int]:
    """The places of words that only say what a value is, as in "the ship Argo" and "code X-12"."""
    for action in actions:
        if not (action.mention and action.field and action.mention.is_marked):
            continue
        mention, field, link = action.mention, action.field, action.mention.link(action.field)
        is_unnamed = not (field.on_relation or space.ontology.types[field.owner].words)
        if is_unnamed and mention.start > 1 and linked.words[mention.start - 2].key == "the":
            yield mention.start - 1
        is_whole = action.op == Op.EQUAL and link and link.match <= Match.FOLDED and not mention.literal
        if is_whole and not space.ontology.attributes[field].is_name:
            before = [place for place in range(1, mention.start) if linked.words[place].key not in ("", "as")]
            yield from (place for place in before[-1:] if linked.words[place].key not in STOP_WORDS)


def _is_required(mention: Mention) -> bool:
    """Whether it must be a value in the query. An unknown abbreviation or title may be an ordinary word."""
    if mention.is_marked or not mention.is_unknown:
        return mention.is_marked
    # A capital at the start says nothing.
    text = (mention.text if mention.start else mention.text[0].lower() + mention.text[1:]).removesuffix("s")
    is_abbreviation = text.isalpha() and text.isupper() and len(text) < 6
    return not (
        is_abbreviation
        or mention.text.lower() in _TITLES
        or (text.islower() and text.replace(" ", "").isalpha())
    )


def _is_among(mention: Mention, used: Sequence[Mention]) -> bool:
    return any(mention.text.lower() in other.text.lower() for other in used)


def _misses_the_number(space: ActionSpace, linked: Linked, query: Query) -> bool:
    """For "how many": whether the query lists nodes, or counts a number's values in place of giving it."""
    if [word.key for word in linked.words[:2]] not in (["how", "many"], ["how", "much"]):
        return False
    outputs = [each for each in walk(query.clauses) if each.op in (*OUTPUTS, Op.EACH)]
    if query.head == Op.COUNT and {"different", "distinct", "unique"}.isdisjoint(
        word.key for word in linked.words
    ):
        return any(
            each.field and space.ontology.attributes[each.field].kind == Kind.NUMBER for each in outputs
        )
    return query.head == Op.LIST and not outputs


def _is_request_for_a_list(linked: Linked) -> bool:
    """The answer to "Would you list them?" is not yes."""
    keys = [word.key for word in linked.words if word.key not in ("", "please")]
    return keys[1:2] == ["you"] and keys[2:3] in (["list"], ["name"], ["give"], ["provide"])


def _is_echo(space: ActionSpace, linked: Linked, alignment: np.ndarray, query: Query) -> bool:
    """Whether a query only gives back, or counts, the node that the question names, though it asks more."""
    if query.head not in (Op.LIST, Op.COUNT) or len(query.clauses) != 1 or linked.words[0].key not in _ASKING:
        return False
    (clause,) = query.clauses
    if not (clause.field and clause.value) or clause.of_other or clause.negated:
        return False
    if not (link := clause.value.link(clause.field)) or (clause.op != Op.EQUAL and link.match > Match.FOLDED):
        return False
    if query.head == Op.COUNT and not (
        space.ontology.attributes[clause.field].is_unique and link.match < Match.PART
    ):
        return False
    own = alignment[:, [space.terms.of_type[query.root], space.terms.of_field[clause.field]]].sum(1)
    own[clause.value.start : clause.value.end] = 1
    says_more = (
        word.key and word.key not in STOP_WORDS and own[place] < 0.5
        for place, word in enumerate(linked.words)
    )
    return space.ontology.attributes[clause.field].is_name and any(says_more)
