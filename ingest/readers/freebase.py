"""Freebase, from triples of names, from RoG's Parquet files or from the official RDF dump."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ingest.files import expand_folders, line_batches, require_filled, split_fields
from ingest.tables import LABELS, TRIPLE, GraphBuilder, GraphTables

_MID = r"^[mg]\.[0-9a-z_]+$"
_NOTABLE_TYPES = "common.topic.notable_types"


def read(inputs: Sequence[str | Path]) -> GraphTables:
    files = expand_folders(inputs, (".tsv",))
    builder = GraphBuilder()
    for path in files:
        for lines in line_batches(path):
            rows = split_fields(path, lines, "\t", TRIPLE)
            require_filled(path, rows, *TRIPLE)
            builder.add_edges(rows)
    types = builder.edges_of(_NOTABLE_TYPES).group_by(key="source").agg(types=pl.col("target").sort())
    nodes = builder.ends().join(types, on="key", how="left")
    nodes = nodes.with_columns(
        pl.when(pl.col("key").str.contains(_MID)).then(["CVT"]).alias(LABELS), name="key"
    )
    return builder.build(nodes, files)
