"""Finds the spans of a question that name a value, a number, a date or a time."""

import datetime
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

from rapidfuzz import fuzz

from retrieval.names.words import STOP_WORDS, lemma
from retrieval.parsing.literals import Literal, find_literals
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.ontology import Field, Ontology
from retrieval.parsing.text import Span, Text, is_word
from retrieval.parsing.values import MAX_CATEGORIES, MAX_CATEGORY_WORDS, Link, Match, ValueIndex

# Among more values than this, one is bound to be spelt like a plain word.
_CROWD = 2000
_MAX_MISSPELT_WORDS = 6
_MIN_TOPIC_RATIO = 70
# Not the question's own question mark.
_LAST_MARKS = re.compile(r"!+|\.\.\.|\?(?=\s*\S)")


class MentionLinker:
    def __init__(self, ontology: Ontology, index: ValueIndex) -> None:
        self._index, self._spellings = index, functools.lru_cache(4096)(index.spellings)
        self._crowded = {field for field, each in ontology.attributes.items() if each.distinct > _CROWD}
        names = {Field(name, key) for name, each in ontology.types.items() for key in each.name_keys}
        self._categories = {
            field
            for field, each in ontology.attributes.items()
            if each.distinct <= MAX_CATEGORIES and not (each.is_unique or each.is_name or field in names)
        }
        self._schema_words = {lemma(word) for words in ontology.words() for word in words.split()}

    def link(self, question: str, topics: Sequence[Link] = ()) -> Linked:
        """Each of `topics` replaces the words that spell it, or else the name that is most like it."""
        text = Text(question, self._schema_words)
        chosen: list[Mention] = []
        found = self._best_first(text)
        for mention in [*_topics(text, topics, found), *found]:
            rivals = [other for other in chosen if other.overlaps(mention)]
            if not any(other.is_marked or _is_inside(text, mention, other) for other in rivals):
                chosen.append(mention)
        chosen = _with_unknown_names(text, chosen)
        for start, end in list(self._absent_names(text, chosen)):
            absent = Mention(start, end, text.spelling(start, end))
            chosen = [*(each for each in chosen if not each.overlaps(absent)), absent]
        return Linked(question, text.words, sorted(chosen, key=lambda mention: (mention.start, mention.end)))

    def _absent_names(self, text: Text, mentions: list[Mention]) -> Iterator[Span]:
        """Names that the graph lacks, though their last word is a number or a category."""
        unknown = {each.end: each for each in mentions if each.is_unknown and each.start}
        for last in (each for each in mentions if each.start):
            before, whole = last.start - 1, [link for link in last.links if link.match < Match.PART]
            # Room 340, where the graph has other rooms.
            if last.text.isdigit() and not whole:
                is_taken = any(
                    each.start <= before < each.end and each.match < Match.PART for each in mentions
                )
                if self._index.is_numbered(text.words[before].key) and not is_taken:
                    yield before, last.end
            # The Heron Bowl is not just any bowl.
            elif (first := unknown.get(last.start)) and whole:
                is_category = self._categories.issuperset(link.field for link in whole)
                if is_category and text.spelling(first.start, last.end).istitle():
                    yield first.start, last.end

    def _best_first(self, text: Text) -> list[Mention]:
        found = find_literals(text.question, datetime.date.today())
        literals = {text.span(each.start, each.end): each for each in found}
        links = {span: own for span in text.spans() if (own := self._links(text, *span, span in literals))}
        # 300SL is a code if the graph has it, and else 300 of some unit.
        for span in links.keys() & literals.keys():
            if literals[span].end < text.words[span[1] - 1].end:
                del literals[span]
        mentions = [
            _mention(text, span, links.get(span, ()), literals.get(span))
            for span in {*links, *literals, *text.quoted}
        ]

        def priority(mention: Mention) -> tuple[int, ...]:
            named, size = sum(text.is_name_like[mention.start : mention.end]), mention.end - mention.start
            # "room 4" is as good a match as the 4 alone.
            is_in_series = mention.match == Match.FOLDED and self._index.is_numbered(
                text.words[mention.start].key
            )
            match = Match.VERBATIM if mention.literal or is_in_series else mention.match
            return mention.is_marked, named, match < Match.PART, match == Match.VERBATIM, size, -mention.start

        return sorted(mentions, key=priority, reverse=True)

    def _links(self, text: Text, start: int, end: int, is_literal: bool) -> list[Link]:
        words, spelling = [word.key for word in text.words[start:end] if word.key], text.spelling(start, end)
        # "Go!" and "Go" may be two names.
        if marks := _LAST_MARKS.match(text.question, text.words[end - 1].end):
            whole = self._index.whole(words, spelling + marks[0])
            if exact := [each for each in whole if each.match == Match.VERBATIM]:
                return exact
        links, is_plain = self._index.whole(words, spelling), not any(text.is_name_like[start:end])
        if is_literal and spelling[0].isdigit():
            # Without its marks, 1.5 would be the code 15.
            return [
                each
                for each in links
                if spelling.lower() in (value.lower().lstrip("#") for value in each.values)
            ]
        if is_plain and STOP_WORDS.issuperset(words):
            return [each for each in links if each.match == Match.VERBATIM and not spelling.islower()]
        if is_plain and text.has_capitals and len(words) == 1 and start:
            links = [
                each for each in links if each.match == Match.VERBATIM or each.field not in self._crowded
            ]
        if spelling[0].isupper() and any(each.match == Match.VERBATIM for each in links):
            # "Edward" is not the singular of Edwards.
            links = [
                each for each in links if each.match != Match.PLURAL or len(each.values[0]) < len(spelling)
            ]
        if not (text.is_ordinary[start] or text.is_ordinary[end - 1] or spelling.isdigit()):
            linked = {each.field for each in links}
            links += [each for each in self._index.containing(words) if each.field not in linked]
        if not links and len(words) <= _MAX_MISSPELT_WORDS:
            links = self._misspelt(words)
        if not links and len(words) < MAX_CATEGORY_WORDS and not all(text.is_ordinary[start:end]):
            links = self._index.derived(words) if STOP_WORDS.isdisjoint((words[0], words[-1])) else []
        return links

    def _misspelt(self, words: list[str]) -> list[Link]:
        absent = [word for word in words if not self._index.has_word(word)]
        is_alone = len(absent) == len(words)
        # Alone, a real word is taken as it stands. Beside others that match, it may be a slip.
        if (
            not 0 < len(absent) <= 2
            or not STOP_WORDS.isdisjoint(absent)
            or (is_alone and any(map(is_word, words)))
        ):
            return []
        for mended in product(*(self._spellings(word) if word in absent else [word] for word in words)):
            links = self._index.whole(mended, "") or (self._index.containing(mended) if is_alone else [])
            if links := [link._replace(match=Match.MISSPELT) for link in links if link.values]:
                return links
        return []


def _mention(text: Text, span: Span, links: Sequence[Link], literal: Literal | None = None) -> Mention:
    start, end = span
    named = [place for place in range(start, end) if text.is_name_like[place]]
    content = [place for place in range(start, end) if text.words[place].key and not text.is_ordinary[place]]
    best = min((link.match for link in links), default=Match.PART)
    is_marked = (
        not set(named).isdisjoint(content)
        # Ordinary words with a name's capitals, as in "Her" or "Sales Order".
        or (
            bool(named)
            and best == Match.VERBATIM
            and (end - start > 1 or text.words[start].key in STOP_WORDS)
        )
        # A long phrase is not a value by chance.
        or (len(content) > 2 and best < Match.PART)
    )
    return Mention(start, end, text.spelling(start, end), tuple(links), literal, is_marked)


def _topics(text: Text, topics: Sequence[Link], found: Sequence[Mention]) -> Iterator[Mention]:
    if not topics:
        return
    named = [each for each in found if each.links and not each.literal]
    named = [each for each in named if each.is_marked] + _with_unknown_names(text, []) or named
    named = [a for a in named if not any(a.overlaps(b) and len(b.text) > len(a.text) for b in named)]
    for name in dict.fromkeys(link.values[0].lower() for link in topics):
        ratios = {span: fuzz.ratio(name, text.spelling(*span).lower()) for span in text.spans()}
        if named and max(ratios.values(), default=0) < _MIN_TOPIC_RATIO:
            ratios = {(each.start, each.end): fuzz.ratio(name, each.text.lower()) for each in named}
        if ratios:
            links = [link for link in topics if link.values[0].lower() == name]
            yield replace(_mention(text, max(ratios, key=ratios.__getitem__), links), is_marked=True)


def _is_inside(text: Text, inner: Mention, outer: Mention) -> bool:
    """Whether `inner` adds nothing: it is a mere part, or `outer` is a whole with further content."""
    if not outer.start <= inner.start < inner.end <= outer.end:
        return False
    rest = [*text.words[outer.start : inner.start], *text.words[inner.end : outer.end]]
    return _is_part(inner) or (
        not _is_part(outer) and any(word.key and word.key not in STOP_WORDS for word in rest)
    )


def _is_part(mention: Mention) -> bool:
    return bool(mention.links) and not mention.literal and mention.match == Match.PART


def _with_unknown_names(text: Text, mentions: list[Mention]) -> list[Mention]:
    """Adds the names that match nothing. One such as "Ann Lee" is not the Ann of "Ann Hill"."""
    taken = {place for each in mentions if not _is_part(each) for place in range(each.start, each.end)}

    def is_free(place: int) -> bool:
        return place not in taken and (
            place in text.in_code or (text.is_name_like[place] and not text.is_ordinary[place])
        )

    for free, run in groupby(range(len(text.words)), is_free):
        places = list(run)
        start, end = text.trimmed((places[0], places[-1] + 1))
        if not free or start == end or any(each.start <= start and end <= each.end for each in mentions):
            continue
        unknown = Mention(start, end, text.spelling(start, end))
        others = [each for each in mentions if not each.overlaps(unknown)]
        if len(others) == len(mentions) or not unknown.text.islower():
            mentions = [*others, unknown]
    return mentions
