import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.errors import InputError
from pipeline.datasets import facts, load_dataset
from pipeline.datasets.facts import read_facts
from pipeline.runs.plan import plan
from retrieval.facts import nearest_facts
from tests.helpers import report_of
from tests.models.test_reader import save_tiny_reader

FACT = st.from_regex(r'[a-zé雪]([a-z ,;"\'.]{0,20}[a-z.])?', fullmatch=True).filter(
    lambda t: t not in facts._HEADERS
)


@given(
    st.lists(FACT, min_size=1, unique=True),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
    st.booleans(),
)
def test_facts_are_read_however_they_were_saved(tmp_path_factory, texts, ending, from_spreadsheet, has_mark):
    path = tmp_path_factory.getbasetemp() / "facts.txt"
    quoted = ['"{}",,'.format(text.replace('"', '""')) for text in texts]
    lines = ["Fact,,", *quoted, ",,"] if from_spreadsheet else [*texts, texts[0].replace(" ", "\u00a0")]
    path.write_bytes(ending.join(lines).encode("utf-8-sig" if has_mark else "utf-8"))
    assert read_facts(path) == tuple(texts)


FACTS = ("A fern needs shade.", "Slugs eat hosta, basil.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.csv", 'id,fact\n1,{}\n2,"{}"\n'),
        ("ids.txt", 'id,fact\n1,{}\n2,"{}"\n'),
        ("title.csv", "My facts;;\n;;\nSource;Sentence;Page\nbook;{};3\nweb;{};\n"),
        ("ids.tsv", "text\tid\n{}\t1\n{}\t2\n"),
        ("one column.csv", "fact\n{}\n{}\n"),
        ("no header.csv", '{},,\n"{}",,\n'),
        ("two lines.csv", 'fact\n"A fern\nneeds shade."\n"{1}"\n'),
        ("list.json", '["{}", "{}"]'),
        ("objects.jsonl", '{{"id": 1, "text": "{}"}}\n{{"id": 2, "text": "{}"}}\n'),
    ],
)
def test_only_the_facts_of_a_table_are_read(tmp_path, name, content):
    (tmp_path / name).write_text(content.format(*FACTS))
    assert read_facts(tmp_path / name) == FACTS


@pytest.mark.parametrize("rows", [[["id", "Fact"], *enumerate(FACTS)], [[None, fact] for fact in FACTS]])
def test_facts_in_a_workbook(tmp_path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "facts.xlsx")
    assert read_facts(tmp_path / "facts.xlsx") == FACTS


@pytest.mark.parametrize(
    ("name", "fact"), [("a.txt", "Maps, text, and more"), ("a.csv", "A ton is 1,000 kg, about")]
)
def test_prose_is_not_taken_for_a_table(tmp_path, name, fact):
    (tmp_path / name).write_text(fact)
    assert read_facts(tmp_path / name) == (fact,)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "id,content\n1,A fern.\n"), ("a.tsv", "1\tA fern.\n"), ("a.jsonl", '{"content": "A fern."}')],
)
def test_a_table_that_does_not_name_its_facts_is_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=r"line 1: .*`fact`"):
        read_facts(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "no facts"),
        (b"fine\n" + b"x" * 5001, "line 2.*5,000 characters"),
        (b"fine\ncaf\xe9", "line 2.*UTF-8"),
        ("a fact".encode("utf-16-le"), "line 1.*UTF-8"),
        (b"a\nb\nc\nd", "line 4.*up to 3 facts"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message, monkeypatch):
    monkeypatch.setattr(facts, "MAX_FACTS", 3)
    (tmp_path / "facts.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_facts(tmp_path / "facts.txt")


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 8), st.integers(1, 4))
def test_the_search_in_blocks_finds_what_a_full_sort_finds(seed, size, count, blocks):
    rng = np.random.default_rng(seed)
    vectors, queries = (
        rng.normal(size=(size, 8)).astype(np.float32),
        rng.normal(size=(5, 8)).astype(np.float32),
    )
    parts = np.array_split(vectors, min(blocks, size))
    found = nearest_facts([["a", "b"], ["c", "d", "e"]], parts, lambda _: queries, count)
    expected = [np.argsort(-(own @ vectors.T).max(0))[:count] for own in (queries[:2], queries[2:])]
    np.testing.assert_array_equal(found, expected)


def test_the_open_book_is_read_by_best_and_not_by_quick(real_data, tmp_path):
    assert len(set(load_dataset("obqa").facts)) > 1300
    assert plan("obqa", "best", {}, 4).questions.facts[0] == "A bee is a pollinating animal"
    assert not plan("obqa", "quick", {}, 4).questions.facts
    (tmp_path / "mine.txt").write_text("Mine.")
    assert plan("obqa", "best", {}, 4, tmp_path / "mine.txt").questions.facts == ("Mine.",)


def test_best_reads_facts_keeps_them_and_reports_the_reader_alone(cli, tiny_encoder, sample_graph, tmp_path):
    (tmp_path / "facts.txt").write_text("where is it? cave\n0123 4567\n")
    settings = {"encoder.name": save_tiny_reader(tmp_path / "reader", "flan")}
    settings |= {"relevance.embedder": tiny_encoder, "facts.embedder": tiny_encoder, "facts.count": 1}
    command = [
        "run",
        "--dataset",
        "sample",
        "--recipe",
        "best",
        "--limit",
        24,
        "--facts",
        tmp_path / "facts.txt",
    ]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    printed = cli(*command, "--set=encoder.frozen_layers=1", "--out", tmp_path / "tuned")
    assert "2 facts in facts.txt" in printed and "reader scores without the graph" in printed
    cli(*command, "--set=train.epochs=0", "--set=encoder.sentences=1", "--out", tmp_path / "untuned")
    (tmp_path / "facts.txt").unlink()

    report = report_of(tmp_path / "tuned")
    assert report["facts"] == {"source": "facts.txt", "count": 2}
    assert set(report["metrics"]["test"]) == {"accuracy", "reader_alone_accuracy"}
    untuned = list(
        map(json.loads, (tmp_path / "untuned" / "predictions.test.jsonl").read_text().splitlines())
    )
    assert all(row["prediction"] == row["reader_alone"] for row in untuned)

    ask = ["ask", "--run", tmp_path / "tuned", "--format", "json"]
    assert json.loads(cli(*ask, "where is it?", "--choice=cave", "--choice=sea"))["facts"] == [
        "where is it? cave"
    ]
    row = json.loads((tmp_path / "tuned" / "predictions.dev.jsonl").read_text().splitlines()[0])
    asked = json.loads(cli(*ask, row["question"], *(f"--choice={text}" for text in row["choices"].values())))
    assert list(asked["probabilities"].values()) == pytest.approx(
        list(row["probabilities"].values()), abs=1e-3
    )
    (tmp_path / "tuned" / "model" / "facts.json").unlink()
    assert "lost facts.json" in cli(*ask, "where?", "--choice=cave", "--choice=sea", fails=True)


def test_open_questions_take_no_facts(cli, tmp_path):
    (tmp_path / "facts.txt").write_text("A fact.")
    assert "multiple-choice" in cli(
        "run", "--dataset", "dated", "--facts", tmp_path / "facts.txt", fails=True
    )
