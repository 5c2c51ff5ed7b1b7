"""QA-GNN's biomedical graph: the Diseases Database part of UMLS, with DrugBank."""

import json
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ingest.delimited import read_table
from ingest.errors import InputError
from ingest.files import find_files, text_blocks
from ingest.tables import TRIPLE, GraphBuilder, GraphTables

_NAMES, _RELATIONS, _CUIS = "ddb_names.json", "ddb_relas.json", "ddb_to_umls_cui.txt"
_RELATION_OF_CODE = {
    "0": "belongs_to_the_category_of",
    "1": "is_a_category",
    "2": "may_cause",
    "3": "is_a_subtype_of",
    "4": "is_a_risk_factor_of",
    "6": "is_associated_with",
    "10": "may_contraindicate",
    "12": "interacts_with",
    "16": "belongs_to_the_drug_family_of",
    "17": "belongs_to_drug_super_family",
    "18": "is_a_vector_for",
    "20": "may_be_allelic_with",
    "26": "see_also",
    "30": "is_an_ingredient_of",
    "233": "may_treat",
}


def read(inputs: Sequence[str | Path]) -> GraphTables:
    files = find_files(inputs, required=(_NAMES, _RELATIONS), optional=(_CUIS,))
    builder = GraphBuilder()
    names = _records(files[_NAMES], "name", ("key", "preferred"))
    names = builder.keep(names, pl.col("name") != "", otherwise="empty names")
    names = names.sort(pl.col("preferred") != "1", "name")
    nodes = names.group_by("key").agg(pl.first("name"), aliases=pl.col("name").slice(1))
    if _CUIS in files:
        links = read_table(files[_CUIS], ["itemptr", "cui"])
        nodes = nodes.join(links.group_by(key="itemptr").agg(cuis=pl.col("cui").sort()), on="key", how="left")

    edges = _records(files[_RELATIONS], "record", ("source", "target", "code"))
    edges = builder.keep(
        edges, pl.col("code").is_in(list(_RELATION_OF_CODE)), otherwise="unknown relation codes"
    )
    builder.add_edges(edges.with_columns(relation=pl.col("code").replace(_RELATION_OF_CODE)).select(TRIPLE))
    return builder.build(nodes, list(files.values()))


def _records(path: Path, key: str, fields: tuple[str, ...]) -> pl.DataFrame:
    """A JSON object whose values are lists of `fields`."""
    try:
        records = json.loads("".join(text_blocks(path)))
    except json.JSONDecodeError as error:
        raise InputError.at(path, error.lineno, f"this is not JSON ({error.msg}).") from None
    except RecursionError:
        records = None
    if not isinstance(records, dict):
        raise InputError(f"{path}: expected a JSON object of records.")
    for name, values in records.items():
        if not isinstance(values, list) or len(values) != len(fields):
            raise InputError(f"{path}: the record {name[:80]!r} is not [{', '.join(fields)}].")
    rows = [(name, *map(str, values)) for name, values in records.items()]
    try:
        return pl.DataFrame(rows, schema=dict.fromkeys((key, *fields), pl.String), orient="row")
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: {error.object[:80]!a} is not valid Unicode.") from None
