"""Turns a schema's terms and linked questions into the parser's tensors."""

import functools
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer

from models.semantic_parser import Packed, QuestionBatch
from retrieval.names.words import FUNCTION_WORDS, STOP_WORDS, lemma, lower_words
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.terms import INDUCED, Terms
from retrieval.parsing.values import Embed, Match

MAX_WORDS = 80
FEATURES = 9
# The features that say whether a word is in a term's name, and in its gloss.
_SAME_LEMMA, _SAME_ROOT = [2, 6], [3, 7]
_FORMS = (
    "^$",
    "^ha[sd] ",
    r" by\b",
    r" of\b",
    r" (to|for|on|in|at|from|with|under|into)\b",
    r"^\w+[^s]s\b",
    r"^\w+(ed|ing)\b",
    "",
)
FORMS = len(_FORMS)
_ROW = 48
_MAX_WORD_TOKENS = 6


class Flag(IntEnum):
    """What the linker made of a word."""

    PLAIN = 0
    CAPITAL = auto()
    UNKNOWN = auto()
    # An unmarked mention.
    WHOLE = auto()
    PART = auto()
    SPELT_OUT = auto()
    # A marked one, which the encoder reads as a single stand-in word.
    VALUE = auto()
    QUOTED = auto()
    NUMBER = auto()
    YEAR = auto()
    DATE = auto()
    TIME = auto()


_STAND_INS = {
    Flag.VALUE: "x",
    Flag.QUOTED: "x",
    Flag.NUMBER: "5",
    Flag.YEAR: "1990",
    Flag.DATE: "monday",
    Flag.TIME: "noon",
}


class Token(NamedTuple):
    """A word as the parser reads it. It stands for words `start` to `end` of the question."""

    text: str
    flag: Flag
    start: int
    end: int


# A text's pieces, each with its flag and its group.
Segment = list[tuple[int, int, int]]


def tokens_of(linked: Linked) -> list[Token]:
    tokens: list[Token] = []
    for place, word in enumerate(linked.words):
        if tokens and place < tokens[-1].end:
            continue
        mentions = [mention for mention in linked.mentions if mention.start <= place < mention.end]
        flag = min(map(_flag, mentions), default=Flag(place > 0 and word.text[0].isupper()))
        if flag in _STAND_INS:
            tokens.append(Token(_STAND_INS[flag], flag, place, mentions[0].end))
        else:
            tokens.append(Token(word.text.lower().replace("\u2019", "'"), flag, place, place + 1))
    return tokens


def _flag(mention: Mention) -> Flag:
    if mention.is_unknown:
        return Flag.QUOTED if mention.is_marked else Flag.UNKNOWN
    literal = mention.literal
    if not mention.is_marked:
        return Flag.SPELT_OUT if literal else Flag.WHOLE if mention.match <= Match.PLURAL else Flag.PART
    if not literal:
        return Flag.VALUE
    if literal.number is not None:
        return Flag.YEAR if literal.days else Flag.NUMBER
    return Flag.DATE if literal.time is None else Flag.TIME


class Lexicon:
    """A schema's terms, ready to be compared with words."""

    def __init__(self, terms: Terms, embed: Embed) -> None:
        self.terms, self._embed = terms, embed
        self.roles, self.nearby = (
            torch.tensor([term.role for term in terms.all]),
            torch.from_numpy(terms.nearby).float(),
        )
        # Each term's name, and then each term's gloss.
        texts = [term.words or term.gloss for term in terms.all] + [
            term.gloss or term.words for term in terms.all
        ]
        parts = [
            [word for word in lower_words(text) if word not in FUNCTION_WORDS] or [text] for text in texts
        ]
        words = [word for each in parts for word in each]
        self._starts = np.cumsum([0, *map(len, parts[:-1])])
        self._shares = np.array([1 / len(each) for each in parts[: len(terms.all)]], np.float32)
        self._wholes, self._words = (embed(each).astype(np.float32).T for each in (texts, words))
        ends = [embed([(term.words.split() or ["x"])[end] for term in terms.all]) for end in (0, -1)]
        self.parts = torch.from_numpy(np.stack([*np.split(self._wholes.T, 2), *ends], 1)).float()
        self.forms = torch.tensor([[_form(term.words), _form(term.gloss)] for term in terms.all])
        self.is_named = np.array([term.role not in INDUCED for term in terms.all])
        self._spellings = np.array(list(map(_spellings, words))).T

    def is_akin(self, tokens: Sequence[Token], likeness: torch.Tensor) -> torch.Tensor:
        """[1, tokens, terms], from one question's `likeness`."""
        is_content = [token.flag not in _STAND_INS and token.text not in STOP_WORDS for token in tokens]
        return likeness[..., _SAME_ROOT].amax(-1) * torch.from_numpy(np.outer(is_content, self.is_named))

    def likeness(self, words: Sequence[str]) -> np.ndarray:
        """[words, terms, FEATURES]"""
        vectors, spellings = self._embed(words).astype(np.float32), np.array(list(map(_spellings, words)))
        by_word = [
            vectors @ self._words,
            *(spellings[:, way, None] == self._spellings[way] for way in range(2)),
        ]
        features = np.stack(
            [vectors @ self._wholes, *(np.maximum.reduceat(each, self._starts, 1) for each in by_word)], -1
        )
        names, glosses = np.split(features, 2, axis=1)
        return np.concatenate([names, glosses, names[..., 2:3] * self._shares[:, None]], -1, dtype=np.float32)


def _form(words: str) -> int:
    """The grammar of a name, which tells which end is its subject: "manages", "managed by", "has manager"."""
    text = re.sub("^((that|which|who|is|was|are|were) )*", "", words.partition(",")[0])
    return next(place for place, form in enumerate(_FORMS) if re.search(form, text))


@functools.lru_cache(maxsize=2**16)
def _spellings(word: str) -> tuple[int, int]:
    """Its lemma, and the start of its root: "rent", "rental" and "renters" share that."""
    return hash(lemma(word)), hash(re.sub("(?<=...)(or|er|ed|ing)$", "", lemma(word))[:4])


class Encoder:
    """Splits words into the encoder's pieces, and packs them."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._first, self._last = tokenizer.encode("").ids
        self._pieces = functools.lru_cache(2**16)(
            lambda text: tokenizer.encode(text, add_special_tokens=False).ids
        )

    def questions(
        self, lexicon: Lexicon, questions: Sequence[tuple[Linked, list[Token]]]
    ) -> tuple[list[Segment], QuestionBatch]:
        """The groups are numbered from 1, in order."""
        terms, size = lexicon.terms, (len(questions), max(len(tokens) for _, tokens in questions))
        groups, flags, kinds = (np.zeros(size, np.int64) for _ in range(3))
        links = np.zeros((*size, len(terms.all)), np.float32)
        mentions = np.zeros(
            (size[0], 1 + max(len(linked.mentions) for linked, _ in questions), size[1]), np.float32
        )
        segments, words, group = [], {"": 0}, 0
        for row, (linked, tokens) in enumerate(questions):
            segment = [(self._first, 0, 0)]
            for place, token in enumerate(tokens):
                groups[row, place], flags[row, place] = (group := group + 1), token.flag
                kinds[row, place] = (
                    0 if token.flag in _STAND_INS else words.setdefault(token.text, len(words))
                )
                pieces = self._pieces(token.text)[:_MAX_WORD_TOKENS] or [self._last]
                segment += [(piece, token.flag, group) for piece in pieces]
            segments.append([*segment, (self._last, 0, 0)])
            for number, mention in enumerate(linked.mentions, 1):
                places = [
                    place for place, token in enumerate(tokens) if mention.start <= token.start < mention.end
                ]
                mentions[row, number, places] = 1 / len(places)
                for link in (
                    best := [link for link in mention.links if link.match <= max(mention.match, Match.PLURAL)]
                ):
                    for term in (terms.of_field[link.field], terms.of_owner(link.field)):
                        links[row, places, term] += 1 / len(best)
        likeness = lexicon.likeness([word or "x" for word in words])
        likeness[0] = 0
        is_spelt, is_marked = (
            likeness[..., _SAME_LEMMA].max(-1)
            * np.outer([word not in STOP_WORDS for word in words], lexicon.is_named),
            np.isin(flags, list(_STAND_INS)).astype(np.float32),
        )
        return segments, QuestionBatch(
            *map(
                torch.from_numpy,
                (
                    groups,
                    flags,
                    likeness[kinds],
                    is_spelt[kinds].astype(np.float32),
                    links,
                    mentions,
                    is_marked,
                ),
            )
        )


def pack(segments: Iterable[Segment]) -> Packed:
    """Fits segments into rows, longest first, so that little of the encoder's work goes to padding."""
    rows: list[list[tuple[int, ...]]] = []
    ordered = sorted(segments, key=len, reverse=True)
    room = max(_ROW, len(ordered[0]))
    for number, segment in enumerate(ordered, 1):
        row = next((row for row in rows if len(row) + len(segment) <= room), None)
        if row is None:
            rows.append(row := [])
        row += [
            (piece, position, number, flag, group) for position, (piece, flag, group) in enumerate(segment)
        ]
    longest = max(map(len, rows))
    table = np.array([row + [(0,) * 5] * (longest - len(row)) for row in rows])
    return Packed(*torch.from_numpy(table).unbind(-1))
