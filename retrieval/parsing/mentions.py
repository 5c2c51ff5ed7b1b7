"""Splits a question into words, and finds the spans that name a value, a number, a date or a time."""

import datetime
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import NamedTuple

import regex
import simplemma
from rapidfuzz import fuzz

from retrieval.names.words import STOP_WORDS, lemma, lower_words
from retrieval.parsing.literals import Literal, find_literals
from retrieval.parsing.ontology import Field, Ontology
from retrieval.parsing.values import MAX_CATEGORY_WORDS, Link, Match, ValueIndex

_MAX_SPAN = 24
_TOKEN = regex.compile(
    r"['\u2019]s\b|[\p{Han}\p{Hiragana}\p{Katakana}]"
    # The digits of 30kg.
    r"|\d+(?=(?!(?:st|nd|rd|th|s)\b)(?-i:[a-z]{1,3}|[KMGT]B)\b)"
    r"|[\p{L}\p{M}\p{N}]+(?:['\u2019](?!s\b)\p{L}+)*(?:\+\+|#)?|\S",
    regex.I,
)
_QUOTED = regex.compile(
    r"""(?<!\w)(?:"([^"]+)"|\u201c([^\u201d]+)\u201d|['\u2018`](\S.*?)['\u2019`])(?!\w)"""
)


class Word(NamedTuple):
    """A word or a mark, at characters `start` to `end`. The `key` of a mark, or of "'s", is empty."""

    text: str
    key: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Mention:
    """Words `start` to `end` of a question, and what they may name."""

    start: int
    end: int
    text: str
    links: tuple[Link, ...] = ()
    literal: Literal | None = None
    # Whether it is written as a name or in digits. If not, it may be ordinary words that happen to match.
    is_marked: bool = False

    @property
    def is_unknown(self) -> bool:
        return not self.links and not self.literal

    @property
    def match(self) -> Match:
        return min((link.match for link in self.links), default=Match.PART)

    def link(self, field: Field) -> Link | None:
        return next((link for link in self.links if link.field == field), None)

    def link_to_node(self, owner: str) -> Link | None:
        """Its best link to an attribute of this type of node."""
        links = (link for link in self.links if link.field.owner == owner and not link.field.on_relation)
        return min(links, key=lambda link: link.match, default=None)

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


class Linked(NamedTuple):
    question: str
    words: list[Word]
    # In the order of the text. Only unmarked ones overlap.
    mentions: list[Mention]


class MentionLinker:
    def __init__(self, ontology: Ontology, index: ValueIndex) -> None:
        self.index = index
        self._schema_words = {lemma(word) for words in ontology.words() for word in words.split()}

    def link(self, question: str, topics: Sequence[Link] = (), today: datetime.date | None = None) -> Linked:
        """Each of `topics` takes the place of the words that are most like it."""
        text = _Text(question, self._schema_words)
        chosen: list[Mention] = []
        for mention in [*text.topics(topics), *self._marked_first(text, today or datetime.date.today())]:
            rivals = [other for other in chosen if other.overlaps(mention)]
            if not any(other.is_marked or text.is_inside(mention, other) for other in rivals):
                chosen.append(mention)
        chosen = text.with_unknown_names(chosen)
        return Linked(question, text.words, sorted(chosen, key=lambda mention: (mention.start, mention.end)))

    def _marked_first(self, text: "_Text", today: datetime.date) -> list[Mention]:
        literals = {text.span(each.start, each.end): each for each in find_literals(text.question, today)}
        links = {
            span: found for span in text.spans() if (found := self._links(text, *span, span in literals))
        }
        # 300SL is a code if the graph has it, and else 300 of some unit.
        literals = {
            span: each
            for span, each in literals.items()
            if span not in links or each.end == text.words[span[1] - 1].end
        }
        mentions = [
            text.mention(*span, links.get(span, ()), literals.get(span))
            for span in links.keys() | literals.keys()
        ]
        for span in text.quoted:
            mentions += [] if span in links or span in literals else [text.mention(*span)]

        def priority(mention: Mention) -> tuple[int, ...]:
            match = Match.VERBATIM if mention.literal else mention.match
            named = sum(text.is_name_like[mention.start : mention.end])
            size = mention.end - mention.start
            return mention.is_marked, named, match < Match.PART, match == Match.VERBATIM, size, -mention.start

        return sorted(mentions, key=priority, reverse=True)

    def _links(self, text: "_Text", start: int, end: int, is_literal: bool) -> list[Link]:
        span = text.words[start:end]
        words, spelling = [word.key for word in span if word.key], text.spelling(start, end)
        links = self.index.whole(words, spelling)
        if is_literal and spelling[0].isdigit():
            # Without its marks, 1.5 would be the code 15.
            return [
                link
                for link in links
                if any(value.lower().lstrip("#") == spelling.lower() for value in link.values)
            ]
        if not any(text.is_name_like[start:end]) and STOP_WORDS.issuperset(words):
            return [link for link in links if link.match == Match.VERBATIM and not spelling.islower()]
        if any(link.match == Match.VERBATIM for link in links) and spelling[0].isupper():
            # "Phillip" is not the singular of Phillips.
            links = [
                link for link in links if link.match != Match.PLURAL or len(link.values[0]) < len(spelling)
            ]
        is_ordinary = text.is_ordinary[start] or text.is_ordinary[end - 1]
        if not is_ordinary and not (len(words) == 1 and words[0].isdigit()):
            linked = {link.field for link in links}
            links += [link for link in self.index.containing(words) if link.field not in linked]
        if not links and len(words) < 7:
            links = self._misspelt(words)
        if not links and len(words) < MAX_CATEGORY_WORDS and not all(text.is_ordinary[start:end]):
            links = self.index.derived(words) if STOP_WORDS.isdisjoint((words[0], words[-1])) else []
        return links

    def _misspelt(self, words: list[str]) -> list[Link]:
        # Alone, a real word is taken as it stands. Beside others that match, it may be a slip.
        absent = [not self.index.has_word(word) for word in words]
        if not 0 < sum(absent) <= 2 or (all(absent) and any(map(is_word, words))):
            return []
        options = [
            self._spellings(word) if lacks else [word] for word, lacks in zip(words, absent, strict=True)
        ]
        for mended in product(*options):
            links = self.index.whole(mended, "") or (self.index.containing(mended) if all(absent) else [])
            if links := [link._replace(match=Match.MISSPELT) for link in links if link.values]:
                return links
        return []

    @functools.cached_property
    def _spellings(self) -> "functools._lru_cache_wrapper[list[str]]":
        return functools.lru_cache(4096)(
            lambda word: [] if word in STOP_WORDS else self.index.spellings(word)
        )


class _Text:
    """A question's words, with how each is written."""

    def __init__(self, question: str, schema_words: set[str]) -> None:
        self.question = question
        self.words = [Word(found[0], _key(found[0]), *found.span()) for found in _TOKEN.finditer(question)]
        spans = (self.span(*found.span(found.lastindex or 0)) for found in _QUOTED.finditer(question))
        self.quoted = [span for span in (self._trimmed(*span) for span in spans) if span[0] < span[1]]
        common = [
            word.text for word in self.words[1:] if word.key in STOP_WORDS or lemma(word.key) in schema_words
        ]
        heeds_case = (
            any(map(str.islower, common))
            or any(word.text.islower() for word in self.words)
            or len(common) < 2
        )
        self.is_name_like, self.is_ordinary = [], []
        for place, word in enumerate(self.words):
            is_first = place == 0 or (self.words[place - 1].text in ".?!:" and word.key in STOP_WORDS)
            is_known = word.key in STOP_WORDS or lemma(word.key) in schema_words
            has_capital = (
                heeds_case
                and any(map(str.isupper, word.text[is_first:]))
                and word.key not in ("i", "im", "id")
            )
            is_quoted = any(start <= place < end for start, end in self.quoted)
            is_odd = not is_known and not is_word(word.key)
            self.is_name_like.append(bool(word.key) and (has_capital or is_quoted or is_odd))
            self.is_ordinary.append(is_known and not is_quoted)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """The words that these characters touch."""
        return sum(word.end <= start for word in self.words), sum(word.start < end for word in self.words)

    def spans(self) -> Iterator[tuple[int, int]]:
        places = [place for place, word in enumerate(self.words) if word.key]
        for first, start in enumerate(places):
            # A code such as AB-12 is not taken apart.
            if not self._is_in_code(start):
                ends = (last + 1 for last in places[first : first + _MAX_SPAN])
                yield from ((start, end) for end in ends if not self._is_in_code(end))

    def spelling(self, start: int, end: int) -> str:
        return self.question[self.words[start].start : self.words[end - 1].end]

    def mention(
        self, start: int, end: int, links: Sequence[Link] = (), literal: Literal | None = None
    ) -> Mention:
        text = self.spelling(start, end)
        named = [place for place in range(start, end) if self.is_name_like[place]]
        is_exact = any(link.match == Match.VERBATIM for link in links)
        is_marked = any(not self.is_ordinary[place] for place in named) or (
            is_exact and bool(named) and (end - start > 1 or self.words[start].key in STOP_WORDS)
        )
        # Nor is a long phrase a value by chance.
        is_long = (
            end - start > 2
            and sum(bool(self.words[at].key) and not self.is_ordinary[at] for at in range(start, end)) > 2
        )
        is_marked |= is_long and any(link.match < Match.PART for link in links)
        return Mention(start, end, text, tuple(links), literal, is_marked)

    def topics(self, topics: Sequence[Link]) -> Iterator[Mention]:
        for name, links in groupby(topics, key=lambda link: link.values[0].lower()):
            spans = sorted(self.spans(), key=lambda span: -fuzz.ratio(name, self.spelling(*span).lower()))
            if spans:
                yield replace(self.mention(*spans[0], list(links)), is_marked=True)

    def is_inside(self, inner: Mention, outer: Mention) -> bool:
        """Whether `outer` is the better match by more than a word like "the"."""
        rest = [*self.words[outer.start : inner.start], *self.words[inner.end : outer.end]]
        is_within = outer.start <= inner.start and inner.end <= outer.end
        is_longer = any(word.key and word.key not in STOP_WORDS for word in rest)
        is_whole = outer.literal or outer.match < Match.PART
        return (
            is_within
            and bool(is_longer or (not inner.literal and inner.match >= Match.PART))
            and bool(is_whole or (not inner.literal and inner.match >= Match.PART))
        )

    def with_unknown_names(self, mentions: list[Mention]) -> list[Mention]:
        """Adds the names that match nothing. One such as "Ann Lee" is not the Ann of "Ann Hill"."""
        whole = [each for each in mentions if each.literal or each.is_unknown or each.match != Match.PART]
        taken = {place for each in whole for place in range(each.start, each.end)}
        is_free = [
            place not in taken and (self._is_in_code(place) or (named and not ordinary))
            for place, (named, ordinary) in enumerate(zip(self.is_name_like, self.is_ordinary, strict=True))
        ]
        for is_run, run in groupby(range(len(self.words)), key=is_free.__getitem__):
            places = list(run)
            start, end = self._trimmed(places[0], places[-1] + 1)
            if (
                not is_run
                or start >= end
                or any(each.start <= start and end <= each.end for each in mentions)
            ):
                continue
            unknown = Mention(start, end, self.spelling(start, end))
            pieces = [each for each in mentions if each.overlaps(unknown)]
            if unknown.text.islower() and pieces:
                continue
            mentions = [*(each for each in mentions if each not in pieces), unknown]
        return mentions

    def _trimmed(self, start: int, end: int) -> tuple[int, int]:
        places = [place for place in range(start, end) if self.words[place].key]
        return (places[0], places[-1] + 1) if places else (start, start)

    def _is_in_code(self, place: int) -> bool:
        """Whether this word goes on from the one before, within an address or a code that has digits."""
        return place in self._code_places

    @functools.cached_property
    def _code_places(self) -> set[int]:
        codes = regex.finditer(
            r"\w[\w.+-]*@[\w.-]*\w|(?<![\w-])(?!\d+-\p{Ll}+\b)(?=[\w-]*\d)\w+(?:-(?!\p{Ll}{3})\w+)+",
            self.question,
        )
        return {
            place
            for code in codes
            for start, end in [self.span(*code.span())]
            for place in range(start + 1, end)
        }


@functools.lru_cache(maxsize=2**16)
def _key(token: str) -> str:
    return "" if token.lower() in ("'s", "\u2019s") else "".join(lower_words(token))


@functools.lru_cache(maxsize=2**16)
def is_word(key: str) -> bool:
    """Whether English has this lower-case word."""
    return key.isalpha() and (key in STOP_WORDS or simplemma.is_known(key, "en"))
