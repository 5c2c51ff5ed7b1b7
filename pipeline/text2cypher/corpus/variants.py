"""Shows a domain to the parser as many graphs: renamed, turned round, glossed, or with parts missing."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from rapidfuzz import fuzz

from cypher.kinds import Kind, ValueKind
from pipeline.text2cypher.corpus.domain import Domain, Written, voiced
from pipeline.text2cypher.corpus.english import plural, singular
from pipeline.text2cypher.corpus.grammar import Generated
from pipeline.text2cypher.corpus.promotion import name_field, promote, promoted_name
from pipeline.text2cypher.corpus.speaker import Element, Tag, label, relationship
from pipeline.text2cypher.examples import Example, make_example
from retrieval.names.words import STOP_WORDS, lemma, lower_words
from retrieval.parsing.choices import ActionSpace
from retrieval.parsing.linker import MentionLinker
from retrieval.parsing.mentions import Linked, Mention
from retrieval.parsing.ontology import PERIOD, Attribute, Field, NodeType, Ontology, Relation, name_words
from retrieval.parsing.query import SEARCHES, Clause, Op, Query, walk
from retrieval.parsing.terms import GLUE, MISSING
from retrieval.parsing.text import Word
from retrieval.parsing.values import Embed, ValueIndex

_IDLE_KEYS = {
    "id": Kind.TEXT,
    "uuid": Kind.TEXT,
    "source": Kind.TEXT,
    "row_version": Kind.NUMBER,
    "import_batch": Kind.NUMBER,
}
# In a question, these may say a relationship without naming it.
_LIGHT_WORDS = STOP_WORDS - {
    "when",
    "where",
    "who",
    "before",
    "after",
    "most",
    "more",
    "less",
    "least",
    "much",
}


class Variant:
    """With `vary` off, the domain is shown as it is written."""

    def __init__(
        self,
        domain: Domain,
        questions: Sequence[Generated | Written],
        rng: random.Random,
        embed: Embed,
        vary: bool = True,
        strangers: Sequence[Relation] = (),
        bare: float = 0.25,
    ) -> None:
        """`strangers` are relations of other domains. `bare` is the chance that it has no labels."""
        self._strangers = strangers
        self._domain, self._questions, self._random, self._vary = domain, questions, rng, vary
        self._is_bare, self._is_glossed = self._chance(bare), self._chance(0.3)
        self._flipped: set[str] = set()
        self._absent = self._draw_absent()
        self._absent_values: set[str] = set()
        ontology = self._ontology()
        values = self._values(ontology)
        categories = [
            key for key in values if key in domain.properties and domain.properties[key].kind == "category"
        ]
        self._promoted = [
            key for key in categories if not key.on_relation and self._chance(0.8 if self._is_bare else 0.15)
        ]
        ontology = self._with_rivals(self._with_promoted(ontology))
        index = ValueIndex(
            ontology,
            {name_field(key) if key in self._promoted else key: found for key, found in values.items()},
            embed,
        )
        self.space, self._linker = ActionSpace(ontology, index), MentionLinker(ontology, index)

    def examples(self) -> Iterator[Example]:
        return filter(None, map(self.example, self._questions))

    def example(self, drawn: Generated | Written) -> Example | None:
        question = drawn.question.lower() if self._chance(0.08) else drawn.question
        blamed = [
            (found.start() - 2 * n, found.end() - 2 * n - 2)
            for n, found in enumerate(re.finditer(r"\*.+?\*", question))
        ]
        linked = self._linker.link(question if drawn.query else question.replace("*", ""))
        if drawn.query is None:
            return self._unanswerable(linked, blamed, [])
        tags = drawn.tags if isinstance(drawn, Generated) else self._tags(linked, drawn.query)
        absent = set(_elements(drawn.query)) & self._absent
        values = [
            clause.value for clause in walk(drawn.query.clauses) if clause.value and clause.op not in SEARCHES
        ]
        lacking = [value.lower() for value in values if value.lower() in self._absent_values]
        if absent or lacking:
            spans = [
                found.span() for value in lacking for found in re.finditer(re.escape(value), question.lower())
            ]
            spans += [tag[:2] for tag in tags if self._is_missing(tag, question)]
            return self._unanswerable(linked, spans, tags) if spans else None
        try:
            query = promote(drawn.query, self._promoted)
            query = query._replace(clauses=self._linked(query.clauses, list(linked.mentions)))
        except LookupError:
            return None
        example = make_example(self.space, linked, query, partial(self._word_terms, tags, drawn))
        return example and example._replace(polarities=list(self._polarities(example)))

    def _polarities(self, example: Example) -> Iterator[tuple[int, int, int]]:
        keys = [word.key for word in example.linked.words]
        for name, term in self.space.terms.of_relation.items():
            for place in example.allowed[:, term].nonzero()[0].tolist():
                if sign := self._domain.polarities.get((name, *voiced(keys[example.tokens[place].start :]))):
                    yield place, term, -sign if name in self._flipped else sign

    def _chance(self, probability: float) -> bool:
        return self._vary and self._random.random() < probability

    def _draw_absent(self) -> set[Element]:
        domain = self._domain
        absent = {label(name) for name in list(domain.labels)[1:] if self._chance(0.015)}
        for name, each in domain.relationships.items():
            if self._chance(0.035) or absent & {label(each.source), label(each.target)}:
                absent.add(relationship(name))
        for key in domain.ontology.attributes:
            is_essential = (
                key.key == PERIOD or domain.properties[key].kind == "name" or domain.properties[key].bound
            )
            if key._replace(key="") in absent or (not is_essential and self._chance(0.05)):
                absent.add(key)
        return absent

    def _ontology(self) -> Ontology:
        domain, types, relations, attributes = self._domain, {}, {}, {}
        for name, each in domain.labels.items():
            nouns = list(map(singular, each.nouns))
            words = self._words(name, each.names, nouns)
            types[name] = NodeType(
                name,
                plural(words) if self._chance(0.04) else words,
                self._gloss([*nouns, *map(plural, each.nouns)]),
            )
            if self._is_bare:
                values = next(
                    (it.values for it in each.properties.values() if it.kind in ("name", "code", "text")), ()
                )
                types[name] = NodeType(
                    name, "", self._examples(self._junk() if self._chance(0.25) else values)
                )
        for name, link in domain.relationships.items():
            phrases = [*link.forward, *(f"<{phrase}" for phrase in link.backward)]
            chosen = (
                self._random.choice(phrases if self._chance(0.15) else [name, *link.names])
                if self._vary
                else name
            )
            self._flipped |= {name} if chosen.startswith("<") else set()
            source, target = (
                (link.target, link.source) if name in self._flipped else (link.source, link.target)
            )
            words = name_words(re.sub("^<?(is|was) ", "", chosen)) + f" {name_words(target)}" * self._chance(
                0.3 if self._is_bare else 0.04
            )
            if self._is_bare and self._chance(0.04):
                words = f"{singular(domain.labels[source].nouns[0])} of"
            glosses = [
                self._random.choice(["", "that ", "which "]) + each
                for each in (link.backward if name in self._flipped else link.forward)
            ]
            relations[name] = Relation(name, words, ((source, target),), self._gloss(glosses))
        named = {key.owner for key, each in domain.properties.items() if each.kind == "name"}
        for key, attribute in domain.ontology.attributes.items():
            if of := domain.properties.get(key):
                nouns = list(map(singular, of.nouns))
                words = f"{name_words(key.owner)} " * self._chance(0.04) + self._words(
                    key.key, of.names, nouns
                )
                words = "name" if self._is_bare and attribute.is_name else words
                is_name = attribute.is_name or (
                    of.kind == "code" and key.owner not in named and self._chance(0.6)
                )
                attribute = replace(attribute, words=words, gloss=self._gloss(nouns), is_name=is_name)
            attributes[key] = attribute
        for name in types:
            for idle, kind in _IDLE_KEYS.items():
                if self._chance(0.06):
                    attributes.setdefault(
                        Field(name, idle), Attribute(Field(name, idle), ValueKind(kind), name_words(idle))
                    )
        return Ontology(
            {name: each for name, each in types.items() if label(name) not in self._absent},
            {name: each for name, each in relations.items() if relationship(name) not in self._absent},
            {key: each for key, each in attributes.items() if not self._absent & {key, key._replace(key="")}},
        )

    def _with_promoted(self, ontology: Ontology) -> Ontology:
        types, relations, attributes = (
            dict(ontology.types),
            dict(ontology.relations),
            dict(ontology.attributes),
        )
        for key in self._promoted:
            name, old, of = promoted_name(key), attributes.pop(key), self._domain.properties[key]
            noun = singular(self._random.choice(self._domain.labels[key.owner].nouns))
            # The values of a category are often kinds of their owner: "sports car".
            kinds = [f"{value} {noun}" for value in of.values] if self._chance(0.3) else of.values
            types[name] = (
                NodeType(name, "", self._examples(kinds))
                if self._is_bare
                else NodeType(name, old.words, old.gloss)
            )
            words = self._random.choice(["has ", "has ", "in ", "of ", "", "", "", f"{noun} "]) + old.words
            relations[name] = Relation(name, words, ((key.owner, name),), old.gloss)
            attributes[name_field(key)] = Attribute(name_field(key), old.values, "name", is_name=True)
        return Ontology(types, relations, attributes)

    def _with_rivals(self, ontology: Ontology) -> Ontology:
        """With relations that no question means, between the same types as others that they do."""
        relations = dict(ontology.relations)
        for name, each in ontology.relations.items():
            other = self._random.choice(self._strangers or [each])
            is_said = not self._domain.all_words.isdisjoint(map(lemma, set(other.words.split()) - STOP_WORDS))
            if self._strangers and not is_said and name in self._domain.relationships and self._chance(0.12):
                relations[f"{name} rival"] = replace(other, name=f"{name} rival", joins=each.joins)
        return replace(ontology, relations=relations)

    def _examples(self, values: Sequence[str]) -> str:
        return ", ".join(self._random.sample(values, min(3, len(values))))

    def _junk(self) -> list[str]:
        """Titles and codes, which say nothing of what they name."""
        words = [
            word for each in self._strangers[:: self._random.randint(7, 60)] for word in each.words.split()
        ]
        words = [word.title() for word in words if word not in STOP_WORDS] or ["X"]
        return [" ".join(self._random.choices(words, k=self._random.randint(1, 2))) for _ in range(3)]

    def _words(self, own: str, names: Sequence[str], nouns: Sequence[str]) -> str:
        if not self._vary:
            return name_words(own)
        words = name_words(self._random.choice(nouns if nouns and self._chance(0.15) else [own, own, *names]))
        return " ".join(word[:4] for word in words.split()) if self._chance(0.02) else words

    def _gloss(self, options: Sequence[str]) -> str:
        if not (self._is_glossed and options and self._chance(0.85)):
            return ""
        chosen = self._random.sample(options, min(len(options), self._random.choice([1, 1, 1, 2, 3])))
        return ", ".join(" ".join(each.replace("{}", "").split()) for each in chosen)

    def _values(self, ontology: Ontology) -> dict[Field, list[object]]:
        values: dict[Field, list[object]] = defaultdict(list)
        for key, of in self._domain.properties.items():
            if of.kind == "number":
                numbers = [float(value) for value in of.values if re.fullmatch(r"-?\d+(\.\d+)?", value)]
                values[key] = [*numbers, min(numbers, default=0) / 2, max(numbers, default=0) * 1.5]
            elif of.kind in ("year", "date"):
                values[key] = [self._random.randint(1900, 2000), *self._random.sample(range(1980, 2026), 25)]
            else:
                lost = {value for value in of.values if of.kind != "prose" and self._chance(0.04)}
                self._absent_values |= {value.lower() for value in lost}
                values[key] = [value for value in of.values if value not in lost]
        texts = [
            key
            for key, each in ontology.attributes.items()
            if each.kind == Kind.TEXT and key in self._domain.properties
        ]
        for drawn in self._questions:
            for clause in walk(drawn.query.clauses if isinstance(drawn, Written) and drawn.query else ()):
                keys = [
                    key
                    for key in texts
                    if clause.field
                    and (key[::2] == clause.field[::2] if clause.of_other else key == clause.field)
                ]
                known = [
                    value.lower().replace("_", " ")
                    for key in keys
                    for value in self._domain.properties[key].values
                ]
                if (
                    keys
                    and clause.value
                    and not any(fuzz.partial_ratio(clause.value.lower(), each) > 85 for each in known)
                ):
                    values[keys[0]].append(
                        clause.value if clause.op == Op.EQUAL or clause.of_other else f"{clause.value} etc"
                    )
        # A property may only repeat what its owner is called, as `kind: "ORDER"` does.
        for key in texts:
            if self._domain.properties[key].kind == "category" and self._chance(0.05):
                values[key].append(self._random.choice(ontology.words()).upper())
        # A large graph has names that are made of a question's ordinary words.
        for _ in range(
            self._random.choice([0, 0, 0, 3, 10, 40, *[150] * 3 * self._is_bare]) * self._vary * bool(texts)
        ):
            words = [word for word in self._random.choice(self._questions).question.split() if word.islower()]
            start, size = self._random.randrange(len(words) + 1), self._random.choice([1, 1, 2])
            name = " ".join(words[start : start + size] + ["of Gold"] * self._chance(0.5)).strip("?*")
            values[self._random.choice(texts)].append(name if self._chance(0.3) else name.title())
        # And one name may be a part of others.
        names = [value for key in texts for value in values[key] if str(value).istitle()]
        for each in self._random.sample(names, len(names) // 4 * self._chance(0.3)):
            values[self._random.choice(texts)].append(f"{self._junk()[0]} {each}")
        return {key: found for key, found in values.items() if key in ontology.attributes}

    def _linked(self, clauses: tuple[Clause, ...], free: list[Mention]) -> tuple[Clause, ...]:
        """With mentions for values. Raises `LookupError` if the linker missed one."""
        linked = []
        for clause in clauses:
            if clause.value:
                is_text = clause.field and self.space.ontology.attributes[clause.field].kind == Kind.TEXT

                def fit(mention: Mention, clause: Clause = clause, is_text: object = is_text) -> float:
                    is_usable = (
                        mention.links
                        if clause.of_other
                        else clause.op in SEARCHES
                        or (mention.link(clause.field) if is_text and clause.field else mention.literal)
                    )
                    ratio = (
                        fuzz.ratio(clause.value.lower(), mention.text.lower())
                        + fuzz.partial_ratio(clause.value.lower(), mention.text.lower())
                    ) / 2
                    return ratio * bool(is_usable)

                if not free or fit(best := max(free, key=fit)) < 65:
                    raise LookupError(clause.value)
                # Last, so that a value that is said twice takes each mention in turn.
                free.append(free.pop(free.index(best)))
                clause = clause._replace(value=best)
            if clause.step and clause.step.relation in self._flipped:
                clause = clause._replace(step=clause.step._replace(direction=clause.step.direction.reverse))
            linked.append(clause._replace(clauses=self._linked(clause.clauses, free)))
        return tuple(linked)

    def _tags(self, linked: Linked, query: Query) -> list[Tag]:
        """For a written question: the words that the domain lists for what its query uses."""
        elements, vocabulary = list(dict.fromkeys(_elements(query))), self._domain.vocabulary
        tags = (
            Tag(word.start, word.end, tuple(each for each in elements if lemma(word.key) in vocabulary[each]))
            for word in linked.words
            if word.key not in STOP_WORDS
        )
        return [tag for tag in tags if tag.elements]

    def _terms(self, element: Element) -> list[int]:
        terms = self.space.terms
        if element in self._promoted:
            return [terms.of_relation[promoted_name(element)], terms.of_type[promoted_name(element)]]
        return [terms.of_field[element] if element.key else terms.of_owner(element)]

    def _word_terms(self, tags: list[Tag], drawn: Generated | Written, word: Word) -> list[int] | None:
        tag = next((tag for tag in tags if tag.start <= word.start < tag.end), None)
        if tag is None or not word.key:
            return [GLUE] if isinstance(drawn, Generated) or not word.key else None
        assert drawn.query
        elements, stem, relations = list(tag.elements), lemma(word.key), self.space.ontology.relations
        if isinstance(drawn, Generated) and elements[0].on_relation:
            # A word that names a relationship is not explained by the labels at its ends.
            elements = [
                each
                for each in elements
                if each.on_relation or each.key or stem in self._domain.vocabulary[each]
            ]
        terms = [term for each in elements if each not in self._absent for term in self._terms(each)]
        if self._is_bare and any(each == label(each.owner) for each in elements):
            used = [clause.step.relation for clause in walk(drawn.query.clauses) if clause.step]
            named = [
                self.space.terms.of_relation[name]
                for name in used
                if stem in map(lemma, relations[name].words.split())
            ]
            terms += named
        return terms + [GLUE] * (word.key in STOP_WORDS or word.key in ("named", "called"))

    def _is_missing(self, tag: Tag, question: str) -> bool:
        """Whether this word says something that the variant lacks, and nothing that it has."""
        word = lemma("".join(lower_words(question[tag.start : tag.end])))
        if (
            tag.elements[0] not in self._absent
            or word in _LIGHT_WORDS
            or (self._is_bare and tag.elements[0] == label(tag.elements[0].owner))
        ):
            return False
        return not any(
            word in words for each, words in self._domain.vocabulary.items() if each not in self._absent
        )

    def _unanswerable(self, linked: Linked, spans: list[tuple[int, int]], tags: list[Tag]) -> Example | None:
        blamed = {
            word
            for word in linked.words
            if word.key and any(start <= word.start < end for start, end in spans)
        }
        found = {
            linked.words[place]
            for each in linked.mentions
            if each.is_marked and not each.is_unknown
            for place in range(each.start, each.end)
        }
        blamed -= found
        blamed = {word for word in blamed if word.key not in STOP_WORDS} or blamed

        def word_terms(word: Word) -> list[int] | None:
            if word in blamed:
                return [MISSING]
            is_near = any(start <= word.start < end for start, end in spans) or any(
                tag.start <= word.start < tag.end for tag in tags
            )
            return (
                None
                if is_near or word.key not in STOP_WORDS
                else [GLUE, *range(MISSING + 1, len(self.space.terms.all))]
            )

        return make_example(self.space, linked, None, word_terms) if blamed else None


def _elements(query: Query) -> Iterator[Element]:
    yield label(query.root)
    for clause in walk(query.clauses):
        yield from [clause.field] if clause.field else []
        yield from (relationship(clause.step.relation), label(clause.step.target)) if clause.step else ()
