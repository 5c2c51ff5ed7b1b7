"""Reads the rows of a question file, JSONL or CSV, as dictionaries with their line numbers."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ingest.errors import InputError

Records = Iterator[tuple[int, dict[str, Any]]]
_CHOICE_COLUMN = re.compile(r"(?:choice|option)_?(\d+|(?!s)[a-z])|([a-z])")


def read_records(path: Path) -> Records:
    from ingest.files import line_batches, plain_name

    if plain_name(path).endswith((".jsonl", ".json")):
        return json_records(path, (line for batch in line_batches(path) for line in batch.iter_rows()))
    return _table_records(path)


def json_records(path: Path, lines: Iterable[tuple[int, str]]) -> Records:
    for line, text in lines:
        if text.lstrip().startswith("["):
            raise InputError.at(path, line, "this is a JSON list. Save one object on each line, as JSONL.")
        try:
            # Numbers stay as they were written: 1.50 is not 1.5.
            record = json.loads(text, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InputError.at(path, line, f"this is not a JSON object on one line ({cause}).") from None
        if not isinstance(record, dict):
            raise InputError.at(path, line, "each line must hold one JSON object.")
        yield line, {key.strip().lower(): value for key, value in record.items()}


def _table_records(path: Path) -> Records:
    from ingest.delimited import read_table
    from ingest.files import LINE

    table = read_table(path, ["question"])
    columns = {
        name: (m[1] or m[2]).upper() for name in table.columns if (m := _CHOICE_COLUMN.fullmatch(name))
    }
    # A lone `x` is some other column: choices under bare letters start at A.
    in_order = sorted(columns.items(), key=lambda column: (len(column[1]), column[1]))
    columns = {name: label for name, label in in_order if len(name) > 1 or "a" in columns}
    for row in table.iter_rows(named=True):
        record: dict[str, Any] = {name: cell for name, cell in row.items() if name != LINE and cell.strip()}
        for name in {"choices", "answers"} & record.keys():
            record[name] = _split_list(path, row[LINE], record[name])
        if choices := {label: record[name].strip() for name, label in columns.items() if name in record}:
            record.setdefault("choices", choices)
        yield row[LINE], record


def _split_list(path: Path, line: int, cell: str) -> Any:
    """A cell holds a list as JSON, or with `|` between its items."""
    if not re.match(r"\s*[\[{]\s*[\"'\d{\]]", cell):
        return [item.strip() for item in cell.split("|")]
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        raise InputError.at(path, line, 'write a list as JSON, ["one", "two"], or as one|two.') from None
