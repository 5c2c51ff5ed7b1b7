"""Splits names and questions into the words that the linker compares."""

import functools
import re
import unicodedata

import regex
import simplemma

# Scripts written without spaces are split into characters, so that a name is found inside a sentence.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+(?:\+\+|#)?", regex.V1)
# Accents, possessives and the apostrophes inside words.
_SILENT = regex.compile(r"[\u0300-\u036f]|(?<=\w)['\u2019](?:s\b|(?=\w))", regex.IGNORECASE)
# Most names need none of that.
_PLAIN = re.compile(r"[A-Za-z0-9 ]*")

_STOP_WORDS = """
a about above after again against all also am among an and another any are arent as at be because been
before being below between both but by can cannot cant could couldnt did didnt do does doesnt doing dont
down during each either else even ever every few following for from further get had has have having he her
here hers herself him himself his how however i if im in into is isnt it its itself ive just least less
likely many may me might more most much must my myself neither no nor not of off often on once one only onto
or other others our ours out over own same shall she should shouldnt since so some someone something such
than that the their theirs them themselves then there these they theyre this those though through thus to
too under until up upon us very via was wasnt we were werent what when where whether which while who whom
whose why will with within without wont would wouldnt yet you your youre yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def split_words(text: str) -> list[str]:
    """The words of `text`, with their case but without accents or punctuation."""
    if _PLAIN.fullmatch(text):
        return text.split()
    return _WORD.findall(_SILENT.sub("", unicodedata.normalize("NFKD", text)))


@functools.lru_cache(maxsize=2**17)
def lemma(word: str) -> str:
    folded = word.casefold()
    return simplemma.lemmatize(folded, "en").casefold() if folded.isascii() and folded.isalpha() else folded


def needs_capitals(words: list[str]) -> bool:
    """Whether a name is an abbreviation, like ALL or AIDS, that reads as something else in lower case."""
    if len(words) != 1 or not words[0].isupper() or not words[0].isalpha() or len(words[0]) > 5:
        return False
    return len(words[0]) <= 2 or simplemma.is_known(words[0].lower(), "en")
