import json

import pytest

from ingest.errors import InputError
from ingest.sources import read_tables


@pytest.fixture
def files(write):
    names = {"ASA": ["1", "0"], "Aspirin": ["1", "1"], "Pain": ["2", "1"]}
    relations = {"0": ["1", "2", "233"], "1": ["1", "9", "2"], "2": ["1", "2", "999"]}
    return [
        write("ddb_names.json", json.dumps(names)),
        write("ddb_relas.json", json.dumps(relations)),
        write("ddb_to_umls_cui.txt", "LinkID\tItemPTR\tCUI\n7\t1\tC0004057\n"),
    ]


def test_a_folder_or_its_files(files, triples_of, node_of):
    tables = read_tables("ddb", [files[0].parent])
    assert triples_of(tables) == {("Aspirin", "may_treat", "Pain")}
    assert node_of(tables, "Aspirin") == {"key": "1", "aliases": ["ASA"], "cuis": ["C0004057"]}
    assert tables.skipped == {"unknown relation codes": 1, "edges to an unknown node": 1}
    assert read_tables("ddb", files[::-1]).digest() == tables.digest()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"0": [', "line 2: this is not JSON"),
        ("[]", "expected a JSON object"),
        ('{"5": ["1"]}', "record '5'"),
    ],
)
def test_faults(files, write, text, message):
    write("ddb_relas.json", text)
    with pytest.raises(InputError, match=message):
        read_tables("ddb", files)


def test_real_graph(real_data):
    tables = read_tables("ddb", [real_data / "ddb"])
    assert (tables.nodes.height, tables.edges.height, tables.edges["relation"].n_unique()) == (
        9958,
        49974,
        15,
    )
