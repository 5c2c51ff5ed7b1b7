"""A graph's schema in brief, for a person or a language model who is about to ask it something."""

from dataclasses import dataclass

from cypher.expressions import identifier
from retrieval.parsing.ontology import Ontology


@dataclass(frozen=True)
class Part:
    # As in Cypher, such as `(:Shop)`.
    pattern: str
    # Each one's kind, by its key.
    properties: dict[str, str]
    # How many nodes there are, the glossary's words, or examples.
    note: str


def outline(ontology: Ontology) -> list[Part]:
    def node(name: str) -> str:
        label = ontology.types[name].label
        return f"(:{identifier(label)})" if label else "()"

    def properties(owner: str, on_relation: bool = False) -> dict[str, str]:
        own = ontology.attributes_of(owner, on_relation)
        return {
            each.field.key: "list of " * each.is_list + each.kind
            for each in own
            if not (each.bounds or each.is_relation or "+" in each.field.key)
        }

    parts = [
        Part(node(name), properties(name), "; ".join(filter(None, [f"{each.count:,} nodes", each.gloss])))
        for name, each in ontology.types.items()
        if each.words
    ]
    induced = [name for name, each in ontology.types.items() if not each.words]
    parts += [Part(node(name), properties(name), "all nodes") for name in induced[:1]]
    for name, each in ontology.relations.items():
        for ends in each.joins:
            examples = "from {}; to {}".format(*(ontology.types[end].gloss for end in ends)) * bool(induced)
            pattern = f"{node(ends[0])}-[:{identifier(name)}]->{node(ends[1])}"
            parts.append(Part(pattern, properties(name, True), each.gloss or examples))
    for field, attribute in ontology.attributes.items():
        if attribute.is_relation:
            pattern = f"{node(field.owner)}-[:{identifier(field.key)}]->{node(field.owner)}"
            parts.append(Part(pattern, {}, f"to a node whose name is a {attribute.kind}"))
    return parts
