"""Whatever a graph or a file holds, it reaches the terminal, JSON and CSV as text."""

import contextlib
import csv
import io
import json
import re
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.cli.output import print_csv, print_json, print_table

CELLS = st.text(st.sampled_from('a1=+-@,;"\t\r\n\x1b\x07\x9b\u202eé'), min_size=1, max_size=5)
ROWS = st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=3)


def printed(printer, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        printer(*arguments)
    return text.getvalue()


def is_inert(text):
    return "\u202e" not in text and all(unicodedata.category(c) != "Cc" for c in text.replace("\n", ""))


@given(ROWS)
def test_tables_and_json_cannot_steer_a_terminal(rows):
    table, as_json = printed(print_table, rows[0], rows), printed(print_json, rows)
    assert is_inert(table + as_json)
    assert table.count("\n") == len(rows) + 2
    assert json.loads(as_json) == rows


@given(ROWS)
@example([["a\r=1+1", "-1"], ["=1", "@1"], ["-1+1", "+a"]])
def test_csv_keeps_its_cells_and_none_is_a_formula(rows):
    found = list(csv.reader(io.StringIO(printed(print_csv, rows[0], rows[1:]), newline="")))
    assert [[cell.removeprefix("'") for cell in row] for row in found] == rows
    for cell in (cell for row in found for cell in row):
        assert re.fullmatch(r"[+-]1*\n?|[^=+@\t\r-].*", cell, re.DOTALL), "a number, or no formula"


def test_warnings_and_errors_cannot_steer_a_terminal(tmp_path):
    (path := tmp_path / "\x1b[2J.csv").write_text("a,b,c\nd,e\n")
    command = [sys.executable, "-m", "pipeline", "ingest", "triples", path, "--name", "never"]
    message = subprocess.run(command, capture_output=True, text=True).stderr
    assert message.count(r"\x1b[2J.csv") == 2
    assert is_inert(message)


@pytest.mark.parametrize(
    ("command", "nearest"),
    [
        ("cyper", "cypher"),
        ("db statsu", "status"),
        ("cypher Q --max-row 1", "--max-rows"),
        ("ingest concepnet", "conceptnet"),
        ("db list --format jsno", "json"),
        ("ingest UMLS", "umls"),
    ],
)
def test_a_misspelling_names_the_nearest(cli, command, nearest):
    assert nearest in cli(*command.split(), fails=True).partition("Did you mean")[2]


def test_hops_and_questions_have_limits(cli, sample_graph):
    assert "1<=x<=3" in cli("subgraph", "--graph", "sample", "--topic", "cave", "--hops", 4, fails=True)
    assert "20,000 characters" in cli(
        "subgraph", "--graph", "sample", "--question", "a " * 10_001, fails=True
    )
