"""Draws questions, with their queries, from a domain. The grammar itself knows no domain."""

import re
from typing import NamedTuple

from pipeline.text2cypher.corpus.conditions import ORDERED, TEMPORAL, Modifier
from pipeline.text2cypher.corpus.domain import Domain
from pipeline.text2cypher.corpus.english import agree, with_auxiliary
from pipeline.text2cypher.corpus.phrases import Phrase, Phrases, clauses_of
from pipeline.text2cypher.corpus.speaker import Speaker, Tag
from retrieval.parsing.ontology import Direction
from retrieval.parsing.query import Clause, Op, Query

_HOPS = [0] * 3 + [1] * 9 + [2] * 10 + [3] * 8 + [4] * 3
_MAX_WORDS = 26
_REQUESTS = (
    "list|list all|show|show me|find|give me|get|name|identify|can you list|could you show me|can you find|"
    "please provide|i need|tell me|i want to see|look up|can you tell me|pull up|display|return||"
)
_LEAD_INS = (
    "do you know|i wonder|tell me|can you tell me|quick question:|hey,|i'd like to know|any idea|"
    "please tell me|so"
)
_COUNTS = (
    "how many {} are there|count {}|count the {}|number of {}|what is the number of {}|"
    "what's the count of {}|what is the total number of {}|"
    "total number of {}|how many {}|how many {} do we have|give me the number of {}|how many {} exist"
)


class Generated(NamedTuple):
    question: str
    query: Query
    tags: list[Tag]


Said = tuple[str, Op, list[Clause]]


class Grammar:
    def __init__(self, domain: Domain, seed: int) -> None:
        self._domain, self._speaker = domain, Speaker(domain, seed)
        self._phrases = Phrases(self._speaker)
        self._conditions = self._phrases.conditions

    def draw(self, hops: int | None = None) -> Generated:
        speaker = self._speaker
        forms = {
            self._listing: 30,
            self._count: 14,
            self._property: 18,
            self._extreme: 14,
            self._sum: 4,
            self._whether: 6,
            self._which_of_two: 2,
            self._grouped: 6,
            self._of_relationship: 5,
        }
        while True:
            (form,) = speaker.random.choices(list(forms), list(forms.values()))
            name = speaker.pick(list(self._domain.labels))
            self._phrases.may_rank = form in (self._listing, self._count, self._property)
            try:
                text, head, clauses = form(name, hops or speaker.pick(_HOPS))
            except IndexError:
                # The domain has no words, or no property, for what was drawn.
                continue
            if len(text.split()) > _MAX_WORDS:
                continue
            if speaker.chance(0.05) and re.match("wh|how", text):
                text = f"{speaker.any(_LEAD_INS)} {text}"
            text = " ".join(text.split()).replace(" ,", ",") + speaker.any("?|?|?||")
            text = re.sub(" a (?=[aeio])", " an ", re.sub(r"\b(do|does|did) never", r"\1 not", text))
            text = (
                re.sub(r"\b(do|does|did|is|are|was|were|has|have) not", r"\1n't", text)
                if speaker.chance(0.5)
                else text
            )
            question, tags = speaker.untagged(text[0].upper() + text[1:] if speaker.chance(0.7) else text)
            return Generated(question, Query(head, name, tuple(clauses)), tags)

    def _asked(self, name: str, modifiers: list[Modifier], which: str, is_plural: bool = True) -> str:
        """A question whose subject or object is `which` nodes. The last modifier is its verb."""
        speaker, (*others, last) = self._speaker, modifiers
        if (
            others
            and others[-1].after
            and speaker.chance(0.08)
            and re.match("(in|on|at|with|before|after)\\b", front := speaker.pick(others[-1].after))
        ):
            return f"{front}, {self._asked(name, [*others[:-1], last], which, is_plural)}"
        wanted = self._phrases.described(name, others, is_plural, which)
        if (
            not others
            and which != "how many"
            and speaker.chance(0.5 if self._domain.labels[name].is_person else 0.07)
        ):
            wanted, is_plural = "who" if self._domain.labels[name].is_person else "what", False
        if last.gaps and (not last.verbs or speaker.chance(0.45)):
            subject, is_many, verb = speaker.pick(last.gaps)
            if speaker.chance(0.25):
                return f"{subject} {self._phrases.tensed(verb, is_many).replace('{}', wanted)}"
            auxiliary, rest = with_auxiliary(self._phrases.tensed(verb, False), is_many)
            if (end := re.search(r" (in|at|to|for|from|with|on)\S* \{\}$", rest)) and speaker.chance(0.2):
                wanted, rest = f"{end[1]} {wanted}", rest[: end.start()]
            return f"{wanted} {auxiliary} {subject} {rest.replace('{}', '')}"
        return f"{wanted} {self._phrases.tensed(speaker.pick(last.verbs), is_plural)}"

    def _wanted(self, name: str, text: str, is_plural: bool) -> str:
        speaker = self._speaker
        if speaker.chance(0.5):
            return f"{speaker.any(_REQUESTS)} {text}"
        word = "who" if name and self._domain.labels[name].is_person else speaker.any("what|what|what|which")
        return f"{word} {agree(speaker.any('is|is|was'), is_plural)} {text}".replace(
            "what is", speaker.any("what is|what's")
        )

    def _listing(self, name: str, hops: int) -> Said:
        speaker, modifiers = self._speaker, self._phrases.modifiers(name, hops)
        is_plural = speaker.chance(0.75)
        if modifiers and speaker.chance(0.6):
            text = self._asked(name, modifiers, speaker.any("which|which|what"), is_plural)
        else:
            text = self._wanted(
                name, self._phrases.described(name, modifiers, is_plural, speaker.any("the|the|")), is_plural
            )
        return text, Op.LIST, clauses_of(modifiers)

    def _count(self, name: str, hops: int) -> Said:
        speaker, modifiers = self._speaker, self._phrases.modifiers(name, hops)
        if modifiers and speaker.chance(0.05):
            head = f"{self._phrases.noun(name, False)} count"
            text = self._phrases.described(
                name, [Modifier([], heads=[(head, head)]), *modifiers], False, "the"
            )
            return self._wanted("", text, False), Op.COUNT, clauses_of(modifiers)
        if modifiers and speaker.chance(0.7):
            return self._asked(name, modifiers, "how many"), Op.COUNT, clauses_of(modifiers)
        text, shown = self._phrases.described(name, modifiers, True, ""), []
        if speaker.chance(0.15):
            key = speaker.pick(self._phrases.fields(name, "category"))
            kinds = f"{speaker.any('different|distinct|unique|')} {self._conditions.noun(key, True)}"
            text = f"{kinds} {speaker.any('of|among|across')} {text}"
            shown = [Clause(Op.SHOW, key)]
        return speaker.any(_COUNTS).format(text), Op.COUNT, shown + clauses_of(modifiers)

    def _property(self, name: str, hops: int) -> Said:
        speaker = self._speaker
        if speaker.chance(0.2):
            # "Which product colours were ordered by X"
            key, modifiers = (
                speaker.pick(self._phrases.fields(name, "category", "code", "text", "date")),
                self._phrases.modifiers(name, hops),
            )
            one, many = (
                speaker.any("{} {}|{} {}|{1} of {0}").format(
                    self._phrases.noun(name, False), self._conditions.noun(key, each)
                )
                for each in (False, True)
            )
            text = self._asked(
                name, [Modifier([], heads=[(one, many)]), *modifiers], speaker.any("which|what")
            )
            return text, Op.LIST, [Clause(Op.SHOW, key), *clauses_of(modifiers)]
        return self._shown(name, self._phrases.phrase(name, hops if self._speaker.chance(0.8) else 0))

    def _shown(self, name: str, owner: Phrase) -> Said:
        speaker, properties = self._speaker, self._domain.properties
        key = speaker.pick(self._phrases.fields(name))
        of, is_plural = properties[key], owner.is_plural and speaker.chance(0.85)
        if of.kind == "boolean" or any(each.field == key and each.op == Op.EQUAL for each in owner.clauses):
            raise IndexError
        noun, clauses = self._conditions.noun(key, is_plural), [Clause(Op.SHOW, key), *owner.clauses]
        if of.kind == "name":
            return self._wanted("", f"the {noun} of {owner.text}", is_plural), Op.LIST, owner.clauses
        if speaker.chance(0.07) and (other := speaker.pick(self._phrases.fields(name))) != key:
            clauses.insert(1, Clause(Op.SHOW, other))
            return (
                self._wanted(
                    "", f"the {noun} and {self._conditions.noun(other, is_plural)} of {owner.text}", True
                ),
                Op.LIST,
                clauses,
            )
        texts = [
            self._wanted("", f"the {noun} {speaker.any('of|of|of|for')} {owner.text}", is_plural)
            for _ in range(3)
        ]
        texts += [self._wanted("", f"{owner.text}'s {noun}", is_plural)] * (len(owner.text) < 40)
        texts += [
            f"what {noun} {agree('does', owner.is_plural)} {owner.text} have",
            f"{owner.text} {speaker.any('|, what')} {noun}",
        ]
        texts += [speaker.tagged(asks, key).replace("{}", owner.text) for asks in of.asks] * 2
        for says in of.says[:2]:
            verb = speaker.tagged(says, key)
            auxiliary, rest = with_auxiliary(verb, owner.is_plural)
            which = (
                speaker.pick([speaker.tagged("when", key), f"in which {noun}"])
                if of.kind in TEMPORAL
                else f"which {noun}"
            )
            in_place = f"{owner.text} {agree(verb, owner.is_plural).replace('{}', which)}"
            texts.append(
                speaker.pick([f"{which} {auxiliary} {owner.text} {rest.replace('{}', '')}"] * 2 + [in_place])
            )
        return speaker.pick(texts), Op.LIST, clauses

    def _extreme(self, name: str, hops: int) -> Said:
        speaker, phrases = self._speaker, self._phrases
        modifiers = phrases.modifiers(name, hops) if speaker.chance(0.75) else []
        ranking = speaker.pick([each for each in [phrases.ranking(name)] if each])
        clauses, first = ranking.clauses + clauses_of(modifiers), ranking.clauses[0]
        if first.field and speaker.chance(0.25):
            of, owners = (
                self._domain.properties[first.field],
                phrases.described(name, modifiers, speaker.chance(0.6), ""),
            )
            degree = self._conditions.degree(of, first.op == Op.HIGHEST, 0)
            extreme = f"the {degree} {self._conditions.noun(first.field)}"
            if speaker.chance(0.25) and modifiers:
                head = f"{degree} {phrases.noun(name, False)} {self._conditions.noun(first.field)}"
                text = phrases.described(name, [Modifier([], heads=[(head, head)]), *modifiers], False, "the")
                return self._wanted("", text, False), Op.LIST, [Clause(Op.SHOW, first.field), *clauses]
            text = self._wanted("", f"{extreme} {speaker.any('of|of|among|for')} {owners}", False)
            if of.kind in TEMPORAL and ranking.before and speaker.chance(0.6):
                one = phrases.described(name, [Modifier([], before=ranking.before), *modifiers], False, "the")
                text = f"{speaker.tagged('when', first.field)} was {one}"
            return text, Op.LIST, [Clause(Op.SHOW, first.field), *clauses]
        if speaker.chance(0.17):
            count = speaker.small_number()
            top = phrases.described(
                name, [ranking, *modifiers], True, speaker.any(f"the {count}|the top {count}|top {count}")
            )
            return self._wanted(name, top, True), Op.LIST, [*clauses, Clause(Op.LIMIT, value=count)]
        if speaker.chance(0.35):
            return (
                self._asked(name, [*modifiers, ranking], speaker.any("which|which|what"), False),
                Op.LIST,
                clauses,
            )
        chosen = Phrase(clauses, phrases.described(name, [ranking, *modifiers], False, "the"))
        return (
            self._shown(name, chosen)
            if speaker.chance(0.35)
            else (self._wanted(name, chosen.text, False), Op.LIST, clauses)
        )

    def _sum(self, name: str, hops: int) -> Said:
        speaker, modifiers = self._speaker, self._phrases.modifiers(name, min(hops, 2))
        key, head = speaker.pick(self._phrases.fields(name, "number")), speaker.pick([Op.TOTAL, Op.MEAN])
        how = speaker.any(
            "total|total|combined|sum of the|overall" if head == Op.TOTAL else "average|average|mean|avg"
        )
        owners = self._phrases.described(name, modifiers, True, speaker.any("|the|all"))
        texts = [
            self._wanted(
                "",
                f"the {how} {self._conditions.noun(key)} {speaker.any('of|of|for|across')} {owners}",
                False,
            )
        ]
        end = speaker.any("in total|altogether|combined" if head == Op.TOTAL else "on average")
        texts += [
            f"{speaker.tagged(asks, key).replace('{}', owners)} {end}"
            for asks in self._domain.properties[key].asks[:1]
        ]
        return speaker.pick([texts[0], *texts]), head, [Clause(Op.SHOW, key), *clauses_of(modifiers)]

    def _whether(self, name: str, hops: int) -> Said:
        speaker, modifiers = self._speaker, self._phrases.modifiers(name, min(hops, 2))
        subject = self._phrases.named(name)
        if not subject or speaker.chance(0.3):
            is_plural = speaker.chance(0.6)
            some = self._phrases.described(name, modifiers, is_plural, "any" if is_plural else "a")
            return (
                f"{speaker.pick([agree('is', is_plural) + ' there', 'do we have'])} {some}",
                Op.WHETHER,
                clauses_of(modifiers),
            )
        auxiliary, rest = with_auxiliary(
            self._phrases.tensed(speaker.pick(modifiers[-1].verbs), False), False
        )
        return f"{auxiliary} {subject.text} {rest}", Op.WHETHER, subject.clauses + modifiers[-1].clauses

    def _which_of_two(self, name: str, _hops: int) -> Said:
        speaker, first, second = self._speaker, self._phrases.named(name), self._phrases.named(name)
        ranking = self._phrases.ranking(name, int(speaker.chance(0.7)))
        if (
            not (first and second and ranking)
            or len(first.clauses + second.clauses) > 2
            or first.clauses == second.clauses
        ):
            raise IndexError
        asked = self._asked(name, [Modifier([], ranking.verbs)], "which", False)
        text = speaker.any(
            "{0}, {1} or {2}|{0}: {1} or {2}|between {1} and {2}, {0}|out of {1} and {2}, {0}|{1} or {2}, {0}"
        )
        both = [*first.clauses, second.clauses[0]._replace(is_alternative=True)]
        return text.format(asked, first.text, second.text), Op.LIST, ranking.clauses + both

    def _grouped(self, name: str, hops: int) -> Said:
        speaker, phrases = self._speaker, self._phrases
        if speaker.chance(0.4):
            clauses, amount = self._conditions.amount((speaker.small_number(),) * 2, None, None)
            having = speaker.pick([each for each in [phrases.measured(name, clauses[0], amount)] if each])
            head = Op.COUNT if speaker.chance(0.25) else Op.LIST
            return (
                self._asked(name, [having], "how many" if head == Op.COUNT else "which"),
                head,
                having.clauses,
            )
        each = speaker.any("per|for each|in each|by|for every|broken down by")
        if speaker.chance(0.25):
            route = speaker.pick([route for route in phrases.routes[name] if route.is_obvious])
            counted = phrases.noun(route.steps[-1].target, True)
            text = (
                f"{speaker.any('how many|number of|count of')} {counted} {each} {phrases.noun(name, False)}"
            )
            return text, Op.LIST, [Clause(Op.EACH), route.clause([Clause(Op.COUNTED)])]
        key, modifiers = (
            speaker.pick(phrases.fields(name, "category", "year")),
            phrases.modifiers(name, min(hops, 1)),
        )
        modifiers = modifiers[: speaker.chance(0.5)]
        noun, owners, op = (
            self._conditions.noun(key),
            phrases.described(name, modifiers, True, ""),
            speaker.pick([Op.MOST, Op.MOST, Op.FEWEST, Op.EACH]),
        )
        most, measure = "most" if op == Op.MOST else "least", Clause(Op.COUNTED)
        texts = [
            f"what is the {most} {speaker.any('common|frequent')} {noun} {speaker.any('of|among')} {owners}",
            f"which {noun} has the {most} {owners}",
        ]
        if op == Op.EACH:
            texts = [f"{speaker.any('how many|number of|count')} {owners} {each} {noun}"]
        if speaker.chance(0.3):
            measure = Clause(
                speaker.pick([Op.SUMMED, Op.AVERAGED]), number := speaker.pick(phrases.fields(name, "number"))
            )
            how = "total" if measure.op == Op.SUMMED else "average"
            amount = f"{how} {self._conditions.noun(number)} of {owners}"
            texts = [
                f"{amount} {each} {noun}"
                if op == Op.EACH
                else f"which {noun} has the {'highest' if op == Op.MOST else 'lowest'} {amount}"
            ]
        return speaker.pick(texts), Op.LIST, [Clause(Op.BY, key), Clause(op), measure, *clauses_of(modifiers)]

    def _of_relationship(self, name: str, _hops: int) -> Said:
        speaker, phrases = self._speaker, self._phrases
        route = speaker.pick([route for route in phrases.routes[name] if len(route.steps) == 1])
        step, subject, other = (
            route.steps[0],
            phrases.named(name),
            phrases.phrase(route.steps[0].target, 0, route),
        )
        if not subject:
            raise IndexError
        auxiliary, rest = with_auxiliary(speaker.pick(phrases.joined(name, route, other).verbs), False)
        keys = phrases.fields(step.relation, on_relation=True)
        if speaker.chance(0.1):
            clause = route.clause([Clause(Op.TIMES), *other.clauses])
            return (
                f"{speaker.any('how many times|how often')} {auxiliary} {subject.text} {rest}",
                Op.COUNT,
                [*subject.clauses, clause],
            )
        key = speaker.pick(keys)
        of, noun = self._domain.properties[key], self._conditions.noun(key)
        texts = [
            f"{speaker.any('with|at|in|for')} what {noun} {auxiliary} {subject.text} {rest}",
            f"what is {subject.text}'s {noun} {speaker.any('for|at|in|on')} {other.text}",
        ]
        if step.direction != Direction.IN:
            asks = [each for each in of.asks if "<>" in each and each.index("{}") < each.index("<>")]
            texts += [
                speaker.tagged(each, key, *route.elements)
                .replace("{}", subject.text)
                .replace("<>", other.text)
                for each in asks
            ] * 2
        if of.kind in TEMPORAL and of.bound != "end":
            texts.append(f"{speaker.tagged('when', key)} {auxiliary} {subject.text} {rest}")
        head, text = Op.LIST, speaker.pick(texts)
        if of.kind == ORDERED[0] and not other.is_name and speaker.chance(0.5):
            head = speaker.pick([Op.TOTAL, Op.MEAN])
            text = f"{text} {'in total' if head == Op.TOTAL else 'on average'}"
        return text, head, [*subject.clauses, route.clause([Clause(Op.SHOW, key), *other.clauses])]
