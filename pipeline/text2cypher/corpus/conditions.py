"""The grammar of conditions on properties, and of rankings by them."""

from dataclasses import dataclass, field

from pipeline.text2cypher.corpus.domain import Property
from pipeline.text2cypher.corpus.english import plural, singular
from pipeline.text2cypher.corpus.speaker import Speaker
from retrieval.parsing.ontology import Field, name_words
from retrieval.parsing.query import Clause, Op

_AMOUNTS = {
    Op.EQUAL: "{}|{}|exactly {}",
    Op.ABOVE: "more than {}|over {}|above {}|greater than {}|higher than {}|in excess of {}|> {}",
    Op.AT_LEAST: "at least {}|{} or more|no less than {}|a minimum of {}|{} or higher|{} and up",
    Op.BELOW: "less than {}|under {}|below {}|fewer than {}|lower than {}|< {}",
    Op.AT_MOST: "at most {}|{} or less|no more than {}|up to {}|{} or fewer",
}
_MOMENTS = {
    Op.ABOVE: "after {}|after {}|later than {}",
    Op.AT_LEAST: "since {}|from {} onwards|in {} or later|on or after {}",
    Op.BELOW: "before {}|before {}|prior to {}|earlier than {}",
    Op.AT_MOST: "by {}|up to {}|no later than {}|in {} or earlier|on or before {}",
}
_SEARCHES = {
    Op.CONTAINS: "contains|contains|includes|mentions|has the word",
    Op.STARTS: "starts with|begins with",
    Op.ENDS: "ends with|ends in",
}
TEMPORAL = ("year", "date", "time")
ORDERED = ("number", *TEMPORAL)


@dataclass
class Modifier:
    """Some clauses about a node, and the ways to say them. A question takes one of these."""

    clauses: list[Clause]
    # Verb phrases, words after the noun, and words before it.
    verbs: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    # Singular and plural phrases that take the noun's place.
    heads: list[tuple[str, str]] = field(default_factory=list)
    # Noun phrases that own it: "X's".
    owners: list[str] = field(default_factory=list)
    # Each is a subject, whether that is plural, and a verb phrase with `{}` for this node.
    gaps: list[tuple[str, bool, str]] = field(default_factory=list)


class Conditions:
    def __init__(self, speaker: Speaker) -> None:
        self._speaker = speaker

    def noun(self, key: Field, is_plural: bool = False) -> str:
        speaker = self._speaker
        of = speaker.domain.properties[key]
        noun = speaker.pick([*of.nouns, *of.nouns, name_words(key.key)])
        return speaker.padded(speaker.tagged(plural(noun) if is_plural else singular(noun), key))

    def amount(
        self, values: tuple[str, str], key: Field | None, of: Property | None
    ) -> tuple[list[Clause], str]:
        """A comparison with one of the values or with both, and its words."""
        speaker, (value, other) = self._speaker, values
        is_temporal = of is not None and of.kind in TEMPORAL
        if key and value != other and speaker.chance(0.12):
            words = speaker.any("between {} and {}|between {} and {}|from {} to {}").format(value, other)
            return [Clause(Op.AT_LEAST, key, value), Clause(Op.AT_MOST, key, other)], words
        op = speaker.pick(
            [Op.EQUAL] * (6 if is_temporal else 2) + [Op.ABOVE, Op.ABOVE, Op.BELOW, *list(_AMOUNTS)[2:]]
        )
        if of and is_temporal:
            is_day = sum(map(str.isdigit, value)) > 4
            on = "at {}" if of.kind == "time" else "on {}" if is_day else speaker.any("in {}|in {}|during {}")
            return [Clause(op, key, value)], speaker.any(_MOMENTS.get(op, on)).format(value)
        return [Clause(op, key, value)], speaker.any(_AMOUNTS[op]).format(value)

    def condition(self, key: Field) -> Modifier:
        speaker, of = self._speaker, self._speaker.domain.properties[key]
        if of.kind == "boolean":
            return self._boolean(key, of)
        if speaker.chance(0.03):
            negated, noun = speaker.chance(0.6), self.noun(key)
            verb, after = (
                ("has no|lacks a|is missing a", "without a|with no") if negated else ("has a", "with a")
            )
            clause = Clause(Op.HAS, key, negated=negated)
            return Modifier([clause], [f"{speaker.any(verb)} {noun}"], [f"{speaker.any(after)} {noun}"])
        if of.kind in ORDERED:
            return self._ordered(key, of)
        if of.kind == "prose" or speaker.chance(0.12 if of.kind == "name" else 0.03):
            return self._search(key, of)
        return self._text(key, of)

    def compared(self, key: Field, name: str, words: str) -> Modifier:
        """A comparison with another node, which `name` names within `words`."""
        speaker, of, noun = self._speaker, self._speaker.domain.properties[key], self.noun(key)
        if of.kind not in ORDERED or speaker.chance(0.25):
            same = f"the same {noun} as {words}"
            verbs = [f"has {same}", f"shares a {noun} with {words}"]
            return Modifier([Clause(Op.EQUAL, key, name, True)], verbs, [f"with {same}"])
        is_high = speaker.chance(0.6)
        clause, than = Clause(Op.ABOVE if is_high else Op.BELOW, key, name, True), f"than {words}"
        ends = ("after", "before") if of.kind in TEMPORAL else (f"more {than}", f"less {than}")
        end = ends[not is_high] + f" {words}" * (of.kind in TEMPORAL)
        verbs = [speaker.tagged(says, key).replace("{}", end) for says in of.says if says.endswith("{}")]
        verbs += [f"is {self.adjective(key, is_high, 1)} {than}"] * 2 * bool(of.high if is_high else of.low)
        return Modifier([clause], [*verbs, f"has a {self.degree(of, is_high, 1)} {noun} {than}"])

    def ranking(self, key: Field, is_high: bool, form: int = 0) -> Modifier:
        """`form` is 0 for the superlative, and 1 for the comparative."""
        speaker, of = self._speaker, self._speaker.domain.properties[key]
        extreme = f"the {self.degree(of, is_high, form)} {self.noun(key)}"
        found = Modifier(
            [Clause(Op.HIGHEST if is_high else Op.LOWEST, key)], [f"has {extreme}"], [f"with {extreme}"]
        )
        if of.high if is_high else of.low:
            adjective = self.adjective(key, is_high, form)
            found.before += [adjective] * 3 * (not form)
            found.verbs += [f"is {'the ' * (not form)}{adjective}"] * 2
        if of.kind in TEMPORAL:
            ends = "last|most recently" if is_high else "first|earliest"
            # "The latest" means the first of an owner's dates.
            dates = [
                each
                for each, it in speaker.domain.properties.items()
                if each[::2] == key[::2] and it.kind in TEMPORAL
            ]
            if key == dates[0] and not form:
                words = "latest|most recent|last|newest" if is_high else "earliest|first|oldest|initial"
                found.before += [speaker.tagged(speaker.any(words), key)] * 4
        else:
            ends = ["the most", "more"][form] if is_high else ["the least", "less"][form]
        found.verbs += [
            speaker.tagged(says, key).replace("{}", speaker.any(ends))
            for says in of.says
            if "is {}" not in says
        ]
        return found

    def adjective(self, key: Field, is_high: bool, form: int) -> str:
        of = self._speaker.domain.properties[key]
        return self._speaker.tagged(self._speaker.pick(of.high if is_high else of.low).split("/")[form], key)

    def degree(self, of: Property, is_high: bool, form: int) -> str:
        if of.kind in TEMPORAL:
            options = ("latest|most recent", "later") if is_high else ("earliest|first", "earlier")
        elif is_high:
            options = ("highest|highest|largest|biggest|greatest|maximum|max|top", "higher|larger|bigger")
        else:
            options = ("lowest|lowest|smallest|minimum|min", "lower|smaller")
        return self._speaker.any(options[form])

    def _boolean(self, key: Field, of: Property) -> Modifier:
        speaker, negated = self._speaker, self._speaker.chance(0.35)
        clauses = [Clause(Op.HAS, key, negated=negated)]
        is_opposite = negated and bool(of.no) and speaker.chance(0.6)
        word = speaker.tagged(speaker.pick(of.no if is_opposite else of.yes or [name_words(key.key)]), key)
        if negated and not is_opposite:
            return Modifier(clauses, [f"is not {word}"], before=[f"non-{word}", self._undone(key, of)])
        return Modifier(clauses, [f"is {word}"], before=[word, word])

    def _undone(self, key: Field, of: Property) -> str:
        return self._speaker.tagged(f"un{self._speaker.pick(of.yes or [name_words(key.key)])}", key)

    def _ordered(self, key: Field, of: Property) -> Modifier:
        speaker, noun = self._speaker, self.noun(key)
        clauses, amount = self.amount((speaker.value(of), speaker.value(of)), key, of)
        value, is_equal = clauses[0].value, clauses[0].op == Op.EQUAL
        found = Modifier(clauses, [speaker.tagged(says, key).replace("{}", amount) for says in of.says] * 2)
        if of.kind in TEMPORAL:
            plain = value if is_equal else amount
            found.after += [f"with a {noun} {'of ' * is_equal}{plain}", f"whose {noun} is {plain}"]
            rivals = [
                it
                for each, it in speaker.domain.properties.items()
                if each[::2] == key[::2] and it.kind == of.kind
            ]
            if rivals[0] is of:
                found.after += [amount] * 3 + [f"{speaker.any('from|of|dated')} {value}"] * 2 * is_equal
                found.before += [value] * is_equal
            return found
        found.verbs.append(f"has a {noun} {speaker.any('of |')}{amount}")
        found.after += [f"with a {noun} of {amount}", f"with {noun} {amount}", f"whose {noun} is {amount}"]
        if clauses[0].op in (Op.ABOVE, Op.BELOW) and of.high and of.low:
            found.verbs.append(f"is {self.adjective(key, clauses[0].op == Op.ABOVE, 1)} than {value}")
        return found

    def _search(self, key: Field, of: Property) -> Modifier:
        speaker, noun = self._speaker, self.noun(key)
        op = speaker.pick([Op.CONTAINS] * (12 if of.kind == "prose" else 3) + list(_SEARCHES))
        words = speaker.pick(of.values).split()
        value = {Op.STARTS: words[0], Op.ENDS: words[-1]}.get(op) or max(
            speaker.pick(words), speaker.pick(words), key=len
        )
        said = speaker.any("{}|{}|'{}'|\"{}\"").format(value)
        found = Modifier([Clause(op, key, value)], [f"has a {noun} that {speaker.any(_SEARCHES[op])} {said}"])
        found.after.append(f"whose {noun} {speaker.any(_SEARCHES[op])} {said}")
        if op == Op.CONTAINS:
            found.verbs.append(f"has {said} in {speaker.any('the|its|their')} {noun}")
            found.verbs += [f"mentions {said}", f"is about {said}"] * (of.kind == "prose")
        return found

    def _text(self, key: Field, of: Property) -> Modifier:
        speaker, noun, value = self._speaker, self.noun(key), self._speaker.value(of)
        negated = speaker.chance(0.05)
        clauses = [Clause(Op.EQUAL, key, value.strip('"'), negated=negated)]
        if negated:
            after = [
                f"whose {noun} is not {value}",
                f"with a {noun} other than {value}",
            ]
            return Modifier(clauses, [f"is not {value}"] * bool(of.use), after)
        if speaker.chance(0.08) and (other := speaker.value(of)).lower() != value.lower():
            clauses.append(Clause(Op.EQUAL, key, other.strip('"'), is_alternative=True))
            value = f"{value} or {other}"
        found = Modifier(clauses, [speaker.tagged(says, key).replace("{}", value) for says in of.says] * 2)
        found.verbs.append(speaker.any(f"has the {noun} {value}|has {value} as their {noun}"))
        found.after += [f"with {speaker.any('the |')}{noun} {value}", f"whose {noun} is {value}"]
        if of.kind == "category":
            found.after.append(
                f"{speaker.any('marked|listed|classed|labelled|categorized|recorded')} as {value}"
            )
            found.before += [value] * (4 if of.use else 1) + [f"{value} {noun}", f"{value}-related"][
                : speaker.pick([0, 1, 1, 2])
            ]
        elif of.kind == "name" or of.use == "noun":
            found.after += [f"{speaker.tagged(speaker.any('named|named|called'), key)} {value}"] * 2
        else:
            found.before.append(speaker.pick([value, f"{noun} {value}"]))
        is_noun = of.use == "noun" or (of.kind == "category" and speaker.chance(0.12))
        if is_noun and len(clauses) == 1 and value[-1].isalpha():
            found.heads += [(value, f"{value}s" if value[-1] != "s" else value)] * 3
        return found
