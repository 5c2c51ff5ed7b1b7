"""Guesses what the nodes of an induced type are called, from their names and their relations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from retrieval.names.words import STOP_WORDS, lemma
from retrieval.parsing.ontology import Direction, Field, Ontology
from retrieval.parsing.values import Embed

_NAMES = 64
_GUESSES = 2
# Only the largest types get a guess, which bounds the time.
_MAX_TYPES = 50


def _plurals(vocabulary: Iterable[str]) -> list[str]:
    """The plurals whose singular is in the vocabulary too. Some are verbs, which does no harm."""
    words = {word for word in vocabulary if word.isalpha() and word.isascii() and len(word) > 2} - STOP_WORDS
    return sorted(f"{word}s" for word in words if f"{word}s" in words and lemma(f"{word}s") == word)


def with_type_nouns(
    ontology: Ontology, values: Mapping[Field, Sequence[Any]], embed: Embed, vocabulary: Iterable[str]
) -> Ontology:
    """A type that relations only lead to is left as it is, since they name it."""
    sources = [
        each
        for each in ontology.types.values()
        if not each.words and any(step.direction == Direction.OUT for step in ontology.steps[each.name])
    ]
    if not sources or not (nouns := _plurals(vocabulary)):
        return ontology
    types = dict(ontology.types)
    own = {lemma(word) for words in ontology.words() for word in words.split()}
    vectors = embed(nouns).astype(np.float32)
    vectors -= vectors.mean(0)
    for node in sorted(sources, key=lambda each: -each.count)[:_MAX_TYPES]:
        names = values[Field(node.name, node.name_keys[0])]
        relations = [ontology.relations[step.relation].words for step in ontology.steps[node.name]]
        relations += [each.words for each in ontology.attributes_of(node.name) if each.is_relation]
        centre = embed(list(map(str, names[:: len(names) // _NAMES + 1]))).astype(np.float32).mean(0)
        profile = centre / np.linalg.norm(centre) + embed([", ".join(dict.fromkeys(relations))])[0]
        guesses = [
            noun
            for noun in (lemma(nouns[at]) for at in np.argsort(-(vectors @ profile))[:20])
            if noun not in own
        ]
        types[node.name] = replace(node, gloss=f"{', '.join(guesses[:_GUESSES])}: {node.gloss}")
    return replace(ontology, types=types)
