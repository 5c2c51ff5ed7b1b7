"""A user's own graph: triples as CSV, TSV, Parquet or N-Triples, and an optional file of nodes."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ingest.delimited import find_header, read_table, row_batches
from ingest.files import expand_folders, require_filled
from ingest.tables import TRIPLE, GraphBuilder, GraphTables


def read(inputs: Sequence[str | Path], *, nodes: str | Path | None = None) -> GraphTables:
    files = expand_folders(inputs, (".csv", ".tsv"))
    builder = GraphBuilder()
    for path in files:
        for rows in row_batches(path, find_header(path, TRIPLE)):
            require_filled(path, rows, *TRIPLE)
            builder.add_edges(rows)
    keys = builder.ends()
    if nodes:
        files.append(Path(nodes))
        keys = pl.concat([keys, read_table(Path(nodes), ["name"]).select(key="name")]).unique()
    return builder.build(keys.with_columns(name="key"), files)
