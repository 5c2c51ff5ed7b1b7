"""Named Arrow tables, which stages produce piece by piece and read memory-mapped."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

Tables = dict[str, pa.Table]
# A table's name, and some more of its rows.
Pieces = Iterable[tuple[str, pa.Table]]


def write_tables(folder: Path, pieces: Pieces) -> None:
    with ExitStack() as stack:
        writers: dict[str, pa.RecordBatchFileWriter] = {}
        for name, rows in pieces:
            if name not in writers:
                writers[name] = stack.enter_context(
                    pa.ipc.new_file(str(folder / f"{name}.arrow"), rows.schema)
                )
            writers[name].write_table(rows)


def read_tables(folder: Path) -> Tables:
    return {
        path.stem: pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in folder.glob("*.arrow")
    }


def collect_tables(pieces: Pieces) -> Tables:
    """What `write_tables` and `read_tables` give, without the disk."""
    parts: dict[str, list[pa.Table]] = {}
    for name, rows in pieces:
        parts.setdefault(name, []).append(rows)
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}
