import pytest
import torch

from models import device
from pipeline.orchestrator import plan
from pipeline.session import GraphSession
from pipeline.stages.prepare import Preparation
from pipeline.training import trainer
from pipeline.training.trainer import Split, Trainer


@pytest.fixture(scope="module")
def train_one_epoch(sample_graph, tiny_encoder):
    settings = {"encoder.name": str(tiny_encoder), "relevance.embedder": str(tiny_encoder), "gnn.dropout": 0}
    settings |= {"train.batch_size": 8, "train.optimizer": "radam", "train.frozen_encoder_epochs": 1}
    questions, task, recipe = plan("sample", "quick", settings, 16)
    with GraphSession(sample_graph) as session:
        train = questions.splits["train"]
        split = Split(train, Preparation(task, recipe).in_memory(session, train))

    def train_one_epoch(epoch, prepare=lambda learner: None, precision="float32"):
        """How much each weight moved."""
        recipe = plan("sample", "quick", settings | {"train.precision": precision}, 16).recipe
        torch.manual_seed(0)
        learner = task.learner().create(recipe, *split)
        for module in learner.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        prepare(learner)
        before = {name: weight.clone() for name, weight in learner.model.state_dict().items()}
        Trainer(learner, recipe, split).run_epoch(epoch, 0)
        return {name: weight - before[name] for name, weight in learner.model.state_dict().items()}

    return train_one_epoch


def test_the_encoder_learns_only_after_its_frozen_epochs(train_one_epoch):
    moved = [{name.split(".")[0] for name, step in train_one_epoch(e).items() if step.any()} for e in (1, 2)]
    assert moved == [{"scorer"}, {"scorer", "encoder"}]


def test_how_a_step_is_split_does_not_change_it(train_one_epoch, monkeypatch):
    def with_little_memory(learner):
        loss = learner.loss

        def limited(batch):
            if len(batch.targets) > 2:
                raise torch.OutOfMemoryError
            return loss(batch)

        learner.loss = limited

    whole = train_one_epoch(2)
    torch.testing.assert_close(train_one_epoch(2, with_little_memory), whole, atol=1e-6, rtol=1e-3)
    monkeypatch.setattr(trainer, "_CPU_PART", 3)
    torch.testing.assert_close(train_one_epoch(2), whole, atol=1e-6, rtol=1e-3)


def test_a_cpu_short_of_memory_splits_the_step(train_one_epoch, monkeypatch):
    sizes = []

    def counting(learner):
        loss = learner.loss
        learner.loss = lambda batch: (loss(batch), sizes.append(len(batch.targets)))[0]

    whole = train_one_epoch(2)
    monkeypatch.setattr(trainer, "_SHARE_OF_RAM", 1e6 / trainer.psutil.virtual_memory().total)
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
