import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.recipes import default_recipe, resolve_recipe


def resolve(recipe, dataset="obqa", **settings):
    return resolve_recipe(recipe, settings, dataset=dataset, models=["qagnn", "lm"])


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


@pytest.mark.parametrize(("has_driver", "has_gpu"), [(False, False), (True, False), (True, True)])
def test_best_is_the_default_on_a_gpu(monkeypatch, has_driver, has_gpu):
    monkeypatch.setattr(shutil, "which", lambda _: has_driver)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert default_recipe("obqa") == ("best" if has_gpu else "quick")
    assert default_recipe("sample") == "quick"


def test_best_changes_multiple_choice_only():
    def both(task, model):
        return [
            resolve_recipe(name, {}, dataset="mine", models=[model], task=task) for name in ("best", "quick")
        ]

    best, quick = both("open", "ranker")
    assert best == quick
    assert both("choice", "qagnn")[0].encoder.name == "google/flan-t5-large"
