import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.delimited import read_table
from ingest.errors import InputError
from ingest.files import LINE

REQUIRED = ["question", ("answer", "answer key")]


@pytest.mark.parametrize(
    "text",
    [
        "question,answer\nWhy?,007\nHow,NA\n",
        "\ufeffquestion,answer\r\nWhy?,007\r\nHow,NA",
        "question,answer\rWhy?,007\rHow,NA\r",
        "sep=;\nQuestion;Answer Key\nWhy?;007\nHow;NA\n",
        "My questions,\n,\n\n QUESTION ,Answer\nWhy?,007\n,\n\nHow,NA\n",
        "answer\tquestion\n007\tWhy?\nNA\tHow\n",
        '"question"\t"answer"\n"Why?"\t"007"\n"How"\t"NA"\n',
        "question|answer||\nWhy?|007||\nHow|NA||\n",
        ",question,answer\n0,Why?,007\n1,How,NA\n",
        'question, answer\nWhy?, "007"\nHow, NA\n',
        "question,answer\nWhy?,007\nquestion,answer\nHow,NA\n",
    ],
)
def test_a_table_as_people_save_it(write, text):
    table = read_table(write("q.csv", text), REQUIRED)
    assert table.drop(LINE).to_dict(as_series=False) == {"question": ["Why?", "How"], "answer": ["007", "NA"]}


def test_rows_know_the_line_they_start_on(write):
    table = read_table(write("q.csv", 'Title\nquestion,answer,note\n"a\nb",c\n\nd,e,f\n'), REQUIRED)
    assert table.rows() == [(3, "a\nb", "c", ""), (6, "d", "e", "f")]


@pytest.mark.parametrize("cell", ['"Weird Al" Yankovic', '"Heroes"', '12" single', '"open'])
def test_quotes_in_an_unquoted_tsv_are_text(write, cell):
    table = read_table(write("q.tsv", f"question\tanswer\n{cell}\tx\ny\tz\n"), REQUIRED)
    assert table["question"].to_list() == [cell, "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("query,answer\na,b\n", "no header names question, answer"),
        ("question,answer\na,b\nc,d,e\n", "line 3: expected 2 cells .* found 3"),
        ("question,answer\na\n", "line 2: expected 2 cells .* found 1"),
        ('question,answer\na,b\n"c,d\ne,f\n', "line 3: a quoted cell does not end"),
        ("question,answer,Answer\na,b,c\n", "line 1: two columns are named 'answer'"),
        ("a,b,c\nquestion,answer,note\n", "line 2: the rows above this header look like data"),
    ],
)
def test_faults(write, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write("q.csv", text), REQUIRED)


CELLS = st.text(st.sampled_from('ab ,;|\t"\r\n\\é0\x00\u2028'), max_size=6)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    rows=st.lists(st.tuples(CELLS.filter(str.strip), CELLS), max_size=5),
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("question", "answer"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path, REQUIRED).drop(LINE).rows() == rows
