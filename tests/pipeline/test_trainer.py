import pytest
import torch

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

    def train_one_epoch(epoch, prepare=lambda learner: None):
        """How much each weight moved."""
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
