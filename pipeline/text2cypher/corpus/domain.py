"""A domain's file: a schema, the ways in which people speak of it, and questions with their queries."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator

from cypher.kinds import Kind, ValueKind
from pipeline.text2cypher.corpus.notation import read_query
from retrieval.names.words import STOP_WORDS, lemma, lower_words
from retrieval.parsing.ontology import PERIOD, Attribute, Field, NodeType, Ontology, Relation, name_words
from retrieval.parsing.query import Query, walk

DOMAINS = Path(__file__).with_name("domains")
_KINDS = {kind: Kind(kind) for kind in ("number", "year", "date", "time", "boolean")}
_DIRECTED = ("before", "after", "under", "over", "above", "below", "within")


def voiced(words: Sequence[str]) -> tuple[str, bool]:
    """The first word's lemma, and whether it is passive."""
    return lemma(words[0]), "by" in words[1:3]


def _with_gaps(phrases: tuple[str, ...]) -> tuple[str, ...]:
    if bad := [phrase for phrase in phrases if phrase.count("{}") != 1]:
        raise ValueError(f"{bad[0]!r} needs exactly one {{}}")
    return phrases


Choices = Annotated[
    tuple[str, ...], BeforeValidator(lambda text: re.findall(r"[^|\s](?:[^|]*[^|\s])?", text))
]
Phrases = Annotated[Choices, AfterValidator(_with_gaps)]


class _Strict(BaseModel, frozen=True, extra="forbid"):
    pass


class Property(_Strict, frozen=True):
    kind: Literal["name", "text", "category", "code", "prose", "number", "year", "date", "time", "boolean"]
    names: Choices = ()
    values: Choices = ()
    nouns: Choices = ()
    says: Phrases = ()
    asks: Phrases = ()
    # Each is "superlative/comparative".
    high: Choices = ()
    low: Choices = ()
    # Adjectives for the two values of a boolean.
    yes: Choices = ()
    no: Choices = ()
    # Whether a value can stand before the noun, or in its place.
    use: Literal["", "adjective", "noun"] = ""
    bound: Literal["", "start", "end"] = ""


class Label(_Strict, frozen=True):
    names: Choices = ()
    nouns: Choices
    is_person: bool = False
    properties: dict[str, Property]


class Wording(_Strict, frozen=True):
    """Ways to say that a source is joined to a target."""

    forward: Phrases = ()
    backward: Phrases = ()
    source_roles: Phrases = ()
    target_roles: Phrases = ()


class Relationship(Wording, frozen=True):
    source: str
    target: str
    # One that starts with "<" is the name of the relationship when it is stored the other way round.
    names: Choices = ()
    is_symmetric: bool = False
    properties: dict[str, Property] = {}


class Shortcut(Wording, frozen=True):
    """A path of several hops that people say in one."""

    path: str


class Written(NamedTuple):
    question: str
    # None if the graph cannot answer it. The words to blame then stand between asterisks.
    query: Query | None


class Domain(_Strict, frozen=True):
    labels: dict[str, Label]
    relationships: dict[str, Relationship]
    shortcuts: list[Shortcut] = []
    questions: str = ""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))

    @cached_property
    def properties(self) -> dict[Field, Property]:
        owners: list[tuple[str, bool, Label | Relationship]] = [
            *((name, False, label) for name, label in self.labels.items()),
            *((name, True, relationship) for name, relationship in self.relationships.items()),
        ]
        return {
            Field(name, key, on_relation): each
            for name, on_relation, owner in owners
            for key, each in owner.properties.items()
        }

    @cached_property
    def ontology(self) -> Ontology:
        attributes = {
            field: Attribute(
                field,
                ValueKind(_KINDS.get(each.kind, Kind.TEXT)),
                name_words(field.key),
                is_name=each.kind == "name",
            )
            for field, each in self.properties.items()
        }
        bounds = {(field._replace(key=PERIOD), each.bound): field for field, each in self.properties.items()}
        for (period, bound), start in bounds.items():
            if bound == "start" and (end := bounds.get((period, "end"))):
                attributes[period] = Attribute(period, attributes[start].values, PERIOD, bounds=(start, end))
        return Ontology(
            {name: NodeType(name, name_words(name)) for name in self.labels},
            {
                name: Relation(name, name_words(name), ((each.source, each.target),))
                for name, each in self.relationships.items()
            },
            attributes,
        )

    @cached_property
    def vocabulary(self) -> dict[Field, set[str]]:
        """The lemmas of all that is listed for each property, and for each label and relationship."""
        listed: dict[Field, list[BaseModel]] = {
            **{Field(name, ""): [each] for name, each in self.labels.items()},
            **{Field(name, "", True): [each] for name, each in self.relationships.items()},
            **{field: [] for field in self.ontology.attributes},
            **{field: [each] for field, each in self.properties.items()},
        }
        for shortcut in self.shortcuts:
            for clause in walk(self.query(shortcut.path).clauses):
                if clause.step:
                    listed[Field(clause.step.relation, "", True)].append(shortcut)

        def texts(part: BaseModel) -> list[str]:
            return [
                text
                for name, value in part
                if isinstance(value, tuple) and name != "values"
                for text in value
            ]

        return {
            field: set(
                map(
                    lemma,
                    name_words(
                        " ".join(
                            [field.key or field.owner, *(text for part in parts for text in texts(part))]
                        )
                    ).split(),
                )
            )
            for field, parts in listed.items()
        }

    @cached_property
    def polarities(self) -> dict[tuple[str, str, bool], int]:
        """By a relationship and a `voiced` word: 1 if it is said only of sources, -1 if only of targets."""
        found = defaultdict(set)
        for name, each in self.relationships.items():
            for sign, phrases in (
                (1, each.forward + each.source_roles),
                (-1, each.backward + each.target_roles),
            ):
                # "Has {} as a follower" is said of the other end than "follower" is.
                for words in (lower_words(phrase) for phrase in phrases if not phrase.startswith("has ")):
                    for place, word in enumerate(words):
                        if not each.is_symmetric and (word not in STOP_WORDS or word in _DIRECTED):
                            found[name, *voiced(words[place:])].add(sign)
        return {key: signs.pop() for key, signs in found.items() if len(signs) == 1}

    @cached_property
    def all_words(self) -> set[str]:
        """The lemmas of the vocabulary and of the questions."""
        asked = " ".join(each.question for each in self.written)
        return set(map(lemma, lower_words(asked))).union(*self.vocabulary.values())

    def query(self, text: str) -> Query:
        symmetric = {name for name, each in self.relationships.items() if each.is_symmetric}
        return read_query(text, self.ontology, symmetric)

    def read_line(self, line: str) -> Written:
        question, text = map(str.strip, line.split("=>"))
        if text == "none":
            if not re.search(r"\*.+\*", question):
                raise ValueError("no words stand between asterisks")
            return Written(question, None)
        query = self.query(text)
        for clause in walk(query.clauses):
            if clause.value is not None and str(clause.value) not in question:
                raise ValueError(f"the question does not have the words {clause.value!r}")
        return Written(question, query)

    @cached_property
    def written(self) -> list[Written]:
        return [self.read_line(line) for line in self.questions.splitlines() if line.strip()]
