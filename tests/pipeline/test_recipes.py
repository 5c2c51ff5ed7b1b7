import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import recipes
from pipeline.errors import PipelineError
from pipeline.recipes import default_recipe
from pipeline.runs.plan import plan


def resolve(recipe, dataset="obqa", task="choice", **settings):
    return recipes.resolve(recipe, settings, dataset=dataset, task=task).recipe


def test_paper_has_each_sets_settings_and_alone_uses_batch_norm():
    obqa, csqa, medqa = (resolve("paper", name) for name in ("obqa", "csqa", "medqa"))
    assert (obqa.gnn.width, obqa.gnn.layers, obqa.gnn.heads, obqa.gnn.norm) == (200, 5, 4, "batch")
    assert (obqa.encoder.name, obqa.relevance.scorer) == ("FacebookAI/roberta-large", "masked_lm")
    assert (obqa.train.batch_size, csqa.train.batch_size) == (128, 64)
    assert "SapBERT" in medqa.encoder.name and medqa.relevance.scorer == "none"
    assert resolve("quick").gnn.norm == "layer"


def test_later_settings_win(tmp_path):
    path = tmp_path / "mine.toml"
    text = 'base = "paper"\ngnn.layers = 2\ntrain.epochs = 7\n[when.lm]\ngnn.layers = 1\ngnn.width = 8\n'
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = resolve(path, model="lm", **{"gnn.width": "16"})
    assert (recipe.gnn.layers, recipe.gnn.width, recipe.train.epochs, recipe.train.batch_size) == (
        1,
        16,
        7,
        128,
    )


def test_a_runs_resolved_recipe_is_a_recipe(tmp_path):
    (tmp_path / "recipe.json").write_text(resolve("paper").model_dump_json())
    assert resolve(tmp_path / "recipe.json") == resolve("paper")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gnn.layer = 2", "mine.toml: there is no setting gnn.layer. Did you mean gnn.layers"),
        ("[when.other]\nsed = 2", "Did you mean seed"),
        ("[when.smaple]\nseed = 2", r"mine.toml: \[when.smaple\] names no .* Did you mean sample"),
        ("[when.model.rankr]\nseed = 2", "names no model. Did you mean ranker"),
        ("[when.task.lm]\nseed = 2", "names no task"),
        ("[when.task]\nseed = 2", "conditions written as"),
        ('[when.qagnn]\nmodel = "lm"', "cannot choose the model"),
        ("retrieval.hops = 4", "retrieval.hops = 4: .* less than or equal to 3"),
        ("gnn.width = 30", "multiple of heads"),
        ('model = "qagn"', "Did you mean qagnn"),
        ('base = "papr"', "Did you mean paper"),
        ("\nseed = ", "mine.toml: .*line 2|mine.toml: .*end of document"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(PipelineError, match=message):
        resolve(tmp_path / "mine.toml")


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "seed": st.integers(0, 2**32 - 1),
            "gnn.links": st.booleans(),
            "train.learning_rate": st.floats(0, 1),
            "encoder.name": st.text("ab/-\\ é", min_size=1),
        },
    ),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_file_and_set_say_the_same(tmp_path_factory, settings, ending, encoding):
    path = tmp_path_factory.getbasetemp() / "property.toml"
    written = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items()
    }
    lines = [
        f"{key} = '{text}'" if key == "encoder.name" else f"{key} = {text}" for key, text in written.items()
    ]
    path.write_bytes(ending.join(['base = "quick"', *lines]).encode(encoding))
    assert resolve(path) == resolve("quick", **written) == resolve("quick", **settings)


@pytest.mark.parametrize(
    ("has_driver", "device", "found", "expected"),
    [
        (False, None, "cuda", "standard"),
        (True, None, "cpu", "standard"),
        (True, None, "cuda", "best"),
        (True, "cpu", "cuda", "standard"),
        (False, "cuda:1", "cuda", "best"),
    ],
)
def test_best_is_the_default_on_a_gpu(monkeypatch, has_driver, device, found, expected):
    monkeypatch.setattr(shutil, "which", lambda _: has_driver)
    monkeypatch.setattr("models.device.best_device", lambda: torch.device(found))
    monkeypatch.delenv("PIPELINE_DEVICE", raising=False)
    assert default_recipe("obqa", device) == expected
    assert default_recipe("sample", device) == "quick"
    assert default_recipe("medqa", device) == expected.replace("standard", "quick")
    monkeypatch.setenv("PIPELINE_DEVICE", device or "auto")
    assert default_recipe("obqa") == expected


@pytest.mark.parametrize("name", ["logical", "ranker", "sample", "medqa", "open"])
def test_a_folder_gets_no_settings_for_its_name(tmp_path, name):
    (own := tmp_path / "own.toml").write_text(
        'base = "quick"\n[when.ranker]\nseed = 1\n[when.open]\nseed = 2'
    )
    for recipe in ("quick", "best", "paper", own):
        assert resolve(recipe, tmp_path / name) == resolve(recipe, tmp_path / "quiz")


def test_sections_apply_by_their_kind_in_either_spelling(tmp_path, caplog):
    (tmp_path / "other").mkdir()
    text = (
        "[when.dataset.lm]\nseed = 1\n[when.model.lm]\ngnn.width = 8\n[when.task.choice]\nseed = 2\n"
        "[when.medqa]\nseed = 3\n[when.quiz]\nseed = 4\n[when.other]\nseed = 5\n"
    )
    (own := tmp_path / "own.toml").write_text(text)
    for folder in ("lm", "quiz"):
        (tmp_path / folder).mkdir()
    found = [resolve(own, dataset) for dataset in (tmp_path / "lm", "obqa", "medqa", tmp_path / "quiz")]
    assert [(recipe.seed, recipe.gnn.width) for recipe in found] == [(1, 64), (2, 64), (3, 64), (4, 64)]
    assert resolve(own, model="lm").gnn.width == 8
    assert not caplog.text
    own.write_text("[when.dataset.smaple]\nseed = 1")
    assert resolve(own, "sample").seed == 0
    assert "[when.dataset.smaple] is not used" in caplog.text and "Did you mean sample" in caplog.text


def test_a_users_setting_without_effect_is_refused_wherever_it_is_written(tmp_path, cli):
    message = cli("run", "--dataset", "dated", "--set", "retrieval.hops=3", fails=True)
    assert "--set: retrieval.hops has no effect on open questions" in message
    (own := tmp_path / "own.toml").write_text("gnn.relations = false")
    with pytest.raises(PipelineError, match=r"own\.toml: gnn\.relations has no effect on the model rgcn"):
        pipeline.run("sample", recipe=own, settings={"model": "rgcn"})
    own.write_text("[when.model.qagnn]\ngnn.relations = false")
    assert plan("sample", own, {"model": "rgcn"}, 1).task.recipe.gnn.relations
    with pytest.raises(PipelineError, match=r"gnn\.context_edges has no effect on batches"):
        pipeline.batches("sample", settings={"gnn.context_edges": "all"})


@pytest.mark.parametrize("recipe", ["quick", "best", "paper"])
@pytest.mark.parametrize(("dataset", "model"), [("sample", "lm"), ("dated", "tanet")])
def test_built_in_recipes_and_a_runs_own_are_never_refused(tmp_path, caplog, recipe, dataset, model):
    resolved = plan(dataset, recipe, {"model": model}, 1).task.recipe
    (path := tmp_path / "recipe.json").write_text(resolved.model_dump_json())
    assert plan(dataset, path, {}, 1).task.recipe == resolved
    assert not caplog.text
    path.write_text(resolved.model_dump_json().replace('"precedents":true', '"precedents":false'))
    plan(dataset, path, {}, 1)
    assert "ranker.precedents has no effect" in caplog.text


@pytest.mark.parametrize("dataset", ["obqa", "csqa", "medqa", "mine"])
def test_best_trains_on_all_questions(dataset):
    assert resolve("best", dataset, "choice").data.train_questions == 0


def test_best_changes_multiple_choice_only():
    def both(task, model):
        return [resolve(name, "mine", task, model=model) for name in ("best", "quick")]

    best, quick = both("open", "ranker")
    assert best == quick
    assert both("choice", "qagnn")[0].encoder.name == "google/flan-t5-large"
