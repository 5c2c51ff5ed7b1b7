"""A glossary: a few words for each label, relationship and property, where its name does not say enough."""

import json
import logging
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from cypher.schema import Schema
from ingest.errors import InputError
from pipeline.errors import suggest
from retrieval.parsing.ontology import Ontology, name_words

SECTIONS = ("labels", "relationships", "properties")
MAX_CHARACTERS = 300
# By section, then by name. A property's name may be `Owner.key`.
Glossary = dict[str, dict[str, str]]
_OTHER_NAMES = {"classes": "labels", "relations": "relationships"}
log = logging.getLogger(__name__)


def read_glossary(path: Path) -> Glossary:
    """From TOML, or from JSON. An entry is a text, a list of texts, or a table with a `description`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        sections = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f"{path}: {error}. `pipeline schema --format glossary` drafts a glossary."
        ) from error
    glossary: Glossary = {section: {} for section in SECTIONS}
    for name, entries in sections.items() if isinstance(sections, dict) else [("", None)]:
        section = _OTHER_NAMES.get(name.lower(), name.lower())
        if section not in SECTIONS or not isinstance(entries, dict):
            raise InputError(f"{path}: {name!r} is not a section of a glossary. {suggest(name, SECTIONS)}")
        glossary[section] |= _entries(path, entries)
    return glossary


def _entries(path: Path, entries: dict[str, Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for name, entry in entries.items():
        if isinstance(entry, dict):
            # TOML reads `Person.name = "..."` as a table, which has no description.
            if "description" not in entry and not prefix:
                found |= _entries(path, entry, f"{name}.")
                continue
            entry = [text for key, text in entry.items() if key.endswith("description")]
        texts = entry if isinstance(entry, list) else [entry]
        if not all(isinstance(text, str) for text in texts) or len(", ".join(texts)) > MAX_CHARACTERS:
            raise InputError(
                f"{path}: the entry for {prefix}{name} must be text of up to {MAX_CHARACTERS} characters."
            )
        found[prefix + name] = ", ".join(texts)
    return found


def with_glossary(ontology: Ontology, glossary: Glossary) -> Ontology:
    unused = {(section, name) for section, entries in glossary.items() for name in entries}

    def glossed(element: Any, *entries: tuple[str, str]) -> Any:
        unused.difference_update(entries)
        gloss = next(
            (glossary[section][name] for section, name in entries if glossary.get(section, {}).get(name)), ""
        )
        return replace(element, gloss=gloss.lower()) if gloss and gloss.lower() != element.words else element

    attributes = {}
    for field, attribute in ontology.attributes.items():
        own = field.key.removeprefix("source_")
        names = [("properties", name) for key in (field.key, own) for name in (f"{field.owner}.{key}", key)]
        names += [("relationships", field.key)] * attribute.is_relation
        found = glossed(attribute, *names)
        # A name that the pipeline made is not the property that the glossary describes.
        attributes[field] = attribute if field.key == "name" and attribute.words != "name" else found
    found = replace(
        ontology,
        types={name: glossed(each, ("labels", each.label)) for name, each in ontology.types.items()},
        relations={name: glossed(each, ("relationships", name)) for name, each in ontology.relations.items()},
        attributes=attributes,
    )
    if unused := {(section, name) for section, name in unused if name not in ("name", "types")}:
        log.warning(
            "The glossary names what the graph lacks: %s.", ", ".join(sorted(name for _, name in unused)[:20])
        )
    return found


def draft_glossary(schema: Schema) -> str:
    """TOML, with each name's own words to start from."""
    owners: list[Any] = [*schema.labels, *schema.relationships]
    names = (
        [label.name for label in schema.labels if label.name not in ("", "Entity")],
        [each.type for each in schema.relationships],
        sorted({each.name for owner in owners for each in owner.properties}),
    )
    lines = ['# Say what each means, in your colleagues\' words: "lives with, shares a home with".']
    for section, own in zip(SECTIONS, names, strict=True):
        pairs = ([json.dumps(text, ensure_ascii=False) for text in (name, name_words(name))] for name in own)
        lines += ["", f"[{section}]", *(f"{name} = {words}" for name, words in pairs)]
    return "\n".join(lines)
