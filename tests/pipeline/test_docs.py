"""Runs the docs' examples: their `sh` and `python` blocks, after saving the files that they show."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from pipeline.recipes import resolve
from tests.helpers import report_of

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```", re.DOTALL)


def run_page(name, cli):
    """What each command printed."""
    printed, names = [], {}
    for introduction, language, code in BLOCK.findall((DOCS / name).read_text()):
        if saved := re.search(r"Save .*? as `(.+?)`", introduction):
            Path(saved[1]).parent.mkdir(exist_ok=True)
            Path(saved[1]).write_text(code)
        elif language == "sh":
            printed += [cli(*shlex.split(line.removeprefix("pipeline "))) for line in code.splitlines()]
        elif language == "python":
            exec(code, names)
    return printed, names


@pytest.fixture(autouse=True)
def readers_folder(sample_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("runs/sample").symlink_to(sample_run)


def test_from_csv_files_to_a_trained_model(cli):
    (loaded, paths, scores, answer), _ = run_page("your-own-data.md", cli)
    cli("db", "drop", "garden", "--yes")
    assert "9 edges" in loaded
    assert paths == "ladybird -[eats]-> aphid -[eats]-> tomato\n"
    assert re.search(r"test +2 +accuracy", scores)
    assert "Warning" not in scores
    assert re.search(r"Linked:\n.*hosta", answer)
    assert "garden" not in cli("db", "list")


def test_asking(cli):
    (answer, evaluated, _, compared), _ = run_page("asking.md", cli)
    page = (DOCS / "asking.md").read_text()
    assert all(line in page for line in answer.splitlines() if line.startswith("Answer") or "-[" in line)
    assert "predictions.test.jsonl" in evaluated
    assert compared.count("runs/alone") == 2


def test_asking_any_graph(cli):
    (most, covers), names = run_page("text2cypher.md", cli)
    assert "Answer: Mill Lane" in most and "Answer: Old Market" in covers
    assert names["reply"].answer == ["3"]


def test_a_graph_behind_a_language_model(cli):
    (facts,), names = run_page("language-models.md", cli)
    page = (DOCS / "language-models.md").read_text()
    assert len(facts.splitlines()) == 4 and all(line in page for line in facts.splitlines())
    assert "Walnut Cob" in names["documents"][0].page_content
    assert "Walnut Cob" in names["found"].items[0].content


def test_queries(cli):
    (rows, table, found), _ = run_page("neo4j.md", cli)
    assert len(rows.splitlines()) == 5
    assert "CapableOf" in table
    assert [len(path["edges"]) for path in json.loads(found)["paths"]] == [2]


def test_the_python_api(cli):
    _, names = run_page("python.md", cli)
    names["run"].close()
    assert names["answer"].reasoning and len(names["rows"]) == 4 and names["logits"].size(1) == 4


def test_a_model_of_ones_own(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (scores, asked), names = run_page("your-own-model.md", cli)
    assert re.search(r"test +40 +accuracy", scores)
    assert "train" in report_of(names["folder"])["reused"]
    assert f"Answer: {names['answer'].answer}" in asked


def test_the_example_recipe():
    Path("mine.toml").write_text(
        re.search(r"```toml\n(.*?)```", (DOCS / "runs.md").read_text(), re.DOTALL)[1]
    )
    recipe = resolve("mine.toml", {}, dataset="medqa", task="choice").recipe
    assert (recipe.encoder.name, recipe.encoder.max_tokens) == ("FacebookAI/roberta-base", 512)
    assert resolve("mine.toml", {}, dataset="obqa", task="choice").recipe.encoder.max_tokens == 256


def test_preparing_for_another_machine(cli):
    (_, trained), _ = run_page("several-machines.md", cli)
    assert re.search(r"test +40 +accuracy", trained)
