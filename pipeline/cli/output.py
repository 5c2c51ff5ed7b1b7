"""Prints results. Text from a graph or a file stays text: it cannot steer a terminal or a spreadsheet."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")
_MAX_COLUMN_WIDTH = 60


def printable(text: str, keep: str = "") -> str:
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def print_json(value: Any, indent: int | None = 2) -> None:
    text = json.dumps(_finite(value), indent=indent, ensure_ascii=False)
    click.echo(_CONTROL.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [[printable(_cell(value)) for value in row] for row in (columns, *rows)]
    widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # Python before 3.13 quotes a line break only if it is part of the row's ending.
    writer = csv.writer(SimpleNamespace(write=lambda row: sys.stdout.write(f"{row[:-2]}\n")))
    for row in (columns, *rows):
        cells = [
            f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else _cell(value) for value in row
        ]
        writer.writerow([printable(cell, keep="\n\t") for cell in cells] if sys.stdout.isatty() else cells)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
