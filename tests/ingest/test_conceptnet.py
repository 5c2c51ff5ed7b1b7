import pytest

from ingest.errors import InputError
from ingest.sources import read_tables


def assertions(*rows):
    return "".join("/a/[]\t/r/{}\t/c/{}\t/c/{}\t{{}}\n".format(*row.split()) for row in rows)


def test_merging_and_filtering(write, triples_of):
    text = assertions(
        "LocatedNear en/ice_cream/n/wn/food en/freezer",
        "AtLocation en/ice_cream en/freezer/n",
        "HasA en/car en/wheel",
        "MotivatedByGoal en/eat en/hunger",
        "HasContext en/café en/uk",
        "IsA en/null en/x-ray",
        "IsA fr/chat en/cat",
        "FormOf en/cats en/cat",
        "IsA en/3d en/shape",
        "IsA en/_ en/shape",
        "Synonym en/test/n en/test/v",
    )
    tables = read_tables("conceptnet", [write("assertions.csv", text)])
    assert triples_of(tables) == {
        ("ice cream", "AtLocation", "freezer"),
        ("wheel", "PartOf", "car"),
        ("hunger", "Causes", "eat"),
        ("café", "HasContext", "uk"),
        ("null", "IsA", "x-ray"),
    }
    assert tables.skipped == {
        "rows that are not English": 1,
        "rows of other relations": 1,
        "rows whose term is not alphabetic": 2,
        "self-loops": 1,
        "duplicate edges": 1,
    }
    assert tables.ignored_relations == ["HasContext"]
    assert "uk" in tables.ignored_names


@pytest.mark.parametrize("row", ["/a/[]\t/r/IsA\t/c/en/a", "a\tb\tc\td\te"])
def test_a_malformed_row_names_its_line(write, row):
    with pytest.raises(InputError, match=r"assertions\.csv, line 2"):
        read_tables("conceptnet", [write("assertions.csv", assertions("IsA en/a en/b") + row)])


def test_a_file_without_english_is_refused(write):
    with pytest.raises(InputError, match=r"nothing to load\. Skipped 1 rows that are not English"):
        read_tables("conceptnet", [write("assertions.csv", assertions("IsA fr/a fr/b"))])


def test_real_subset(real_data):
    tables = read_tables("conceptnet", [real_data / "conceptnet"])
    assert tables.edges["relation"].n_unique() == 17
    assert {"null", "nan", "ice cream"} <= set(tables.nodes["name"])
