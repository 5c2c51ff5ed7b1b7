"""Just enough inflection for the grammar. A verb phrase starts with a verb in the third person singular."""

import re

from retrieval.names.words import lemma

_FIRST = re.compile(r"([A-Za-z-]*)(\S*)(.*)", re.DOTALL)
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do"}
_MODALS = ("can", "will", "may", "must", "should", "could")
_PARTICIPLE = re.compile(r" (been|got|[a-z]+(ed|en)|won|made|built|held|sold|bought|run|paid|sent)(?![a-z])")
PREPOSITIONS = (
    "of",
    "in",
    "at",
    "on",
    "to",
    "for",
    "from",
    "by",
    "with",
    "under",
    "about",
    "into",
    "through",
)


def singular(noun: str) -> str:
    return noun.partition("/")[0]


def plural(noun: str) -> str:
    """Of a noun, or of the head of "member of {}". An irregular one is given after a slash."""
    if "/" in noun:
        return noun.partition("/")[2]
    match = re.fullmatch(rf"(.*?)((?: (?:{'|'.join(PREPOSITIONS)}) .*| \{{\}}.*)?)", noun)
    assert match
    head, rest = match.groups()
    if re.search(r"(ss|us|x|ch|sh)$", head):
        return f"{head}es{rest}"
    return f"{re.sub('(?<=[^aeiou])y$', 'ie', head).removesuffix('s')}s{rest}"


def agree(phrase: str, is_plural: bool) -> str:
    verb, tag, rest = _split(phrase)
    if is_plural and verb.endswith("s"):
        verb = _PLURAL_VERBS.get(verb) or _base(verb)
    return verb + tag + rest


def with_auxiliary(phrase: str, is_plural: bool) -> tuple[str, str]:
    """("does", "work in X") for "works in X", as a question or a denial needs it."""
    verb, tag, rest = _split(phrase)
    if verb in ("is", "was", "does", "did", *_MODALS) or (verb == "has" and _PARTICIPLE.match(rest)):
        return agree(verb, is_plural), rest.strip()
    return agree("does" if verb.endswith("s") else "did", is_plural), _base(verb) + tag + rest


def reduced(phrase: str) -> str:
    """ "working in X" for "works in X", and "based in X" for "is based in X"."""
    verb, tag, rest = _split(phrase)
    if verb in ("is", "was"):
        return rest.strip()
    if verb in ("does", "did", *_MODALS) or (verb == "has" and _PARTICIPLE.match(rest)):
        return f"that {phrase}"
    if verb == "has":
        return f"with{rest}"
    stem = re.sub(r"^([^aeiou]*[aeiou]([bdgmnpt]))$", r"\1\2", _base(verb))
    return re.sub("(?<=[^e])e$", "", re.sub("ie$", "y", stem)) + "ing" + tag + rest


def past(phrase: str) -> str:
    """The phrase in the past, if its verb is regular enough. Otherwise as it is."""
    verb, tag, rest = _split(phrase)
    if verb.endswith("s") and lemma(guess := _base(verb).removesuffix("e") + "ed") == _base(verb):
        verb = guess
    return {"is": "was", "has": "had"}.get(verb, verb) + tag + rest


def _split(phrase: str) -> tuple[str, ...]:
    """The verb, the grammar's tag on it, and the rest."""
    match = _FIRST.fullmatch(phrase)
    assert match
    return match.groups()


def _base(verb: str) -> str:
    prefix, hyphen, last = verb.rpartition("-")
    found = lemma(last)
    return prefix + hyphen + (found if found != last else last.removesuffix("s"))
