"""Words relationships and nodes as short sentences."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.text2cypher.reply import Fact, FactNode
from pipeline.text2cypher.view import View
from retrieval.parsing.ontology import Attribute, Field, name_words
from retrieval.parsing.reading import verb_phrase
from retrieval.properties import Properties, as_properties, as_texts

_MAX_PROPERTIES = 12
_MAX_CHARACTERS = 200


class Element(NamedTuple):
    """A relationship, or else a node that stands for its properties."""

    id: str
    is_edge: bool


class _Node(NamedTuple):
    shown: FactNode
    noun: str
    # Such as "the ship Argo".
    phrase: str
    values: str


def read_facts(
    view: View, elements: Sequence[Element], weight: Callable[[Field], float]
) -> dict[Element, Fact]:
    """A node that has only a name gives none. Of many properties, those with the most `weight` are told."""
    ontology = view.ontology
    ((edges, rows),) = view.read(
        "fact_elements",
        edges=[each.id for each in elements if each.is_edge],
        nodes=[each.id for each in elements if not each.is_edge],
    )

    def values(attributes: list[Attribute], properties: Properties) -> str:
        own = [each for each in attributes if each.field.key in properties and not each.is_name]
        own = sorted(own, key=lambda each: -weight(each.field))[:_MAX_PROPERTIES]
        return "; ".join(f"{each.words}: {_short(properties[each.field.key])}" for each in own)

    def node(id: str, labels: list[str], properties: Properties) -> _Node:
        types = [each for each in ontology.types.values() if each.label in labels or not each.label]
        kind = min(types or ontology.types.values(), key=lambda each: (not each.label, each.count))
        key = _short(properties.get(kind.id_key or "", id))
        name = " ".join(str(properties[each]) for each in kind.name_keys if each in properties) or key
        noun = f"the {kind.words} " * bool(kind.words and not name.lower().startswith(kind.words))
        shown = FactNode(name, key, sorted(set(labels) - ({"Entity"} if ontology.has_entities else set())))
        return _Node(
            shown, kind.words, noun + _short(name), values(ontology.attributes_of(kind.name), properties)
        )

    nodes = {
        id: node(id, labels, as_properties(pairs)) for id, labels, pairs in {r[0]: r for r in rows}.values()
    }
    facts = {
        Element(id, False): Fact(_sentence(f"{each.phrase} has {each.values}"), None, [each.shown])
        for id, each in nodes.items()
        if each.values
    }
    for id, source, relation, target, pairs in edges:
        own = values(ontology.attributes_of(relation, True), as_properties(pairs))
        verb = verb_phrase(name_words(relation), nodes[source].noun, nodes[target].noun)
        text = f"{nodes[source].phrase} {verb} {nodes[target].phrase}"
        facts[Element(id, True)] = Fact(
            _sentence(f"{text} ({own})" if own else text),
            relation,
            [nodes[source].shown, nodes[target].shown],
        )
    return facts


def _sentence(text: str) -> str:
    """Only our own article gets a capital: a name keeps its spelling."""
    return f"The {text[4:]}." if text.startswith("the ") else f"{text}."


def _short(value: object) -> str:
    text = " ".join(", ".join(as_texts(value)).split())
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"
