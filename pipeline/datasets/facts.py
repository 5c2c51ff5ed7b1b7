"""A text file of facts, one a line."""

import re
from collections.abc import Iterable
from pathlib import Path

from ingest.errors import InputError

MOST_FACTS = 1_000_000
LONGEST_FACT = 5000
# A spreadsheet quotes a cell, and may save empty cells after it.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_AROUND = " \t\r\n,;"
_HEADERS = {"fact", "facts", "sentence", "sentences", "text"}


def read_facts(path: Path) -> tuple[str, ...]:
    from ingest.files import line_batches

    return parse_facts(path, (row for lines in line_batches(path) for row in lines.iter_rows()))


def parse_facts(path: Path, numbered_lines: Iterable[tuple[int, str]]) -> tuple[str, ...]:
    """Each distinct fact once, in the file's order."""
    facts: dict[str, None] = {}
    for number, line in numbered_lines:
        if len(line) > LONGEST_FACT:
            raise InputError.at(path, number, f"a fact may have up to {LONGEST_FACT:,} characters.")
        if "\0" in line or "\r" in line.strip():
            raise InputError.at(
                path, number, "this is not a line of text. Save it as UTF-8, one fact a line."
            )
        fact = line.replace("\u00a0", " ").strip(_AROUND)
        if quoted := _QUOTED.fullmatch(fact):
            fact = quoted[1].replace('""', '"').strip(_AROUND)
        if fact and (facts or fact.casefold() not in _HEADERS):
            facts[fact] = None
        if len(facts) > MOST_FACTS:
            raise InputError.at(path, number, f"a file may have up to {MOST_FACTS:,} facts.")
    if not facts:
        raise InputError(f"{path}: there are no facts in this file.")
    return tuple(facts)
