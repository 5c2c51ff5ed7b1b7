"""Cuts a graph's tables into the transactions that load an external server."""

from collections.abc import Iterator

import polars as pl
from tqdm import tqdm

from cypher.external import EdgeBatch, NodeBatch
from ingest.tables import LABELS, TEXT_LIST, GraphTables

_ROWS = 10_000
_TEXT_BYTES = 4 * 2**20


def node_batches(tables: GraphTables) -> Iterator[NodeBatch]:
    nodes = tables.nodes
    if LABELS not in nodes.columns:
        nodes = nodes.with_columns(pl.lit(None, TEXT_LIST).alias(LABELS))
    text_bytes = pl.sum_horizontal(pl.col(pl.String).str.len_bytes()).cast(pl.UInt64)
    with tqdm(total=nodes.height, desc="nodes", unit_scale=True, delay=2, disable=None) as progress:
        for rows in nodes.iter_slices(_ROWS):
            parts = rows.group_by(
                LABELS, (text_bytes.cum_sum() // _TEXT_BYTES).alias(":part"), maintain_order=True
            )
            for (labels, _), part in parts:
                yield NodeBatch(list(labels or []), part.drop(LABELS).to_dicts())
            progress.update(rows.height)


def edge_batches(tables: GraphTables) -> Iterator[EdgeBatch]:
    with tqdm(total=tables.edges.height, desc="edges", unit_scale=True, delay=2, disable=None) as progress:
        for rows in tables.edges.iter_slices(_ROWS):
            yield EdgeBatch(rows["source"].to_list(), rows["relation"].to_list(), rows["target"].to_list())
            progress.update(rows.height)
