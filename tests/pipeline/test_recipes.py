import pytest

from pipeline.errors import PipelineError
from pipeline.recipes import resolve_recipe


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
