"""The grammar of noun phrases: a node, with conditions and with hops to further nodes."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from pipeline.text2cypher.corpus import english
from pipeline.text2cypher.corpus.conditions import ORDERED, Conditions, Modifier
from pipeline.text2cypher.corpus.domain import Wording
from pipeline.text2cypher.corpus.english import agree, plural, reduced, singular, with_auxiliary
from pipeline.text2cypher.corpus.speaker import Element, Speaker, label, relationship
from retrieval.parsing.ontology import PERIOD, Direction, Field, Step, name_words
from retrieval.parsing.query import Clause, Op, walk

_LINKED = "linked to|associated with|connected to|related to|tied to"


class Route(NamedTuple):
    """A hop or a shortcut from a node, and the words for it. In each phrase `{}` is the other node."""

    steps: tuple[Step, ...]
    verbs: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    # What is said of the other node, with `{}` for this one.
    back_verbs: tuple[str, ...] = ()
    back_roles: tuple[str, ...] = ()
    # Whether it is the only shortest way between the two labels, so that "of" says it.
    is_obvious: bool = False

    @property
    def elements(self) -> list[Element]:
        return [each for step in self.steps for each in (relationship(step.relation), label(step.target))]

    def clause(self, clauses: list[Clause], negated: bool = False) -> Clause:
        for step in reversed(self.steps):
            clauses = [Clause(Op.FOLLOW, step=step, clauses=tuple(clauses))]
        return clauses[0]._replace(negated=negated)


class Phrase(NamedTuple):
    clauses: list[Clause]
    text: str
    is_plural: bool = False
    is_name: bool = False


class Phrases:
    def __init__(self, speaker: Speaker) -> None:
        self._speaker, self._domain, self.conditions = speaker, speaker.domain, Conditions(speaker)
        self.routes = self._routes()
        # A query has one ranking at most.
        self.may_rank = True

    def fields(self, owner: str, *kinds: str, on_relation: bool = False) -> list[Field]:
        return [
            key
            for key, each in self._domain.properties.items()
            if (key.owner, key.on_relation) == (owner, on_relation) and (not kinds or each.kind in kinds)
        ]

    def noun(self, name: str, is_plural: bool) -> str:
        speaker, own = self._speaker, self._domain.labels[name]
        general = ["person/people", "individual"] * own.is_person
        noun = speaker.pick([*own.nouns, *own.nouns[:2], name_words(name), *general])
        return speaker.tagged(plural(noun) if is_plural else singular(noun), label(name))

    def named(self, name: str) -> Phrase | None:
        """One node, by its name or its code."""
        speaker, properties = self._speaker, self._domain.properties
        parts = [key for key in self.fields(name, "text") if properties[key].use == "noun"]
        keys = self.fields(name, "name")[:1] or parts[:2]
        if not keys or speaker.chance(0.1):
            keys = (self.fields(name, "code") or keys)[:1]
        elif len(keys) > 1 and speaker.chance(0.6):
            keys = [speaker.pick(keys)]
        if not keys:
            return None
        values = [speaker.value(properties[key]) for key in keys]
        clauses = [Clause(Op.EQUAL, key, value.strip('"')) for key, value in zip(keys, values, strict=True)]
        text, noun = " ".join(values), self.noun(name, False)
        if speaker.chance(0.65):
            return Phrase(clauses, text, is_name=True)
        called = speaker.tagged(speaker.any("named|called"), *keys)
        forms = [f"the {noun} {text}", f"{noun} {text}", f"the {noun} {called} {text}", f"the {text} {noun}"]
        return Phrase(clauses, speaker.pick(forms[: 3 if self._domain.labels[name].is_person else 4]))

    def phrase(
        self, name: str, hops: int, came_by: Route | None = None, is_plural: bool | None = None
    ) -> Phrase:
        """A node that is `hops` away from a condition or a name."""
        speaker = self._speaker
        if not hops and speaker.chance(0.52) and (named := self.named(name)):
            return named
        modifiers = (
            [] if came_by and not hops and speaker.chance(0.22) else self.modifiers(name, hops, came_by)
        )
        if self.may_rank and speaker.chance(0.025) and (ranking := self.ranking(name)):
            self.may_rank, modifiers, is_plural = False, [ranking, *modifiers[: bool(hops)]], False
            return Phrase(clauses_of(modifiers), self.described(name, modifiers, False, "the"))
        is_plural = speaker.chance(0.6) if is_plural is None else is_plural
        article = speaker.any("||the|the|any" if is_plural else "a|a|the|any")
        return Phrase(clauses_of(modifiers), self.described(name, modifiers, is_plural, article), is_plural)

    def modifiers(self, name: str, hops: int, came_by: Route | None = None) -> list[Modifier]:
        speaker, found = self._speaker, []
        if hops and (routes := [each for each in self.routes[name] if len(each.steps) <= hops]):
            weights = [self._weight(route, came_by) for route in routes]
            first, second = speaker.random.choices(routes, weights, k=2)
            found.append(self.shared(name, first, hops) or self.hop(name, first, hops))
            if speaker.chance(0.07 if came_by else 0.2):
                found.append(self.hop(name, second, len(second.steps) + speaker.chance(0.15)))
        keys = [
            key
            for key in self.fields(name)
            if speaker.chance(0.3) or self._domain.properties[key].kind != "name"
        ]
        count = (
            speaker.chance(0.2 if came_by else 0.35)
            if found
            else speaker.chance(0.92) * (1 + speaker.chance(0.12))
        )
        for key in speaker.random.sample(keys, min(count, len(keys))):
            other = self.named(name) if not found and speaker.chance(0.07) else None
            if (
                other
                and len(other.clauses) == 1
                and self._domain.properties[key].kind in (*ORDERED, "category")
            ):
                found.append(self.conditions.compared(key, other.clauses[0].value, other.text))
            else:
                found.insert(0 if speaker.chance(0.6) else len(found), self.conditions.condition(key))
        return found

    def hop(self, name: str, route: Route, hops: int) -> Modifier:
        speaker, target = self._speaker, route.steps[-1].target
        if speaker.chance(0.05):
            return self._absent(name, route)
        other = self.phrase(target, hops - len(route.steps), route)
        second = self.named(target) if other.is_name and speaker.chance(0.08) else None
        if second and len(second.clauses) == len(other.clauses) == 1 and second.clauses != other.clauses:
            if speaker.chance(0.5):
                found = self.joined(
                    name, route, Phrase(other.clauses, f"both {other.text} and {second.text}", True)
                )
                found.clauses.append(route.clause(second.clauses))
                return found
            clauses = [*other.clauses, second.clauses[0]._replace(is_alternative=True)]
            other = Phrase(clauses, f"{speaker.any('|either ')}{other.text} or {second.text}")
        found = self.joined(name, route, other)
        if len(route.steps) == 1 and found.verbs and speaker.chance(0.3):
            return self._qualified(found, route.steps[0].relation)
        if hops > len(route.steps) and route.back_roles and speaker.chance(0.12):
            inner = self.modifiers(target, hops - len(route.steps), route)[:1]
            if inner and inner[0].verbs:
                role = speaker.tagged(_role_noun(speaker.pick(route.back_roles)), *route.elements)
                return Modifier(
                    [route.clause(inner[0].clauses)], after=[f"whose {role} {speaker.pick(inner[0].verbs)}"]
                )
        return found

    def joined(self, name: str, route: Route, other: Phrase) -> Modifier:
        """The ways to say that this node is joined to `other`."""
        speaker, elements = self._speaker, [*route.elements, label(name)]
        found = Modifier([route.clause(other.clauses)])

        def said(options: tuple[str, ...], count: int) -> list[str]:
            return [speaker.tagged(speaker.pick(options), *elements) for _ in range(count * bool(options))]

        found.verbs += [verb.replace("{}", other.text) for verb in said(route.verbs, 3)]
        found.gaps += [
            (other.text, other.is_plural, verb)
            for verb in said(route.back_verbs, (len(other.text.split()) < 9) + other.is_name)
        ]
        for role in [speaker.pick(route.roles) for _ in range(2 * bool(route.roles))]:
            one, many = (speaker.tagged(form, *elements) for form in (singular(role), plural(role)))
            found.verbs += [f"is {speaker.any('a|the')} {one.replace('{}', other.text)}"] * speaker.chance(
                0.4
            )
            if len(other.text) < 45 and speaker.chance(0.4):
                owner = f"{other.text}'s" if speaker.chance(0.8) or not other.is_name else other.text
                found.heads.append((f"{owner} {_role_noun(one)}", f"{owner} {_role_noun(many)}"))
            elif "{}" in one and "{}" in many:
                found.heads.append((one.replace("{}", other.text), many.replace("{}", other.text)))
        for role in said(route.back_roles, 1):
            noun = _role_noun(role)
            found.verbs += [f"has {other.text} as {speaker.any('a|its|their')} {noun}"] * other.is_name
            found.after += [f"whose {noun} is {other.text}", f"with {noun} {other.text}"] * other.is_name
        if route.is_obvious:
            found.after += [f"{speaker.any('of|of|for|in|with|from|at|on')} {other.text}"]
            found.verbs += [
                speaker.pick(
                    [
                        f"is {speaker.any(_LINKED)} {other.text}",
                        f"{speaker.any('has|has|involves')} {other.text}",
                    ]
                )
            ]
            found.owners += [other.text] * other.is_name
            found.before += [other.text] * other.is_name
            found.gaps += [(other.text, other.is_plural, "has {}")] * speaker.chance(0.4)
        if (
            other.is_name
            and route.verbs
            and (by := re.fullmatch(r"(?:is|was) (\w+) by \{\}", speaker.pick(route.verbs)))
        ):
            found.before.append(f"{other.text}{speaker.any(' |-')}{speaker.tagged(by[1], *elements)}")
        return found

    def shared(self, name: str, route: Route, hops: int) -> Modifier | None:
        """Two nodes that are joined to the same one."""
        speaker = self._speaker
        if hops < 2 or len(route.steps) > 1 or not speaker.chance(0.2):
            return None
        step, other = route.steps[0], self.phrase(name, hops - 2, route)
        back = route._replace(steps=(step, Step(step.relation, step.direction.reverse, name)))
        roles = [_role_noun(role) for role in route.back_roles] + list(
            self._domain.labels[step.target].nouns
        ) * route.is_obvious
        if not roles:
            return None
        role = speaker.pick(roles)
        one, many = (speaker.tagged(form, *back.elements) for form in (singular(role), plural(role)))
        same = f"the same {speaker.pick([one, one, many])} {speaker.any('as|as|as|of|with')} {other.text}"
        verbs = [f"has {same}", f"shares {speaker.pick([f'a {one}', many])} with {other.text}"]
        found = Modifier(
            [back.clause(other.clauses)],
            [*verbs, f"has a {one} in common with {other.text}"],
            [f"with {same}"],
        )
        if route.verbs:
            found.verbs.append(speaker.tagged(speaker.pick(route.verbs), *back.elements).replace("{}", same))
            some = f"{many} {speaker.any('together with|with|alongside')} {other.text}"
            found.verbs.append(
                speaker.any("|co-")
                + speaker.tagged(speaker.pick(route.verbs), *back.elements).replace("{}", some)
            )
        for own in route.roles[:1]:
            peer = speaker.any("co-|fellow ") + _role_noun(own)
            found.heads.append(
                (
                    f"{speaker.tagged(peer, *back.elements)} of {other.text}",
                    f"{speaker.tagged(plural(peer), *back.elements)} of {other.text}",
                )
            )
        if route.back_verbs:
            verb = speaker.tagged(speaker.pick(route.back_verbs), *back.elements)
            found.after.append(f"whose {one} also {verb.replace('{}', other.text)}")
            found.gaps.append((f"the {one} of {other.text} also", False, verb))
        return found

    def ranking(self, name: str, form: int = 0) -> Modifier | None:
        """The highest or the lowest, by a property or by a measure."""
        speaker, keys, is_high = self._speaker, self.fields(name, *ORDERED), self._speaker.chance(0.65)
        if keys and speaker.chance(0.65):
            return self.conditions.ranking(speaker.pick(keys), is_high, form)
        words = [
            ("the most|the most|the highest number of|the largest number of", "more"),
            ("the fewest|the least", "fewer"),
        ]
        return self.measured(
            name, Clause(Op.MOST if is_high else Op.FEWEST), speaker.any(words[not is_high][form])
        )

    def measured(self, name: str, grouping: Clause, amount: str) -> Modifier | None:
        """A node that has `amount` of others."""
        speaker = self._speaker
        if not self.routes[name]:
            return None
        route = speaker.pick(self.routes[name])
        target, self.may_rank = route.steps[-1].target, False
        inner = self.modifiers(target, 0, route)[: speaker.chance(0.2)]
        numbers = self.fields(target, "number")
        if numbers and route.is_obvious and grouping.op in (Op.MOST, Op.FEWEST) and speaker.chance(0.35):
            key, op = speaker.pick(numbers), speaker.pick([Op.SUMMED, Op.AVERAGED])
            degree = self.conditions.degree(self._domain.properties[key], grouping.op == Op.MOST, 0)
            how = speaker.any("total|combined|overall" if op == Op.SUMMED else "average|mean")
            text = f"the {degree} {how} {self.noun(target, False)} {self.conditions.noun(key)}"
            return Modifier([grouping, route.clause([Clause(op, key)])], [f"has {text}"], [f"with {text}"])
        text = self.described(target, inner, True, amount)
        found = self.joined(name, route, Phrase([Clause(Op.COUNTED), *clauses_of(inner)], text, True))
        if route.back_roles and not inner:
            role = speaker.tagged(plural(_role_noun(speaker.pick(route.back_roles))), *route.elements)
            found.verbs += [f"has {amount} {role}"] * 2
        verbs = found.verbs + [f"has {text}"] * 2 * route.is_obvious
        return Modifier([grouping, *found.clauses], verbs) if verbs else None

    def described(self, name: str, modifiers: list[Modifier], is_plural: bool, article: str) -> str:
        speaker, is_person = self._speaker, self._domain.labels[name].is_person
        head, after = None, []
        before: list[str] = []
        for modifier in modifiers:
            ways = [
                (way, each) for way, options in vars(modifier).items() if way != "clauses" for each in options
            ]
            can_own = article in ("", "the", "a")
            ways = [
                (way, each)
                for way, each in ways
                if not (way == "heads" and (head or ("'s " in each[0] and (before or not can_own))))
                and not (way == "owners" and not can_own)
            ]
            way, words = speaker.pick(ways)
            if way == "heads":
                head, article = words[is_plural], "" if "'s " in words[0] else article
            elif way == "owners":
                article = f"{words}'s"
            elif way == "before":
                before.append(words)
            elif way == "gaps":
                verb = agree(words[2], words[1]).replace("{}", "")
                after.append(
                    f"{speaker.any('that||which' if not is_person else 'that|whom|')} {words[0]} {verb}"
                )
            elif way == "verbs" and speaker.chance(0.5):
                after.append(reduced(words))
            elif way == "verbs":
                after.append(
                    speaker.any("who |who |that " if is_person else "that |that |which ")
                    + self.tensed(words, is_plural)
                )
            else:
                after.append(words)
        if not head and not before and is_person and article in ("", "a", "any") and speaker.chance(0.3):
            article, head = "", speaker.any("those|people" if is_plural else "someone|anyone|somebody")
        after.sort(key=len)
        # Without "and", a second clause would seem to be about the last noun of the first.
        is_parallel = all(words.startswith(("who", "that", "which")) for words in after)
        joint = " and " if is_parallel or (len(after) > 1 and len(after[0].split()) > 4) else " "
        return (
            f"{article} {' '.join(before)} {head or self.noun(name, is_plural)} {joint.join(after)}".strip()
        )

    def tensed(self, verb: str, is_plural: bool) -> str:
        return agree(english.past(verb) if self._speaker.chance(0.25) else verb, is_plural)

    def _absent(self, name: str, route: Route) -> Modifier:
        speaker, target = self._speaker, route.steps[-1].target
        could_rank, self.may_rank = self.may_rank, False
        is_bare = speaker.chance(0.6)
        other = (
            Phrase([], f"any {self.noun(target, True)}", True) if is_bare else self.phrase(target, 0, route)
        )
        self.may_rank, found = could_rank, Modifier([route.clause(other.clauses, negated=True)])
        for verb in self.joined(name, route, other).verbs:
            auxiliary, rest = with_auxiliary(verb, False)
            found.verbs.append(f"{auxiliary} {speaker.any('not|not|never')} {rest}")
        nouns = [self.noun(target, speaker.chance(0.5))] * route.is_obvious
        nouns += [speaker.tagged(_role_noun(role), *route.elements) for role in route.back_roles[:1]]
        for noun in nouns * is_bare:
            found.verbs.append(f"has no {noun}")
            found.after.append(f"{speaker.any('without|without any|with no')} {noun}")
        return found

    def _qualified(self, found: Modifier, relation: str) -> Modifier:
        """With a condition on the relationship itself, if it has properties."""
        speaker, keys = self._speaker, self.fields(relation, on_relation=True)
        period, verb, hop = Field(relation, PERIOD, True), speaker.pick(found.verbs), found.clauses[0]
        if period in self._domain.ontology.attributes and speaker.chance(0.6):
            year, now = (
                str(speaker.random.randint(1980, 2024)),
                "now|currently|at the moment|right now|at present|still",
            )
            clause, words = speaker.pick(
                [
                    (Clause(Op.HAS, period), speaker.tagged(speaker.any(now), period)),
                    (
                        Clause(Op.HAS, period, negated=True),
                        speaker.tagged(speaker.any("formerly|in the past|previously"), period),
                    ),
                    (Clause(Op.EQUAL, period, year), f"{speaker.any('in|during|back in')} {year}"),
                ]
            )
            clauses = [clause]
        elif keys:
            key = speaker.pick(keys)
            is_ranked = (
                self.may_rank and self._domain.properties[key].kind in ORDERED and speaker.chance(0.25)
            )
            self.may_rank &= not is_ranked
            said = (
                self.conditions.ranking(key, speaker.chance(0.6))
                if is_ranked
                else self.conditions.condition(key)
            )
            options = [re.sub("^is ", "", each) if each.startswith("is ") else each for each in said.verbs]
            clauses, words = (
                said.clauses,
                speaker.pick(
                    [each for each in options + said.after if not each.startswith(("has ", "whose"))]
                    or options
                ),
            )
        else:
            return found
        return Modifier([hop._replace(clauses=(*clauses, *hop.clauses))], [f"{verb} {words}"])

    def _weight(self, route: Route, came_by: Route | None) -> float:
        weight = 1.0 if route.verbs or route.roles or route.back_verbs else 0.25
        if (
            len(route.steps) == 1
            and Step(*route.steps[0][:2], route.steps[0].target)
            in self._domain.ontology.steps[route.steps[0].target]
        ):
            # Hops within one label are the hardest to keep apart.
            weight *= 2.5
        if came_by and route.steps[0][:2] == (
            came_by.steps[-1].relation,
            came_by.steps[-1].direction.reverse,
        ):
            # Back along the same relationship, unless a rival's name is there to be mistaken for it.
            weight *= 0.5 if route.is_obvious else 2.5
        return weight

    def _routes(self) -> dict[str, list[Route]]:
        steps = self._domain.ontology.steps
        paths: list[tuple[str, tuple[Step, ...], Wording]] = []
        for name, each in self._domain.relationships.items():
            direction = Direction.BOTH if each.is_symmetric else Direction.OUT
            paths.append((each.source, (Step(name, direction, each.target),), each))
        for shortcut in self._domain.shortcuts:
            query = self._domain.query(shortcut.path)
            if all(
                clause.step and len(clause.clauses) < 2 and not clause.negated
                for clause in walk(query.clauses)
            ):
                paths.append((query.root, tuple(c.step for c in walk(query.clauses) if c.step), shortcut))
        routes: dict[str, list[Route]] = defaultdict(list)
        obvious: set[tuple[str, tuple[Step, ...]]] = set()
        for name in steps:
            near = Counter(step.target for step in steps[name])
            far = [(first, second) for first in steps[name] for second in steps[first.target]]
            far = [path for path in far if path[1].target not in (*near, name)]
            counts = Counter(path[1].target for path in far)
            obvious |= {(name, (step,)) for step in steps[name] if near[step.target] == 1}
            obvious |= (unsaid := {(name, path) for path in far if counts[path[1].target] == 1})
            routes[name] += [Route(path, is_obvious=True) for _, path in sorted(unsaid)]
        for source, path, words in paths:
            names = [source, *(step.target for step in path)]
            back = tuple(
                Step(step.relation, step.direction.reverse, name)
                for step, name in zip(path, names, strict=False)
            )[::-1]
            mine, theirs = (words.forward, words.source_roles), (words.backward, words.target_roles)
            if back == path and source == names[-1]:
                mine = theirs = (mine[0] + theirs[0], mine[1] + theirs[1])
            routes[source].append(Route(path, *mine, *theirs, (source, path) in obvious))
            routes[names[-1]].append(Route(back, *theirs, *mine, (names[-1], back) in obvious))
        return routes


def clauses_of(modifiers: list[Modifier]) -> list[Clause]:
    return [clause for modifier in modifiers for clause in modifier.clauses]


def _role_noun(role: str) -> str:
    """ "member" for "member of {}"."""
    return re.sub(r" ?(\S+ )?\{\}.*", "", singular(role)) or role.replace("{}", "").strip()
