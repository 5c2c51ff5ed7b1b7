import logging
from itertools import count

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from models import device
from models.errors import ModelError
from pipeline.graphs.session import GraphSession
from pipeline.runs.plan import plan
from pipeline.runtime.progress import Forecast
from pipeline.training import epochs, inference, trainer
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.inference import score_all
from pipeline.training.trainer import Split, Trainer
from tests.helpers import pruned


@pytest.fixture(scope="module")
def planned(tiny_encoder):
    """A job of two steps an epoch."""
    settings = {"encoder.name": str(tiny_encoder), "relevance.embedder": str(tiny_encoder), "gnn.dropout": 0}
    settings |= {"train.batch_size": 8, "train.optimizer": "radam", "train.frozen_encoder_epochs": 1}
    return lambda **train: plan("sample", "quick", settings | {f"train.{k}": v for k, v in train.items()}, 16)


@pytest.fixture(scope="module")
def split(planned, sample_graph):
    job = planned()
    with GraphSession(sample_graph) as session:
        train = job.questions.splits["train"]
        return Split(train, pruned(job.task, session, train))


@pytest.fixture
def learner(planned, split):
    task = planned().task
    return task.learner_class().create(task, *split)


@pytest.fixture(scope="module")
def train_one_epoch(planned, split):
    def train_one_epoch(epoch, prepare=lambda learner: None, precision="float32"):
        """How much each weight moved."""
        task = planned(precision=precision).task
        torch.manual_seed(0)
        learner = task.learner_class().create(task, *split)
        for module in learner.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        prepare(learner)
        before = weights_of(learner)
        Trainer(learner, split).run_epoch(epoch, 0)
        return {name: weight - before[name] for name, weight in learner.model.state_dict().items()}

    return train_one_epoch


@pytest.fixture
def train(planned, split, tmp_path, monkeypatch):
    """Trains on the CPU. `dev` dictates each epoch's dev score, and `seen` gets the weights that had it."""
    monkeypatch.setattr(device, "_chosen", torch.device("cpu"))

    def train(dev, seen=None, folder="checkpoints", **settings):
        task = planned(epochs=len(dev), **settings).task
        seen = [] if seen is None else seen

        def watched(learner, *arguments):
            seen.append(weights_of(learner))
            return score_all(learner, *arguments)

        monkeypatch.setattr(epochs, "score_all", watched)
        monkeypatch.setattr(type(task), "score", lambda *_: {"accuracy": dev[len(seen) - 1]})
        return epochs.train_learner(task, split, split, tmp_path / folder)

    return train


@pytest.fixture
def prefetching(monkeypatch):
    """As on a GPU, later batches are ready before this one is tried."""
    monkeypatch.setattr(inference, "map", lambda *given: iter(list(map(*given))), raising=False)


def weights_of(learner):
    return {name: weight.clone() for name, weight in learner.model.state_dict().items()}


def limit_memory(learner, method, questions):
    """Returns the list that gets the size of each batch tried."""
    work, tried = getattr(learner, method), []

    def limited(batch):
        tried.append(len(batch.choice_counts))
        if tried[-1] > questions:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return work(batch)

    setattr(learner, method, limited)
    return tried


def test_training_stops_when_patience_runs_out_and_keeps_the_best_epoch(train, split):
    seen, dev = [], [0.25, 0.125, 0.5, 0.5, 0.25, 1]
    learner, history = train(dev, seen, patience=2)
    assert ([epoch["dev"] for epoch in history.epochs], history.last_gain) == (dev[:5], 3)
    kept = [
        all(torch.equal(w, weights[name]) for name, w in learner.model.named_parameters()) for weights in seen
    ]
    # Patience counts from the first of equal epochs, and the last of them is kept.
    assert kept == [False, False, False, True, False]
    examples = learner.examples(*split)
    assert learner.predict(examples, score_all(learner, examples, 16)) == history.best_predictions


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"schedule": "plateau", "plateau_epochs": 2}, np.repeat([1, 1, 1, 0.1, 0.1, 0.1, 0.01], 2)),
        ({"schedule": "constant"}, np.ones(14)),
        ({"schedule": "linear", "warmup": 0.3}, np.r_[np.arange(1, 5) / 4, np.arange(10, 0, -1) / 10]),
    ],
)
def test_each_step_has_the_rate_of_its_schedule(train, settings, shares):
    rates, dev = [], [0.5, 0.5, 0.25, 0.75, 0.5, 0.5, 0.5] if "plateau_epochs" in settings else [0.5] * 7

    def record(optimizer, *_):
        rates.append([group["lr"] for group in optimizer.param_groups])

    with register_optimizer_step_pre_hook(record):
        peaks = {"encoder_learning_rate": 1e-4, "learning_rate": 1e-2}
        train(dev, **peaks | {"warmup": 0} | settings)
    np.testing.assert_allclose(rates, np.outer(shares, [1e-4, 1e-4, 1e-2, 1e-2]))


def test_a_batch_that_was_prefetched_too_large_is_not_tried(split, learner, prefetching):
    tried = limit_memory(learner, "loss", 4)
    Trainer(learner, split).run_epoch(1, 0)
    assert tried == [8, 4, 4, 4, 4]


def test_gradients_from_before_memory_ran_out_are_not_counted_twice(train_one_epoch, monkeypatch):
    def failing_on_the_second_part(learner):
        loss, calls = learner.loss, count()
        learner.loss = lambda batch: torch.empty(2**58) if next(calls) == 1 else loss(batch)

    whole = train_one_epoch(2)
    monkeypatch.setattr(trainer, "_CPU_MICRO_BATCH_SIZE", 4)
    torch.testing.assert_close(train_one_epoch(2, failing_on_the_second_part), whole, atol=1e-6, rtol=1e-3)


def test_scoring_backs_off_and_gives_the_same_scores(split, learner, prefetching, monkeypatch):
    monkeypatch.setitem(inference._EVAL_BATCH_SIZE, "cpu", 8)
    examples = learner.examples(*split)
    whole = score_all(learner, examples, 16)
    tried = limit_memory(learner, "scores", 3)
    np.testing.assert_allclose(np.hstack(score_all(learner, examples, 16)), np.hstack(whole), atol=1e-5)
    assert tried == [8, 4, *[2] * 8]


def test_a_question_that_does_not_fit_gets_one_message(split, learner):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    learner.encoder.register_forward_pre_hook(full)
    examples = learner.examples(*split)
    for work in (
        lambda: Trainer(learner, split).run_epoch(1, 0),
        lambda: score_all(learner, examples, 16),
        lambda: learner.inference()(learner.answer)(examples),
    ):
        with pytest.raises(ModelError, match=r"memory for one question.*--device cpu"):
            work()


def test_an_optimiser_step_that_fails_halfway_is_applied_once_and_whole(train, monkeypatch):
    monkeypatch.setattr(Checkpoints, "is_due", lambda *_, **__: True)
    undisturbed = weights_of(train([1], folder="other")[0])
    allocate, calls = torch.optim.RAdam._init_group, count()

    def failing(*arguments):
        # The last of four groups in the second step. The group before it has been updated.
        if next(calls) == 7:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return allocate(*arguments)

    monkeypatch.setattr(torch.optim.RAdam, "_init_group", failing)
    with pytest.raises(ModelError, match=r"optimiser's step.*lora_rank"):
        train([1])
    torch.testing.assert_close(weights_of(train([1])[0]), undisturbed, atol=0, rtol=0)
    assert next(calls) == 3 * 4, "only the failed step is taken again"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_and_scoring_back_off_on_a_real_gpu(split, learner):
    learner.model.to("cuda")
    third, sizes = torch.cuda.mem_get_info()[0] // 3, []

    def greedy(work):
        def run(batch):
            torch.empty(third * len(batch.choice_counts), dtype=torch.uint8, device="cuda")
            sizes.append(len(batch.choice_counts))
            return work(batch)

        return run

    learner.loss, learner.scores = greedy(learner.loss), greedy(learner.scores)
    Trainer(learner, split).run_epoch(2, 0)
    assert len(score_all(learner, learner.examples(*split), 16)) == 16
    assert sizes == [2] * 16


def test_the_encoder_learns_only_after_its_frozen_epochs(train_one_epoch):
    moved = [{name.split(".")[0] for name, step in train_one_epoch(e).items() if step.any()} for e in (1, 2)]
    assert moved == [{"scorer"}, {"scorer", "encoder"}]


def test_how_a_step_is_split_does_not_change_it(train_one_epoch, monkeypatch):
    def with_little_memory(learner):
        limit_memory(learner, "loss", 2)

    whole = train_one_epoch(2)
    torch.testing.assert_close(train_one_epoch(2, with_little_memory), whole, atol=1e-6, rtol=1e-3)
    monkeypatch.setattr(trainer, "_CPU_MICRO_BATCH_SIZE", 3)
    torch.testing.assert_close(train_one_epoch(2), whole, atol=1e-6, rtol=1e-3)


def test_a_cpu_short_of_memory_splits_the_step(train_one_epoch, monkeypatch):
    sizes = []

    def counting(learner):
        loss = learner.loss
        learner.loss = lambda batch: (loss(batch), sizes.append(len(batch.labels)))[0]

    whole = train_one_epoch(2)
    monkeypatch.setattr(trainer, "_MAX_RAM_SHARE", 1e6 / trainer.psutil.virtual_memory().total)
    torch.testing.assert_close(train_one_epoch(2, counting), whole, atol=1e-6, rtol=1e-3)
    assert max(sizes) < 8 and sum(sizes) >= 16


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_the_encoder_trains_in_bfloat16_only_on_hardware_for_it(train_one_epoch, monkeypatch, has_bfloat16):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": has_bfloat16})
    assert device.has_bfloat16(torch.device("cpu")) == has_bfloat16
    exact, auto = (
        torch.cat([step.flatten() for step in train_one_epoch(2, precision=precision).values()])
        for precision in ("float32", "auto")
    )
    assert torch.equal(exact, auto) != has_bfloat16
    assert torch.cosine_similarity(exact, auto, 0) > 0.99


@pytest.mark.parametrize(("pace", "known_after"), [(0.5, 41), (60, 6)])
def test_the_forecast_is_made_once_and_leaves_out_the_first_step(pace, known_after):
    now = 1000
    forecast, made = Forecast(lambda: now), {}
    for step in range(1, 101):
        now += 500 if step == 1 else pace
        if seconds := forecast.after_step(100 - step):
            made[step] = seconds
    assert made == {known_after: (100 - known_after) * pace}


@pytest.mark.parametrize(
    ("seconds", "patience", "said"),
    [(10, 0, None), (300, 0, "about 15 minutes"), (3000, 1, "at most 2.5 hours")],
)
def test_a_long_training_says_how_long_it_will_take(
    planned, split, monkeypatch, caplog, seconds, patience, said
):
    paces = iter([seconds, 0])
    monkeypatch.setattr(Forecast, "after_step", lambda _, steps_left: steps_left * next(paces))
    task = planned(epochs=3, patience=patience).task
    with caplog.at_level(logging.INFO, trainer.log.name):
        Trainer(task.learner_class().create(task, *split), split).run_epoch(2, 0)
    expected = [f"  at this pace, training takes {said} more, without scoring dev"] if said else []
    assert [line for line in caplog.messages if "pace" in line] == expected
