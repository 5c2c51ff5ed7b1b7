"""Mends slips in a question's ordinary words: "alergy" where the schema has an allergy, or "wich"."""

from rapidfuzz import process
from rapidfuzz.distance import OSA

from retrieval.names.words import STOP_WORDS, lemma
from retrieval.parsing.mentions import Linked
from retrieval.parsing.ontology import Ontology
from retrieval.parsing.text import is_word

_MIN_LETTERS = 4
_ASKING = "average total number highest lowest largest smallest biggest earliest latest oldest newest fewest"


class Speller:
    def __init__(self, ontology: Ontology) -> None:
        own = {word for words in ontology.words() for word in words.split() if word.isalpha()}
        roots = own | set(map(lemma, own))
        forms = {
            stem + ending
            for root in roots
            for stem in (root, root.removesuffix("e"), f"{root[:-1]}i")
            for ending in ("", "s", "es", "ed", "ing", "er", "ers")
        }
        self._words = sorted(own | set(filter(is_word, forms)) | STOP_WORDS | set(_ASKING.split()))

    def mended(self, linked: Linked) -> tuple[str, dict[str, str]]:
        """The question, and each slip in it with its mending. A name, or a word that a value has, is kept."""
        question, slips = linked.question, {}
        valued = {at for each in linked.mentions if not each.is_unknown for at in range(each.start, each.end)}
        for place, word in reversed(list(enumerate(linked.words))):
            is_plain = word.text.isalpha() and word.text[not place :].islower()
            if not is_plain or place in valued or len(word.key) < _MIN_LETTERS or is_word(word.key):
                continue
            found = process.extractOne(
                word.key, self._words, scorer=OSA.distance, score_cutoff=1 + (len(word.key) > 8)
            )
            if found and found[1] and found[0][0] == word.key[0]:
                question, slips[word.text] = (
                    question[: word.start] + found[0] + question[word.end :],
                    found[0],
                )
        return question, slips
