"""An index of the values that a graph holds, searched by whole value, by part and by near spelling."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from cypher.kinds import Kind, is_missing
from retrieval.names.words import STOP_WORDS, lower_words
from retrieval.parsing.ontology import ORDERED, Field, Ontology

# Unit vectors for texts.
Embed = Callable[[Sequence[str]], np.ndarray]
# An attribute with more values than this is not a category.
MAX_CATEGORIES = 300
# A part of more values than this is searched for in the graph, and the values are not listed.
MAX_LISTED = 12
# A longer text is indexed up to here.
MAX_CHARACTERS = 1000
MAX_CATEGORY_WORDS = 12
_MIN_SERIES = 5
_MAX_SCANNED = 3000
_MAX_LISTED_CHARACTERS = 200
_MIN_COSINE = 0.6
_IDLE = STOP_WORDS - {"no", "not", "without", "before", "after", "over", "under", "up", "down", "off", "out"}
_DERIVED = re.compile(r"(an|ish|ese|ch|ic|al|ed|ing|ent|ive|ous|er|ion|ry|ty|i)s?$")


class Match(IntEnum):
    """How a question's words match a value, best first."""

    VERBATIM = 0
    FOLDED = 1
    PLURAL = 2
    MISSPELT = 3
    DERIVED = 4
    PART = 5


class Link(NamedTuple):
    field: Field
    match: Match
    # Empty for a part of too many values to list.
    values: tuple[str, ...]


class ValueIndex:
    def __init__(
        self, ontology: Ontology, values: Mapping[Field, Iterable[Any]], embed: Embed | None = None
    ) -> None:
        """`values` has each attribute's distinct texts, numbers or years."""
        self._embed = embed
        self._entries: list[tuple[Field, str, Sequence[str]]] = []
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._by_word: dict[str, list[int]] = defaultdict(list)
        self._categories: dict[str, list[int]] = defaultdict(list)
        self._by_initial: dict[str, set[str]] = defaultdict(set)
        self._numbered: Counter[str] = Counter()
        self.numbers: dict[Field, np.ndarray] = {}
        for field, found in values.items():
            attribute = ontology.attributes[field]
            if attribute.kind == Kind.TEXT:
                self._add(field, [str(value) for value in found], attribute.is_joined)
            elif attribute.kind in ORDERED:
                self.numbers[field] = np.unique(list(found))

    def _add(self, field: Field, values: list[str], is_joined: bool) -> None:
        for value in values:
            if not (words := lower_words(value)) or (is_missing(value) and len(value) < 4):
                continue
            entry, stems = len(self._entries), list(map(stem, words))
            self._entries.append((field, value, words))
            self._whole["".join(stems)].append(entry)
            if len(words) == 2 and words[1].isdigit():
                self._numbered[words[0]] += 1
            if len(values) <= MAX_CATEGORIES and len(words) < MAX_CATEGORY_WORDS and "".join(words).isalpha():
                self._categories[_gist(words)].append(entry)
            # The parts of a joined name are attributes of their own.
            for word, key in {} if is_joined else dict(zip(words, stems, strict=True)).items():
                self._by_word[key].append(entry)
                if word.isalpha():
                    self._by_initial[word[0]].add(word)

    def add_alias(self, field: Field, value: str, phrase: str) -> None:
        """Other words for a value, if the graph has that."""
        words = lower_words(phrase)
        if any(
            link.field == field and value in link.values for link in self.whole(lower_words(value), value)
        ):
            self._whole["".join(map(stem, words))].append(len(self._entries))
            self._entries.append((field, value, words))

    def has_word(self, word: str) -> bool:
        return stem(word) in self._by_word

    def is_numbered(self, word: str) -> bool:
        """Whether it starts a series of values, such as Room 1, Room 2 and Room 3."""
        return self._numbered[word] >= _MIN_SERIES

    def whole(self, words: Sequence[str], text: str) -> list[Link]:
        """The values that are these lower-case words, which the question spells as `text`."""
        found = []
        for entry in self._whole.get("".join(map(stem, words)), ()):
            _, value, own = self._entries[entry]
            if "".join(own) == "".join(words):
                found.append((entry, Match.VERBATIM if value == text else Match.FOLDED))
            elif len(own) == len(words) and all(map(_differ_in_number, own, words)):
                found.append((entry, Match.PLURAL))
        return self._links(found)

    def containing(self, words: Sequence[str]) -> list[Link]:
        """The values in which these words stand together."""
        entries = min((self._by_word.get(stem(word), []) for word in words), key=len)
        found = []
        for entry in entries[:: max(1, len(entries) // _MAX_SCANNED)]:
            own = self._entries[entry][2]
            starts = range(len(own) - len(words) + 1)
            if len(own) > len(words) and any(all(map(_differ_in_number, own[at:], words)) for at in starts):
                found.append((entry, Match.PART))
        links = self._links(found)
        is_whole = len(entries) < 2 * _MAX_SCANNED
        return [
            link
            if is_whole
            and len(link.values) <= MAX_LISTED
            and max(map(len, link.values)) < _MAX_LISTED_CHARACTERS
            else link._replace(values=())
            for link in links
        ]

    def spellings(self, word: str) -> list[str]:
        """The words of values that `word` may be a slip for, nearest first."""
        if len(word) < 4 or not word.isalpha():
            return []
        known = self._by_initial.get(word[0], set()) | self._by_initial.get(word[1], set())
        found = process.extract(word, known, scorer=OSA.distance, score_cutoff=1 + (len(word) > 8), limit=8)
        return [
            other for other, distance, _ in sorted(found, key=lambda each: (each[1], each[0])) if distance
        ][:4]

    def derived(self, words: Sequence[str]) -> list[Link]:
        """The categories that these words are a form of: "Italian" for Italy, "cups of tin" for Tin cup."""
        gist = _gist(words)
        names = self._categories_by_start.get(gist[:2], [])
        if len(words) == 1 and names and self._embed and _DERIVED.search(gist):
            vectors = self._embed([gist, *names]).astype(np.float32)
            cosines = vectors[1:] @ vectors[0]
            best = names[cosines.argmax()]
            gist = best if cosines.max() >= _MIN_COSINE and len(best) < len(gist) + 3 else ""
        return self._links([(entry, Match.DERIVED) for entry in self._categories.get(gist, ()) if gist])

    @functools.cached_property
    def _categories_by_start(self) -> dict[str, list[str]]:
        grouped = defaultdict(list)
        for name in self._categories:
            grouped[name[:2]].append(name)
        return grouped

    def _links(self, found: list[tuple[int, Match]]) -> list[Link]:
        """For each attribute, its best matches. Values that differ only in case go together."""
        grouped: dict[Field, list[tuple[Match, str]]] = defaultdict(list)
        for entry, match in found:
            grouped[self._entries[entry][0]].append((match, self._entries[entry][1]))
        links = []
        for field, matches in grouped.items():
            best, spelling = min(matches)
            kept = (value for match, value in matches if match == best or value.lower() == spelling.lower())
            links.append(Link(field, best, tuple(sorted(kept))))
        return links


def _gist(words: Sequence[str]) -> str:
    """One word as it is. Of several, the starts of those that carry meaning, in any order."""
    kept = [word for word in words if word not in _IDLE]
    return (
        words[0]
        if len(words) == 1
        else " ".join(["", *sorted(stem(word)[:5] for word in kept)])
        if len(kept) > 1
        else ""
    )


@functools.lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """A key that a word shares with its plural."""
    if len(word) < 3 or not word.isalpha():
        return word
    short = word.rstrip("es") or word
    return f"{short[:-1]}i" if short[-1] == "y" else short


def _differ_in_number(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    is_hissed = short.endswith(("s", "x", "z", "ch", "sh", "o"))
    return short == long or (
        len(short) > 2 and long in (f"{short}s", f"{short}es" * is_hissed, f"{short[:-1]}ies")
    )
