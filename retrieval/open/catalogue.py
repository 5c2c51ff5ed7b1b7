"""What is read once of a whole graph: its relations and types, and an index of the words in its names."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl

from cypher.connection import Connection
from cypher.graph import GraphInfo
from retrieval.name_pages import name_pages
from retrieval.open.dates import DATE
from retrieval.open.name_index import write_name_index
from retrieval.open.wording import lower_words

CATALOGUE_FILE = "catalogue.json"
_NAMES = pl.Schema(
    {"entity": pl.Int64, "type": pl.String, "name": pl.String, "words": pl.String, "is_alias": pl.Boolean}
)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Candidates and models number relations and types by their place here."""

    relations: list[str]
    # The first is "", for no type.
    types: list[str]
    type_relations: list[str]
    date_relations: list[str]
    has_cvts: bool


def write_catalogue(connection: Connection, info: GraphInfo, type_relations: list[str], folder: Path) -> None:
    relations = {relation for (relation,) in connection.read("relation_names")} - set(info.ignored_relations)
    type_relations = sorted(relations.intersection(type_relations))
    types = set(connection.read("relation_targets", relations=type_relations)[0][0] if type_relations else ())
    pages = [pl.DataFrame(schema=_NAMES)]
    for entities in name_pages(connection, "topic_names_page"):
        types.update(kind for _, kinds, *_ in entities for kind in kinds)
        rows = [
            (entity, min(filter(None, kinds), default=""), name, " ".join(lower_words(name)), place > 0)
            for entity, kinds, *names in entities
            for place, name in enumerate(names)
        ]
        pages.append(pl.DataFrame(rows, schema=_NAMES, orient="row"))
    write_name_index(pl.concat(pages), folder)
    catalogue = Catalogue(
        relations=sorted(relations),
        types=["", *sorted(filter(None, types))],
        type_relations=type_relations,
        date_relations=[relation for (relation,) in connection.read("date_relations", date=DATE)],
        has_cvts=connection.read("has_cvts")[0][0],
    )
    (folder / CATALOGUE_FILE).write_text(json.dumps(asdict(catalogue)), encoding="utf-8")
