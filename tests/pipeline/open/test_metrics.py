import pytest

from pipeline.report.metrics import f1, hit_at_1


@pytest.mark.parametrize(
    ("answers", "predicted", "score"),
    [
        (["Jaxon Bieber"], ["jaxon bieber"], 1),
        (["a", "b", "c", "d"], ["a", "x"], 1 / 3),
        # The official script counts a repeated answer twice.
        (["a", "a", "b"], ["a"], 0.8),
        (["a"], [], 0),
        (["a"], ["b"], 0),
    ],
)
def test_f1(answers, predicted, score):
    assert f1(answers, predicted) == pytest.approx(score)


def test_a_hit_needs_the_single_top_answer():
    assert [hit_at_1(["A"], predicted) for predicted in (["a", "b"], ["b", "a"], [])] == [1, 0, 0]
