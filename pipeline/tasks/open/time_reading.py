"""How the ranker learns time that is put in other words than the listed ones, and applies it to facts."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch_geometric.data import Batch

from models.time_intent import TimeIntent, timeliness
from pipeline import cache
from pipeline.progress import progress
from pipeline.recipes.schema import Recipe
from retrieval.open.dates import TIME_FEATURES
from retrieval.open.matching import ON_TIME, TIMES
from retrieval.open.time_questions import INTENTS

_COLUMNS = [TIMES.start + TIME_FEATURES.index(name) for name in INTENTS[:-1]]
_STEPS, _BATCH_SIZE = 160, 24
_LEARNING_RATES = {"encoder": 2e-4, "time": 3e-3}


def pretrain(
    recipe: Recipe, encoder: nn.Module, time: TimeIntent, loss: Callable[[int, np.random.Generator], Tensor]
) -> None:
    """`loss` is that of so many generated questions. No graph or seed changes the result, so it is cached."""
    model = nn.ModuleDict({"encoder": encoder, "time": time})
    is_frozen = (
        not recipe.train.encoder_learning_rate or recipe.train.frozen_encoder_epochs >= recipe.train.epochs
    )
    weights = {
        name: weight
        for name, weight in model.named_parameters()
        if weight.requires_grad and not (is_frozen and name.startswith("encoder."))
    }

    def build(folder: Path) -> dict[str, Any]:
        torch.manual_seed(0)
        time.classify.reset_parameters()
        groups = [
            {"params": [weight for name, weight in weights.items() if name.startswith(part)], "lr": rate}
            for part, rate in _LEARNING_RATES.items()
        ]
        optimizer, rng = torch.optim.AdamW(groups, fused=True), np.random.default_rng(0)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, _STEPS)
        model.train()
        with progress("Learning time words", _STEPS, "step") as bar:
            for _ in range(_STEPS):
                loss(_BATCH_SIZE, rng).backward()
                optimizer.step()
                schedule.step()
                model.zero_grad()
                bar.update()
        save_file({name: weight.detach() for name, weight in weights.items()}, folder / "time.safetensors")
        return {}

    stored = cache.cached("time", [cache.model_identity(recipe.encoder.name), list(weights)], build)
    model.load_state_dict(load_file(stored.folder / "time.safetensors"), strict=False)
    # The training that follows must not depend on whether this was cached.
    torch.manual_seed(recipe.seed)


def with_intents(facts: Batch, intents: Tensor) -> Batch:
    """Where a question has no tense word, its facts' `ON_TIME` features follow its `intents`."""
    asked = intents[:, :-1].clone()
    # A year, and nothing else about time, asks what held then.
    asked[:, INTENTS.index("during")] += intents[:, -1] * facts.has_year
    features, example = facts.features, facts.fact_example
    read = timeliness(asked[example], features[:, _COLUMNS], features[:, TIMES.start])
    facts = copy.copy(facts)
    facts.features = features.clone()
    facts.features[:, ON_TIME] = torch.where(facts.has_tense_word[example, None], features[:, ON_TIME], read)
    return facts
