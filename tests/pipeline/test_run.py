import copy
import csv
import itertools
import json
import shutil
import subprocess
import sys

import pytest

import pipeline
from pipeline.stages import STAGES
from pipeline.storage import provenance
from pipeline.storage.cache import key_of, model_identity
from pipeline.storage.published import SAMPLE_FOLDER
from tests.helpers import predictions, report_of

_numbers = itertools.count()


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
    report = report_of(folder)
    return [stage for stage in report["seconds"] if stage not in report["reused"]]


def test_the_run_folder(sample_run):
    report = report_of(sample_run)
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
    assert report_of(tmp_path)["metrics"]["test"]["accuracy"] < 0.45
    assert report_of(sample_run)["metrics"]["test"]["accuracy"] > 0.8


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
    assert report_of(after)["coverage"]["test"]["questions_without_topic"] == 1
    assert predictions(after)[0]["choices"] == {"A": "xq", "B": "zq"}


def test_an_edited_graph_reruns_retrieval(run, fill, cli, own):
    first = json.loads((own / "dev.jsonl").read_text().splitlines()[0])
    fill([max(first["question"].strip("?").split(), key=len), first["choices"][0]])
    before = run("--graph", "scratch")
    cli("cypher", "MATCH (a {id: 0}), (b {id: 1}) CREATE (a)-[:Near]->(b)", "--graph", "scratch", "--write")
    assert computed(run("--graph", "scratch", "--until", "retrieve")) == ["retrieve"]
    edges = [report_of(r)["coverage"]["dev"]["mean_edges"] for r in (before, run("--graph", "scratch"))]
    assert edges[0] == 0 < edges[1]


def test_a_seed_fixes_the_predictions_even_when_the_cache_is_lost_or_cut(run, home):
    first = run("--seed", 11)
    for path in home.glob("cache/*/*/*.arrow"):
        path.write_bytes(path.read_bytes()[:10])
    for stage in ("train", "evaluate"):
        shutil.rmtree(home / "cache" / stage)
    second = run("--seed", 11)
    assert computed(second) == list(STAGES[1:])
    assert predictions(first) == predictions(second) != predictions(run("--seed", 12))


@pytest.fixture
def edit_code(tmp_path, monkeypatch):
    """Adds a line to a file, in a copy of the source that keys are made from, as if before a new process."""
    for package in provenance.PACKAGES:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(provenance.ROOT / package, tmp_path / "source" / package, ignore=ignored)
    monkeypatch.setattr(provenance, "ROOT", tmp_path / "source")
    monkeypatch.setattr(provenance, "_read", {})

    def edit_code(name, line="EDITED = 1", *, restart=True):
        with (tmp_path / "source" / name).open("a") as file:
            file.write(f"{line}\n")
        if restart:
            provenance._read.clear()
            provenance._data_digest.cache_clear()

    yield edit_code
    provenance._data_digest.cache_clear()


def upgrade(monkeypatch, library):
    version = provenance._version
    monkeypatch.setattr(provenance, "_version", lambda name: "99" if name == library else version(name))


def test_an_edit_of_the_code_reruns_the_stages_that_import_it(run, edit_code, monkeypatch):
    run()
    for name, first_stage in {
        "pipeline/cli/run.py": None,
        "models/baselines/rgcn.py": None,
        "pipeline/registry/__init__.py": None,
        "models/qagnn_conv.py": "train",
        "pipeline/training/optimizer.py": "train",
        "models/embedder.py": "prune",
        "retrieval/names/words.py": "retrieve",
        "cypher/queries/neighbours.cypher": "retrieve",
    }.items():
        edit_code(name)
        assert computed(run())[:1] == ([first_stage] if first_stage else []), name
    upgrade(monkeypatch, "transformers")
    assert computed(run()) == ["prune", "train", "evaluate"]


def test_each_cached_thing_follows_its_own_code_and_no_models(edit_code):
    files = {
        "names": "retrieval/names/phrases.py",
        "catalogue": "retrieval/open/catalogue.py",
        "linker": "retrieval/open/linker.py",
        "facts": "models/embedder.py",
        "vectors": "models/text_encoder.py",
        "queries": "pipeline/datasets/logical.py",
        "evaluate": "pipeline/report/statistics.py",
        "not named in the source": "models/tanet.py",
    }
    before = {stage: key_of(stage, []) for stage in files}
    edit_code("models/qagnn.py")
    assert [stage for stage in files if key_of(stage, []) != before[stage]] == ["not named in the source"]
    for stage, name in files.items():
        key = key_of(stage, [])
        edit_code(name)
        assert key_of(stage, []) != key, stage
    edit_code("retrieval/names/phrases.py", "from . import brand_new")
    edit_code("retrieval/names/brand_new.py")
    key = key_of("names", [])
    edit_code("retrieval/names/brand_new.py")
    assert key_of("names", []) != key


def test_code_that_was_edited_after_its_import_is_not_taken_for_the_new(edit_code, monkeypatch):
    loaded = provenance.code_of(["pipeline.errors"])
    edit_code("pipeline/errors.py", restart=False)
    assert provenance.code_of(["pipeline.errors"]) == loaded
    # What a reload does.
    monkeypatch.setattr(pipeline.errors, "__spec__", copy.copy(pipeline.errors.__spec__))
    assert provenance.code_of(["pipeline.errors"]) != loaded


def test_after_an_edit_the_earlier_result_is_kept_and_is_no_seed(run, cli, edit_code):
    out = run()
    edit_code("models/qagnn.py")
    assert "this run as other code" in run(out=out, fails=True)
    rows = json.loads(cli("compare", out, run("--seed", 5), "--seeds", "--format", "json"))
    assert [len(row["seeds"]) for row in rows] == [1] * 4


def test_shards_outlast_other_libraries_and_models_but_not_other_retrieval(run, edit_code, monkeypatch):
    prepared = run("--until", "prune")
    upgrade(monkeypatch, "torch")
    edit_code("models/qagnn.py")
    assert computed(run("--prepared", prepared, out=prepared)) == ["train", "evaluate"]
    edit_code("retrieval/names/linker.py")
    assert "Prepare it again" in run("--prepared", prepared, fails=True)


def test_a_server_is_not_warmed_with_the_vectors_of_other_code(run, edit_code, monkeypatch):
    folder, warmed = run(), []
    monkeypatch.setattr("pipeline.tasks.choice.pruner.Pruner.warm_up", lambda *_: warmed.append(True))
    for name in ("models/qagnn.py", "models/embedder.py"):
        edit_code(name)
        with pipeline.load(folder) as model:
            model.warm_up()
        assert warmed == [True]


def test_equal_weights_in_another_recipe_or_folder_are_scored_anew(run, own):
    edit(own / "test.jsonl", lambda row: {"question": f"{'a b ' * 60}{row['question']}"})
    untrained = ["--set", "train.epochs=0"]
    whole, cut = run(*untrained), run(*untrained, "--set", "encoder.max_tokens=64")
    assert len({(folder / "model" / "weights.sha256").read_text() for folder in (whole, cut)}) == 1
    assert predictions(whole)[0]["probabilities"] != predictions(cut)[0]["probabilities"]
    with pipeline.load(whole) as model:
        assert predictions(model.evaluate()) == predictions(whole)
    config = whole / "model" / "encoder" / "config.json"
    config.write_text(config.read_text().replace('"gelu"', '"tanh"'))
    with pipeline.load(whole) as model:
        assert predictions(model.evaluate()) != predictions(whole)


def test_a_local_model_is_known_by_its_subfolders_too(tmp_path):
    for folder in ("model/.git", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "model" / "1_Pooling").symlink_to(tmp_path / "elsewhere")
    identities = []
    for name, text in (
        ("1_Pooling/config.json", "mean"),
        ("1_Pooling/config.json", "first"),
        (".git/HEAD", ""),
    ):
        (tmp_path / "model" / name).write_text(text)
        identities.append(model_identity(str(tmp_path / "model")))
    assert identities[0] != identities[1] == identities[2]


def test_a_run_holds_the_local_models_that_it_needs(run, cli, tiny_encoder, tmp_path):
    keys = ("relevance.embedder", "relevance.masked_lm", "facts.embedder")
    for key in keys:
        (shutil.copytree(tiny_encoder, tmp_path / "models" / key) / "README.md").write_text(key)
    (tmp_path / "facts.txt").write_text("A cave is dark.\n")
    settings = [f"--set={key}={tmp_path / 'models' / key}" for key in keys]
    trained = run(*settings, "--set=relevance.scorer=masked_lm", "--facts", tmp_path / "facts.txt")
    folder = trained.rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "models")
    record = predictions(folder)[0]
    ask = ["ask", "--run", folder, record["question"], *(f"--choice={c}" for c in record["choices"].values())]
    answered = json.loads(cli(*ask, "--format=json"))["probabilities"]
    assert list(answered.values()) == pytest.approx(list(record["probabilities"].values()), abs=1e-3)

    next(folder.glob("pretrained/*/config.json")).write_text("{}")
    assert "is missing or damaged" in cli(*ask, fails=True)
    report = report_of(folder)
    del report["pretrained"]
    (folder / "report.json").write_text(json.dumps(report | {"format": 2}))
    assert "that folder is gone" in cli(*ask, fails=True)


def test_every_command_that_runs_a_model_takes_a_device(run, cli, monkeypatch):
    folder = run("--device", "cpu")
    ask = ["ask", "--run", folder, "Where?", "--choice=cave", "--choice=marsh"]
    assert "cuda:63 cannot be used" in run("--device", "cuda:63", fails=True)
    for command in (ask, ["evaluate", "--run", folder], ["serve", "--run", folder, "--port", 0]):
        assert "no device 'gpu'" in cli(*command, "--device", "gpu", fails=True)
    chosen = []
    monkeypatch.setattr("models.device.choose_device", chosen.append)
    cli(*ask)
    cli(*ask, "--device", "cpu")
    monkeypatch.undo()
    assert chosen == [None, "cpu"]


def test_out_is_never_overwritten_by_another_run(run, own):
    out = run("--until", "prune")
    assert not (out / "model").exists()
    finished = predictions(run(out=out))
    assert "a different run" in run("--seed", 3, out=out, fails=True)
    assert "other files" in run(out=own, fails=True)
    assert predictions(run("--until", "retrieve", out=out)) == finished
    assert "test" in report_of(out)["metrics"]


def test_a_cached_run_loads_neither_torch_nor_the_driver(run, own, tiny, tmp_path):
    run("--set=encoder.layout=shared")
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
        "--device=cpu",
        "--set=encoder.layout=shared",
        *tiny,
    ]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_bad_options_get_one_message(cli, own, sample_graph):
    assert "with --graph" in cli("run", "--dataset", own, fails=True)
    assert "no graph named 'nope'" in cli("run", "--dataset", own, "--graph", "nope", fails=True)
    assert "Did you mean train.epochs" in cli("run", "--dataset", own, "--set", "train.epoch=1", fails=True)
