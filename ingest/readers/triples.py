"""A user's own graph: triples as CSV, TSV, Parquet or N-Triples, and an optional file of nodes."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ingest.delimited import (
    Column,
    Layout,
    NoHeaderError,
    column_name,
    find_header,
    first_row,
    given_header,
    name_columns,
    row_batches,
)
from ingest.errors import InputError
from ingest.files import LINE, expand_folders, plain_name
from ingest.parquet import is_parquet, parquet_batches, parquet_columns
from ingest.readers.node_file import read_nodes
from ingest.readers.rdf import add_rdf
from ingest.tables import TRIPLE, GraphBuilder, GraphTables, require_triples

_COLUMNS: list[Column] = [
    ("source", "subject", "head", "src", "from", "start"),
    ("relation", "predicate", "relationship", "rel", "relation_type", "type", "label"),
    ("target", "object", "tail", "dst", "to", "end"),
]
# `source` is also a usual name for a column that says where a fact came from.
_USUAL_COLUMNS = [("subject", "object"), ("head", "tail")]
_HEADER_WORD = re.compile(
    rf"({'|'.join(name for names in _COLUMNS for name in names)}|node|entity|edge|[hrtspo])"
    r"_?(id|name|type|label|node|entity|[12ab])?"
)
_log = logging.getLogger(__name__)


def read(
    inputs: Sequence[str | Path],
    *,
    nodes: str | Path | None = None,
    columns: Sequence[str] | None = None,
    header: Sequence[str] | None = None,
    node_header: Sequence[str] | None = None,
    quoting: bool | None = None,
) -> GraphTables:
    """`columns` names the source, relation and target columns. `header` is one for files that have none."""
    if columns and len(set(map(column_name, columns))) != len(TRIPLE):
        raise InputError("--columns takes three different names: the source, relation and target columns.")
    node_files = [Path(nodes)] if nodes else []
    files = expand_folders(inputs, (".csv", ".tsv", ".txt", ".parquet", ".nt"))
    files = [path for path in files if path.resolve() not in map(Path.resolve, node_files)]
    builder = GraphBuilder()
    rdf_files = [path for path in files if plain_name(path).endswith(".nt")]
    known = [add_rdf(rdf_files, builder)] if rdf_files else []
    for path in files:
        if path not in rdf_files:
            for rows in _rows(path, columns, header, quoting):
                require_triples(path, rows)
                builder.add_edges(rows)
    ends = builder.ends()
    if nodes:
        listed = read_nodes(Path(nodes), node_header, ends["key"])
        unlisted = ends.join(listed, on="key", how="anti")["key"]
        if len(unlisted) and not known and not listed["key"].equals(listed["name"]):
            _log.warning(
                "%s lacks %d ids, such as %r. They serve as names.", nodes, len(unlisted), unlisted.min()
            )
        known.insert(0, listed)
    table = pl.concat([*known, ends.with_columns(name="key")], how="diagonal")
    table = table.unique("key", keep="first")
    _warn_of_lookalikes(table["name"], "names")
    _warn_of_lookalikes(builder.edges["relation"].unique().cast(pl.String), "relations")
    return builder.build(table, files + node_files)


def _warn_of_lookalikes(names: pl.Series, what: str) -> None:
    plain = names.str.normalize("NFKC").str.strip_chars()
    lookalikes = names.filter((plain != names) & plain.is_in(names.implode()))
    if len(lookalikes):
        message = "%d %s, such as %a, differ from another only in spacing or Unicode form, and stay apart."
        _log.warning(message, len(lookalikes), what, lookalikes.sort()[0][:80])


def _rows(
    path: Path, columns: Sequence[str] | None, header: Sequence[str] | None, quoting: bool | None
) -> Iterator[pl.DataFrame]:
    if is_parquet(path):
        yield from _parquet_rows(path, columns)
        return
    wanted: Sequence[Column] = [column_name(name) for name in columns] if columns else _COLUMNS
    if header:
        layout = given_header(path, header, wanted)
    else:
        layout = find_header(path, wanted) if columns else _find_layout(path)
    for rows in row_batches(path, layout, quoting):
        yield rows.select(LINE, **dict(zip(TRIPLE, layout.required, strict=True)))


def _column_choices() -> list[list[Column]]:
    return [*([source, _COLUMNS[1], target] for source, target in _USUAL_COLUMNS), _COLUMNS]


def _find_layout(path: Path) -> Layout:
    for wanted in _column_choices():
        try:
            return find_header(path, wanted)
        except NoHeaderError:
            continue
    line, _, cells = first_row(path, len(TRIPLE))
    shown = ", ".join(repr(cell[:40]) for cell in cells[:8])
    header_words = sum(bool(_HEADER_WORD.fullmatch(column_name(cell))) for cell in cells[:8])
    if header_words > 1 or column_name(cells[1]) in ("relation", "predicate") or any(cells[len(TRIPLE) :]):
        raise InputError.at(
            path,
            line,
            f"it is unclear what the columns {shown} are. If this is a header, name three of them with "
            "--columns SOURCE,RELATION,TARGET. If not, give one, such as --header source,relation,target.",
        )
    _log.warning("%s has no known header, so its first row (%s) is read as a triple.", path, shown)
    return given_header(path, TRIPLE, TRIPLE)


def _parquet_rows(path: Path, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    found = parquet_columns(path)
    for wanted in [list(columns)] if columns else _column_choices():
        names = name_columns(found, wanted)
        firsts = [column if isinstance(column, str) else column[0] for column in wanted]
        if set(firsts) <= set(names):
            chosen = [found[names.index(name)] for name in firsts]
            break
    else:
        raise InputError(f"{path}: its columns are {', '.join(found)}. Name three of them with --columns.")
    for rows in parquet_batches(path, chosen):
        if wrong := [name for name, dtype in rows.schema.items() if dtype.is_nested() or dtype == pl.Binary]:
            raise InputError(f"{path}: the column {wrong[0]!r} holds {rows.schema[wrong[0]]}, not text.")
        yield rows.select(
            LINE, *(pl.col(old).cast(pl.String).alias(new) for old, new in zip(chosen, TRIPLE, strict=True))
        )
