import datetime
import zipfile

import openpyxl
import pytest

from ingest import xlsx
from ingest.errors import InputError
from ingest.xlsx import read_sheet

TABLE = [["Question", "Answer"], ["Why?", "NA"]]


def save(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def edit_sheets(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_a_cell_is_what_the_sheet_shows(tmp_path):
    cells = [
        ("007", "General", "007"),
        ("a_x000D_\nb", "General", "a\r\nb"),
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-12, "General", "1e-12"),
        (123456789012345, "General", "123456789012345"),
        (6.02e23, "0.00E+00", "6.02e+23"),
        (7, "000", "007"),
        (0.07, "0%", "7%"),
        (0.125, "0.0#%", "12.5%"),
        (2.675, "0.00", "2.68"),
        (-1234.5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "-$1,234.50"),
        (5, "#,##0\\ [$€-407]", "5 €"),
        (5, '0" m2 %"', "5 m2 %"),
        (1.5, "# ?/?", "1 1/2"),
        (True, "General", "TRUE"),
        (datetime.date(1961, 8, 4), "m/d/yy", "1961-08-04"),
        (datetime.date(1961, 8, 1), "mmm-yy", "1961-08"),
        (datetime.datetime(1961, 8, 4, 7, 24), "m/d/yy h:mm", "1961-08-04 07:24"),
        (datetime.time(7, 24, 5), "h:mm:ss", "07:24:05"),
    ]
    book = openpyxl.Workbook()
    book.active.append(["value"])
    for row, (value, number_format, _) in enumerate(cells, 2):
        book.active.cell(row, 1, value).number_format = number_format
    book.save(tmp_path / "a.xlsx")
    assert read_sheet(tmp_path / "a.xlsx", ["value"])["value"].to_list() == [text for *_, text in cells]


def test_the_table_is_found_below_titles_and_among_other_sheets(tmp_path):
    rows = [["Quiz"], [], [None, *TABLE[0]], [None, *TABLE[1]], [" "], [None, *TABLE[0]], [None, "How?"]]
    path = save(tmp_path / "a.xlsx", ["old"], notes=[["Read me"]], old=TABLE, quiz=rows)
    assert read_sheet(path, ["question"]).rows() == [(4, "Why?", "NA"), (7, "How?", "")]


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    path = save(tmp_path / "a.xlsx", quiz=TABLE)
    edit_sheets(path, b'ref="A1:B2"', b'ref="A1:A1"')
    assert read_sheet(path, ["question"]).rows() == [(2, "Why?", "NA")]


def test_a_formula_gives_its_saved_value_or_is_refused(tmp_path):
    path = save(tmp_path / "a.xlsx", quiz=[TABLE[0], ["Sum?", "=1+1"]])
    with pytest.raises(InputError, match="2: the formula in B2 has no saved value"):
        read_sheet(path, ["question"])
    edit_sheets(path, b"</f>", b"</f><v>2</v>")
    assert read_sheet(path, ["question"])["answer"].to_list() == ["2"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({}, "is empty"),
        ({"one": TABLE, "two": TABLE}, "the sheets 'one' and 'two' both"),
        ({"one": [["qestion", "answer"]]}, "Is 'qestion' meant to be 'question'"),
        ({"one": [*TABLE, ["a", "b", "c"]]}, "3: a cell to the right"),
    ],
)
def test_an_unclear_workbook_is_refused(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_sheet(save(tmp_path / "a.xlsx", **sheets), ["question"])


def test_what_is_no_workbook_or_too_large_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.xlsx").write_text("question,answer\n")
    with pytest.raises(InputError, match="not an Excel workbook"):
        read_sheet(tmp_path / "a.xlsx", ["question"])
    monkeypatch.setattr(xlsx, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        read_sheet(save(tmp_path / "a.xlsx", quiz=TABLE), ["question"])
