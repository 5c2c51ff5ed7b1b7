"""A question's words, and how each is written: as a name, in quotes, or as part of a code."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import regex
import simplemma

from retrieval.names.words import STOP_WORDS, lemma, lower_words

Span = tuple[int, int]
_MAX_SPAN = 24
_TOKEN = regex.compile(
    r"""
    ['\u2019]s\b
    | [\p{Han}\p{Hiragana}\p{Katakana}]
    | \d+ (?= (?!(?:st|nd|rd|th|s)\b) (?-i:[a-z]{1,3}|[KMGT]B) \b )  # The digits of 30kg.
    | [\p{L}\p{M}\p{N}]+ (?:['\u2019](?!s\b)\p{L}+)* (?:\+\+|\#)?
    | \S
    """,
    regex.IGNORECASE | regex.VERBOSE,
)
_QUOTED = regex.compile(
    r"""(?<!\w)(?:"([^"]+)"|\u201c([^\u201d]+)\u201d|['\u2018`](\S.*?)['\u2019`])(?!\w)"""
)
# An email address, or AB-12 but not 54-second.
_CODE = regex.compile(
    r"\w[\w.+-]*@[\w.-]*\w|(?<![\w-])(?!\d+-\p{Ll}+\b)(?=[\w-]*\d)\w+(?:-(?!\p{Ll}{3})\w+)+"
)


class Word(NamedTuple):
    """A word or a mark, at characters `start` to `end`. The `key` of a mark, or of "'s", is empty."""

    text: str
    key: str
    start: int
    end: int


class Text:
    def __init__(self, question: str, schema_words: set[str]) -> None:
        self.question = question
        self.words = [Word(found[0], _key(found[0]), *found.span()) for found in _TOKEN.finditer(question)]
        quoted = (self.span(*found.span(found.lastindex or 0)) for found in _QUOTED.finditer(question))
        self.quoted = [(start, end) for start, end in map(self.trimmed, quoted) if start < end]
        codes = (self.span(*found.span()) for found in _CODE.finditer(question))
        # The words that go on from the one before, within a code.
        self.in_code = {place for start, end in codes for place in range(start + 1, end)}
        self.has_capitals = any(word.text.istitle() and len(word.text) > 1 for word in self.words[1:])

        is_known = [word.key in STOP_WORDS or lemma(word.key) in schema_words for word in self.words]
        # In A QUESTION LIKE THIS, Or Like This, capitals say nothing.
        heeds_case = any(word.text.islower() for word in self.words) or sum(is_known[1:]) < 2
        self.is_name_like: list[bool] = []
        # Whether it is a stop word, or one of the schema's.
        self.is_ordinary: list[bool] = []
        for place, word in enumerate(self.words):
            is_first = place == 0 or (self.words[place - 1].text in ".?!:" and word.key in STOP_WORDS)
            has_capital = any(map(str.isupper, word.text[is_first:])) and word.key not in ("i", "im", "id")
            is_quoted = any(start <= place < end for start, end in self.quoted)
            is_odd = not is_known[place] and not is_word(word.key)
            self.is_name_like.append(bool(word.key) and ((heeds_case and has_capital) or is_quoted or is_odd))
            self.is_ordinary.append(is_known[place] and not is_quoted)

    def span(self, start: int, end: int) -> Span:
        """The words that these characters touch."""
        return sum(word.end <= start for word in self.words), sum(word.start < end for word in self.words)

    def spans(self) -> Iterator[Span]:
        """Each run of words that takes no code apart."""
        places = [place for place, word in enumerate(self.words) if word.key]
        for first, start in enumerate(places):
            if start not in self.in_code:
                ends = (last + 1 for last in places[first : first + _MAX_SPAN])
                yield from ((start, end) for end in ends if end not in self.in_code)

    def spelling(self, start: int, end: int) -> str:
        return self.question[self.words[start].start : self.words[end - 1].end]

    def trimmed(self, span: Span) -> Span:
        """Without the marks at its ends."""
        places = [place for place in range(*span) if self.words[place].key]
        return (places[0], places[-1] + 1) if places else (span[0], span[0])


@functools.lru_cache(maxsize=2**16)
def is_word(key: str) -> bool:
    """Whether English has this lower-case word."""
    return key.isalpha() and (key in STOP_WORDS or simplemma.is_known(key, "en"))


@functools.lru_cache(maxsize=2**16)
def _key(token: str) -> str:
    return "" if token.lower() in ("'s", "\u2019s") else "".join(lower_words(token))
