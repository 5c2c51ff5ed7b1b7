"""ConceptNet's assertion file, cut to English and merged to QA-GNN's 17 relations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ingest.files import expand_folders, line_batches, require, split_fields
from ingest.tables import ENDS, GraphBuilder, GraphTables

_GROUPS = (
    "AtLocation LocatedNear",
    "CapableOf",
    "Causes CausesDesire MotivatedByGoal",
    "CreatedBy",
    "Desires",
    "Antonym DistinctFrom",
    "HasContext",
    "HasProperty",
    "HasSubevent HasFirstSubevent HasLastSubevent HasPrerequisite Entails MannerOf",
    "IsA InstanceOf DefinedAs",
    "MadeOf",
    "NotCapableOf",
    "NotDesires",
    "PartOf HasA",
    "RelatedTo SimilarTo Synonym",
    "UsedFor",
    "ReceivesAction",
)
_MERGED = {f"/r/{name}": group.split()[0] for group in _GROUPS for name in group.split()}
_REVERSED = ["/r/MotivatedByGoal", "/r/HasA"]
_HUBS = ["uk", "us", "take", "make", "object", "person", "people"]
_FIELDS = ("assertion", "relation", "source", "target", "details")
_ALPHABETIC = r"^[_-]*\p{L}[\p{L}_-]*$"


def read(inputs: Sequence[str | Path]) -> GraphTables:
    files = expand_folders(inputs, (".csv", ".tsv"))
    builder = GraphBuilder()
    for path in files:
        for lines in line_batches(path):
            rows = split_fields(path, lines, "\t", _FIELDS)
            is_assertion = pl.col("relation").str.starts_with("/r/")
            require(path, rows, is_assertion, "the second field is not a relation such as /r/IsA.")
            builder.add_edges(_english_edges(rows.drop("assertion", "details"), builder))
    tables = builder.build(builder.ends().with_columns(name="key"), files)
    return replace(tables, ignored_relations=["HasContext"], ignored_names=_HUBS)


def _english_edges(rows: pl.DataFrame, builder: GraphBuilder) -> pl.DataFrame:
    ends, relation = pl.col(ENDS), pl.col("relation")
    rows = builder.keep(
        rows, pl.all_horizontal(ends.str.starts_with("/c/en/")), otherwise="rows that are not English"
    )
    rows = builder.keep(rows, relation.is_in(list(_MERGED)), otherwise="rows of other relations")
    # In /c/en/test/n/wn/act, what follows the term names its sense.
    rows = rows.with_columns(ends.str.split("/").list.get(3).str.to_lowercase())
    rows = builder.keep(
        rows, pl.all_horizontal(ends.str.contains(_ALPHABETIC)), otherwise="rows whose term is not alphabetic"
    )
    rows = rows.with_columns(ends.str.replace_all("_", " ", literal=True))
    rows = builder.keep(rows, pl.col("source") != pl.col("target"), otherwise="self-loops")
    is_reversed = pl.when(relation.is_in(_REVERSED))
    return rows.select(
        source=is_reversed.then("target").otherwise("source"),
        relation=relation.replace_strict(_MERGED, return_dtype=pl.String),
        target=is_reversed.then("source").otherwise("target"),
    )
