"""A user's N-Triples. Labels become names and aliases, and other literals become nodes."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ingest.files import detached
from ingest.ntriples import IS_LITERAL, LANGUAGE, literal_text, statements, unescape
from ingest.tables import GraphBuilder, require_triples

# In order of preference as the name.
_LABELS = [
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://www.w3.org/2004/02/skos/core#altLabel",
]


def add_rdf(files: Sequence[Path], builder: GraphBuilder) -> pl.DataFrame:
    """Add the edges to an empty `builder`, and return the nodes."""
    is_label = IS_LITERAL & pl.col("relation").is_in(_LABELS)
    labels = [pl.DataFrame(schema=dict.fromkeys(("source", "relation", "target"), pl.String))]
    for number, path in enumerate(files, 1):
        # A blank node's name holds within its file.
        own_blanks = pl.col("source", "target").str.replace("^_:", "_:" if number == 1 else f"_:{number}:")
        for rows in statements(path):
            require_triples(path, rows)
            rows = rows.select(own_blanks, "relation").select(labels[0].columns)
            rows = builder.keep(rows, ~pl.col("target").str.starts_with('""'), otherwise="empty literals")
            labels.append(detached(rows.filter(is_label)))
            builder.add_edges(rows.filter(~is_label))
    _shorten_relations(builder)
    key = pl.col("key")
    nodes = builder.ends().join(_names(pl.concat(labels)), on="key", how="full", coalesce=True)
    literals = nodes.filter(key.str.starts_with('"')).with_columns(name=literal_text(key))
    resources = nodes.filter(~key.str.starts_with('"'))
    return pl.concat([literals, resources.with_columns(pl.col("name").fill_null(_last_segment(key)))])


def _names(labels: pl.DataFrame) -> pl.DataFrame:
    rank = pl.col("relation").replace_strict(_LABELS, range(len(_LABELS)), return_dtype=pl.UInt8)
    labels = labels.sort(rank == len(_LABELS) - 1, LANGUAGE.fill_null("en") != "en", rank, "target")
    texts = labels.select(key="source", text=literal_text(pl.col("target"))).unique(maintain_order=True)
    return texts.group_by("key").agg(name=pl.col("text").first(), aliases=pl.col("text").slice(1))


def _shorten_relations(builder: GraphBuilder) -> None:
    """Predicates that share their last segment keep their whole IRIs."""
    iris = builder.edges.select(pl.col("relation").unique().cast(pl.String))
    names = iris.with_columns(short=_last_segment(pl.col("relation")))
    names = names.filter(pl.col("short").is_unique(), ~pl.col("short").str.contains("\0", literal=True))
    short = dict(names.iter_rows())
    builder.rewrite_edges(list(short), relation=pl.col("relation").replace(short))


def _last_segment(iri: pl.Expr) -> pl.Expr:
    segment = unescape(iri.str.extract(r"([^/#]+)[/#]*$").fill_null(iri))
    return segment.map_elements(unquote, return_dtype=pl.String)
