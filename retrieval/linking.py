"""Finds the graph's entities in text: every run of words whose lemmas are those of a name or alias."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from retrieval.words import STOP_WORDS, lemma, split_words

# A phrase that names more entities than this links the first ones: names before aliases, then by id.
MOST_ENTITIES_A_PHRASE = 16


class Mention(NamedTuple):
    # Positions in `split_words(text)`; `end` is one past the last word.
    start: int
    end: int
    entity: int


class _Entry(NamedTuple):
    entity: int
    spelling: str
    needs_capitals: bool


class Linker:
    def __init__(self, lexicon: pl.DataFrame) -> None:
        self._lemmas = lexicon["lemmas"]
        self._entries = lexicon.select(*_Entry._fields)

    def entities(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's entities, in ascending order."""
        return [sorted({mention.entity for mention in found}) for found in self.mentions(texts)]

    def mentions(self, texts: Sequence[str]) -> list[list[Mention]]:
        """Each text's mentions, shorter ones first. They may overlap."""
        words = [split_words(text) for text in texts]
        found: list[list[Mention]] = [[] for _ in texts]
        # A phrase grows a word at a time, for as long as some name starts with it.
        growing = [
            (text, start, start + 1, lemma(word))
            for text, text_words in enumerate(words)
            for start, word in enumerate(text_words)
        ]
        while growing and len(self._lemmas):
            entries, beginnings = self._look_up(list({phrase for *_, phrase in growing}))
            chosen: dict[tuple[str, bool], list[int]] = {}
            longer = []
            for text, start, end, phrase in growing:
                if phrase in entries:
                    usage = " ".join(words[text][start:end]), end - start == len(words[text])
                    if usage not in chosen:
                        chosen[usage] = _choose(entries[phrase], phrase, *usage)
                    found[text] += [Mention(start, end, entity) for entity in chosen[usage]]
                if phrase in beginnings and end < len(words[text]):
                    longer.append((text, start, end + 1, f"{phrase} {lemma(words[text][end])}"))
            growing = longer
        return found

    def _look_up(self, phrases: list[str]) -> tuple[dict[str, list[_Entry]], set[str]]:
        """The entries of the phrases that are names, and the phrases that begin a longer name."""
        wanted = pl.Series(phrases)
        first, past = (self._lemmas.search_sorted(wanted, side) for side in ("left", "right"))
        following = self._lemmas.gather(past.clip(upper_bound=len(self._lemmas) - 1))
        beginnings = {p for p, name in zip(phrases, following, strict=True) if name.startswith(f"{p} ")}
        spans = {p: range(a, b) for p, a, b in zip(phrases, first, past, strict=True) if a < b}
        rows = iter(self._entries[[row for span in spans.values() for row in span]].rows() if spans else ())
        return {phrase: [_Entry(*next(rows)) for _ in span] for phrase, span in spans.items()}, beginnings


def _choose(entries: list[_Entry], lemmas: str, written: str, is_whole_text: bool) -> list[int]:
    lower = written.lower()
    # Stop words are a name only in capitals, or when they are all that the text says.
    is_filler = not is_whole_text and STOP_WORDS.issuperset(lower.split())
    possible = [
        entry
        for entry in entries
        if (entry.spelling == written and (len(written) > 1 or not is_filler))
        if entry.needs_capitals
    ] or [entry for entry in entries if not entry.needs_capitals and not is_filler]
    # "wings" links `wings` and `wing`, and other inflections only if the graph has neither.
    closest = [entry for entry in possible if entry.spelling in (lower, lemmas)] or possible
    return list(dict.fromkeys(entry.entity for entry in closest))[:MOST_ENTITIES_A_PHRASE]
