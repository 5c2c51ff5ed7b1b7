import pytest
import torch

from models.calibration import Calibration
from pipeline.report.statistics import summarise


@pytest.mark.parametrize("overconfidence", [0.5, 1.0, 4.0])
def test_the_temperature_undoes_overconfidence(overconfidence):
    torch.manual_seed(0)
    true = [2 * torch.randn(2 + number % 4) for number in range(3000)]
    targets = [int(torch.multinomial(logits.softmax(0), 1)) for logits in true]
    calibration = Calibration()
    calibration.fit([overconfidence * logits for logits in true], targets)
    assert calibration.temperature.item() == pytest.approx(overconfidence, rel=0.1)


def test_a_dev_set_without_a_mistake_does_not_teach_certainty():
    calibration, logits = Calibration(), torch.tensor([9.0, 0.0])
    calibration.fit([logits] * 8, [0] * 8)
    assert calibration(logits)[0].item() == pytest.approx(0.95, abs=0.005)


def test_the_calibration_error_weighs_each_bin_by_its_questions():
    def record(confidence, right):
        chosen = {"prediction": "A", "probabilities": {"A": confidence, "B": 1 - confidence}}
        return chosen | {"choices": {}, "scores": {"accuracy": right}, "slices": []}

    records = [record(1.0, 1), record(0.9, 1), record(0.95, 0), record(0.55, 1)]
    assert summarise(records)["calibration"]["error"] == pytest.approx((3 * (0.95 - 2 / 3) + 0.45) / 4)


@pytest.mark.parametrize(("lead", "penalty"), [(3.0, 2.0), (1.2, 1.0), (0.2, 0.0)])
def test_the_penalty_is_the_largest_under_which_right_unlinked_choices_still_win(lead, penalty):
    calibration, unlinked = Calibration(), torch.tensor([True, False])
    logits = [torch.tensor([lead, 0.0]), torch.tensor([0.0, 1.0, 0.0])]
    calibration.fit_penalty(logits, [unlinked, torch.zeros(3, dtype=torch.bool)], [0, 1])
    assert calibration(torch.tensor([penalty, 0.0]), unlinked).tolist() == [0.5, 0.5]
