import csv
import itertools
import json
import shutil
import subprocess
import sys

import pytest

from pipeline.graphs import SAMPLE_FOLDER
from pipeline.run_folder import read_report
from pipeline.stages import STAGES

_numbers = itertools.count()


def predictions(folder, split="test"):
    return [json.loads(line) for line in (folder / f"predictions.{split}.jsonl").read_text().splitlines()]


def edit(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    rows[0] |= change(rows[0])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def own(tmp_path):
    """A copy of the sample's questions, as a user's folder."""
    return shutil.copytree(SAMPLE_FOLDER, tmp_path / "my questions")


@pytest.fixture
def run(cli, tiny, sample_graph, own, tmp_path):
    def run(*options, out=None, **how):
        out = out or tmp_path / f"run-{next(_numbers)}"
        common = ["--dataset", own, "--graph", "sample", "--limit", 12, "--out", out]
        output = cli("run", *common, *tiny, *options, **how)
        return output if how else out

    return run


def computed(folder):
    report = read_report(folder)
    return [stage for stage in report["seconds"] if stage not in report["reused"]]


def test_the_run_folder(sample_run):
    report = read_report(sample_run)
    assert list(report["seconds"]) == list(STAGES)
    assert (report["graph"]["edges"], report["graph"]["files"][0]["name"]) == (616, "graph.csv")
    assert {"recipe.json", "report.html", "model"} < {path.name for path in sample_run.iterdir()}
    for split in ("dev", "test"):
        rows = [json.loads(line) for line in (SAMPLE_FOLDER / f"{split}.jsonl").read_text().splitlines()]
        found = predictions(sample_run, split)
        assert [(p["id"], p["question"]) for p in found] == [(row["id"], row["question"]) for row in rows]
        right = sum(
            r["choices"]["ABCD".index(p["prediction"])] == r["answer"]
            for r, p in zip(rows, found, strict=True)
        )
        assert report["metrics"][split]["accuracy"] == pytest.approx(right / len(rows))
    assert report["metrics"]["dev"]["accuracy"] == max(epoch["dev"] for epoch in report["epochs"])


def test_the_sample_scores_far_better_with_its_edges_than_without(sample_run, cli, fill, tmp_path):
    with (SAMPLE_FOLDER / "graph.csv").open() as file:
        fill(sorted({row[end] for row in csv.DictReader(file) for end in ("source", "target")}))
    cli("run", "--dataset", "sample", "--graph", "scratch", "--out", tmp_path)
    assert read_report(tmp_path)["metrics"]["test"]["accuracy"] < 0.45
    assert read_report(sample_run)["metrics"]["test"]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("option", "first_stage"),
    [
        ("retrieval.hops=3", "retrieve"),
        ("relevance.max_nodes=3", "prune"),
        ("relevance.scorer=masked_lm", "prune"),
        ("gnn.norm=batch", "train"),
        ("model=lm", "train"),
        ("seed=5", "train"),
    ],
)
def test_a_changed_setting_reruns_its_stage_and_those_after(run, option, first_stage):
    run()
    assert computed(run("--set", option)) == list(STAGES[STAGES.index(first_stage) :])
    assert computed(run("--set", option)) == []


def test_a_changed_question_reruns_only_what_depends_on_it(run, own):
    def wrong_answer(row):
        return {"answer": next(choice for choice in row["choices"] if choice != row["answer"])}

    before = predictions(run())
    edit(own / "test.jsonl", wrong_answer)
    after = run()
    assert computed(after) == ["evaluate"]
    assert [p["probabilities"] for p in predictions(after)] == [p["probabilities"] for p in before]
    edit(own / "train.jsonl", wrong_answer)
    assert computed(run()) == ["train", "evaluate"]
    edit(own / "test.jsonl", lambda _: {"question": "Why?", "choices": ["xq", "zq"], "answer": "xq"})
    after = run()
    assert computed(after) == ["retrieve", "prune", "evaluate"]
    assert read_report(after)["coverage"]["test"]["questions_without_topic"] == 1
    assert sum(predictions(after)[0]["probabilities"].values()) == pytest.approx(1)


def test_an_edited_graph_reruns_retrieval(run, fill, cli):
    fill(["cave", "marsh"])
    run("--graph", "scratch")
    cli("cypher", "MATCH (a {id: 0}), (b {id: 1}) CREATE (a)-[:Near]->(b)", "--graph", "scratch", "--write")
    assert computed(run("--graph", "scratch", "--until", "retrieve")) == ["retrieve"]


def test_a_seed_fixes_the_predictions_even_when_the_cache_is_lost_or_cut(run, home):
    first = run("--seed", 11)
    for path in home.glob("cache/*/*/*.arrow"):
        path.write_bytes(path.read_bytes()[:10])
    for stage in ("train", "evaluate"):
        shutil.rmtree(home / "cache" / stage)
    second = run("--seed", 11)
    assert computed(second) == list(STAGES[1:])
    assert predictions(first) == predictions(second) != predictions(run("--seed", 12))


def test_out_is_never_overwritten_by_another_run(run, own):
    out = run("--until", "prune")
    assert not (out / "model").exists()
    finished = predictions(run(out=out))
    assert "a different run" in run("--seed", 3, out=out, fails=True)
    assert "other files" in run(out=own, fails=True)
    assert predictions(run("--until", "retrieve", out=out)) == finished
    assert "test" in read_report(out)["metrics"]


def test_a_cached_run_loads_neither_torch_nor_the_driver(run, own, tiny, tmp_path):
    run()
    code = (
        "import sys; from pipeline.cli import main; main(standalone_mode=False); "
        "sys.exit(str({'torch', 'neo4j', 'numba'} & set(sys.modules) or '') or 0)"
    )
    arguments = [
        "run",
        "--dataset",
        own,
        "--graph",
        "sample",
        "--limit",
        "12",
        "--out",
        tmp_path / "again",
        *tiny,
    ]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_bad_options_get_one_message(cli, own, sample_graph):
    assert "with --graph" in cli("run", "--dataset", own, fails=True)
    assert "no graph named 'nope'" in cli("run", "--dataset", own, "--graph", "nope", fails=True)
    assert "Did you mean train.epochs" in cli("run", "--dataset", own, "--set", "train.epoch=1", fails=True)
