"""Streams the columns of a Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow
import pyarrow.parquet

from ingest.errors import InputError
from ingest.files import LINE


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def parquet_columns(path: Path) -> list[str]:
    with _open(path) as file:
        return file.schema_arrow.names


def parquet_batches(path: Path, columns: Sequence[str], rows: int = 200_000) -> Iterator[pl.DataFrame]:
    """At least one batch of the columns, with each row's number as `LINE`."""
    with _open(path) as file:
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise InputError(f"{path}: there is no column {missing[0]!r}.")
        yield pl.DataFrame(file.schema_arrow.empty_table().select(columns)).with_row_index(LINE)
        first = 1
        for batch in file.iter_batches(rows, columns=columns):
            yield pl.DataFrame(batch).with_row_index(LINE, first)
            first += batch.num_rows


@contextmanager
def _open(path: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: this cannot be read as Parquet ({error}).") from error
