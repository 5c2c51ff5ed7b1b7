"""A run of `text2cypher` that an earlier release stored gives what it gave then."""

import tarfile
from pathlib import Path

import pytest

import pipeline
from tests.helpers import predictions


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_parser_gives_its_recorded_answers(bakery, tmp_path, monkeypatch, version):
    with tarfile.open(Path(__file__).parents[1] / "stored" / f"parser-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    recorded = [row["prediction"] for row in predictions(Path("run"), "dev")]
    with pipeline.load("run") as run:
        assert [row["prediction"] for row in predictions(run.evaluate(), "dev")] == recorded
    assert all(recorded)
