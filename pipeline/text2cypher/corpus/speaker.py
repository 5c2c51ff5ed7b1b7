"""The grammar's dice, and its record of which words stand for which part of the schema."""

import datetime
import random
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pipeline.text2cypher.corpus.domain import Domain, Property
from retrieval.parsing.ontology import Field

T = TypeVar("T")
# A label or a relationship is a `Field` without a key.
Element = Field
_TAGGED = re.compile("([A-Za-z-]+)\x01([0-9]+)\x02")
_IDLE = "main|primary|exact|actual|specific|official|recorded|listed|known|stated|given|particular"
_SMALL = ["two", "three", "four", "five", "ten"]


class Tag(NamedTuple):
    """Characters `start` to `end` of a question stand for one of `elements`."""

    start: int
    end: int
    elements: tuple[Element, ...]


def label(name: str) -> Element:
    return Field(name, "")


def relationship(name: str) -> Element:
    return Field(name, "", True)


class Speaker:
    def __init__(self, domain: Domain, seed: int) -> None:
        self.domain, self.random = domain, random.Random(seed)
        self._tags: dict[tuple[Element, ...], int] = {}

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, options: Sequence[T]) -> T:
        return self.random.choice(options)

    def any(self, options: str) -> str:
        """One of "a|b|c"."""
        return self.pick(options.split("|"))

    def tagged(self, phrase: str, *elements: Element) -> str:
        """The phrase with a mark after each word, which `untagged` takes off again."""
        number = self._tags.setdefault(elements, len(self._tags))
        return re.sub("[A-Za-z][A-Za-z-]*", lambda word: f"{word[0]}\x01{number}\x02", phrase)

    def padded(self, noun: str) -> str:
        """Now and then, with an adjective that asks for nothing."""
        return f"{self.any(_IDLE)} {noun}" if self.chance(0.03) else noun

    def untagged(self, text: str) -> tuple[str, list[Tag]]:
        elements, tags, removed = list(self._tags), [], 0
        for word in _TAGGED.finditer(text):
            tags.append(Tag(word.start() - removed, word.end(1) - removed, elements[int(word[2])]))
            removed += len(word[0]) - len(word[1])
        return _TAGGED.sub(r"\1", text), tags

    def value(self, of: Property) -> str:
        """A value of the property, as a question might spell it."""
        if of.kind == "number":
            return self.pick(of.values).lstrip("-") if self.chance(0.8) else str(self.random.randint(2, 900))
        if of.kind == "time":
            hour = self.random.randint(1, 11)
            return self.pick([f"{hour + 12}:{hour * 5:02}", f"0{hour % 10}:30", f"{hour}pm", f"{hour}:15 am"])
        if of.kind == "year" or (of.kind == "date" and self.chance(0.3)):
            return str(self.random.randint(1980, 2024))
        if of.kind == "date":
            day = datetime.date(2012, 1, 1) + datetime.timedelta(self.random.randrange(4000))
            return day.strftime(self.any("%Y-%m-%d|%d/%m/%Y|%d/%m/%Y|%B %d, %Y|%d %b %Y|%B %Y|%B %Y"))
        return self._respelt(self.pick(of.values), of)

    def small_number(self) -> str:
        return self.pick(_SMALL) if self.chance(0.4) else str(self.random.randint(2, 12))

    def _respelt(self, value: str, of: Property) -> str:
        words = value.split()
        if of.kind == "name" and len(words) > 1 and self.chance(0.12):
            return max(self.pick(words), self.pick(words), key=len)
        if of.kind == "category" and self.chance(0.55):
            return value.replace("_", " ").lower()
        if len(value) > 6 and value[-4:].isalpha() and self.chance(0.03):
            return value[:-3] + value[-2:]
        return f'"{value}"' if self.chance(0.04) else value
