import pytest

from ingest.errors import InputError
from pipeline.tasks.open.vectors import read_glove


@pytest.mark.parametrize(
    "text",
    [
        "the 1 2\nship 3 4\n",
        "\ufeffthe 1 2\r\n\r\nship 3 4 \r\n",
        "2 2\nthe\t1\t2\nship\t3\t4",
        "the 1 2\nship . . . 9 9\nship 3 4\nship 5 6\n",
    ],
)
def test_glove_as_people_save_it(tmp_path, text):
    (path := tmp_path / "glove.txt").write_bytes(text.encode())
    ship, missing, the = read_glove(path, ["ship", "missing", "the"])
    assert (ship.tolist(), the.tolist()) == ([3, 4], [1, 2])
    assert 0 < abs(missing).max() < 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("the 1 2\nship 3\n", "line 2"), ("the 1 2\nship 3 nan\n", "line 2"), ("a 1 2\n", "none")],
)
def test_a_bad_glove_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "glove.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_glove(path, ["ship"])
