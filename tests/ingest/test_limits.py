"""Small files that unpack to far more than any limit."""

import gzip

import pytest

MEGABYTE = 2**20


def bomb(path, start, filler):
    """4 GB, as gzip members one after another."""
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * (MEGABYTE // len(filler))) * 4096)
    return path


@pytest.mark.parametrize("source", ["triples", "conceptnet", "freebase"])
def test_an_endless_line(capped, tmp_path, source):
    path = bomb(tmp_path / "graph.tsv.gz", b"", b"x")
    assert "line 1: the line is longer than 16 MB" in capped("ingest", source, path, "--name", "never")


def test_an_endless_question_or_quoted_cell(capped, tmp_path):
    bomb(tmp_path / "train.jsonl.gz", b'{"question": "', b"x")
    assert "longer than 16 MB" in capped("run", "--dataset", tmp_path, "--graph", "never")
    path = bomb(tmp_path / "graph.csv.gz", b'source,relation,target\na,b,"', b"x" * 1023 + b"\n")
    assert "line 2: a quoted cell does not end" in capped("ingest", "triples", path, "--name", "never")


def test_a_row_of_half_a_million_cells(capped, write):
    path = write("graph.csv", "a," * 500_000)
    assert "it is unclear what the columns" in capped("ingest", "triples", path, "--name", "never")


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"<a>", "nested more than 64 deep"),
        (b"<drugbank><drug>", b"x", "one drug has over 256 MB"),
        (b"<drugbank><drug>", b"<a/>", "3,000,000 elements"),
        (b"<!DOCTYPE d [", b'<!ENTITY e "x">', "it declares the entity"),
    ],
)
def test_endless_xml(capped, write, tmp_path, start, filler, message):
    write("MRCONSO.RRF", "C1|ENG|P|L1|PF|S1|Y|A1||||MSH|MH|X|a|0|N||\n")
    write("MRREL.RRF", "C1|A1|AUI|RO|C1|A2|AUI||R1||MSH|MSH|||N||\n")
    xml = bomb(tmp_path / "drugbank.xml.gz", start, filler)
    assert message in capped("ingest", "umls", tmp_path, "--drugbank", xml, "--name", "never")
