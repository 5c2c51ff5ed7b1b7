"""The optimiser and its learning-rate schedule."""

from typing import Any

import torch

from models.memory import must_fit
from pipeline import ranks
from pipeline.recipes.schema import Train
from pipeline.tasks.base import Learner

_TRAIN_LESS = "train fewer weights (encoder.lora_rank, frozen layers or a smaller encoder)"


class Optimiser:
    def __init__(self, learner: Learner[Any, Any], settings: Train, total_steps: int) -> None:
        self._settings, self._total_steps = settings, total_steps
        self._steps = 0
        self._cut = 1.0
        self._parameters = [parameter for parameter in learner.model.parameters() if parameter.requires_grad]
        pretrained = set(learner.encoder.parameters()) if learner.encoder else set()
        self._encoder_parameters = [parameter for parameter in self._parameters if parameter in pretrained]
        groups = [
            {
                "params": [
                    p for p in self._parameters if (p in pretrained, p.dim() > 1) == (in_encoder, is_matrix)
                ],
                "peak_lr": settings.encoder_learning_rate if in_encoder else settings.learning_rate,
                # Biases and norms are not decayed.
                "weight_decay": settings.weight_decay * is_matrix,
            }
            for in_encoder in (True, False)
            for is_matrix in (True, False)
        ]
        self._optimizer = (
            torch.optim.RAdam(groups, decoupled_weight_decay=True)
            if settings.optimizer == "radam"
            else torch.optim.AdamW(groups, fused=True)
        )

    def start_epoch(self, epoch: int, plateaus: int) -> None:
        """`epoch` counts from 1. `plateaus` is how often the dev score has stalled so far."""
        settings = self._settings
        for parameter in self._encoder_parameters:
            parameter.requires_grad_(
                epoch > settings.frozen_encoder_epochs and settings.encoder_learning_rate > 0
            )
        self._cut = 0.1**plateaus if settings.schedule == "plateau" else 1.0

    def state(self) -> dict[str, torch.Tensor]:
        moments = self._optimizer.state_dict()["state"].items()
        flat = {f"{number}.{name}": value for number, values in moments for name, value in values.items()}
        return flat | {"steps": torch.tensor(self._steps)}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        self._steps = int(state.pop("steps"))
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in state.items():
            number, _, name = key.partition(".")
            moments.setdefault(int(number), {})[name] = value
        with must_fit("the optimiser's state", _TRAIN_LESS):
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def clear(self) -> None:
        self._optimizer.zero_grad()

    def step(self) -> None:
        """Never tried twice: it changes weights as it goes, and a smaller batch would give it no more room.

        If it fails, training stops, and the last checkpoint still holds whole steps only.
        """
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self._share_of_peak()
        with must_fit("the optimiser's step", _TRAIN_LESS):
            if ranks.count() > 1:
                self._add_up_gradients()
            torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
            self._optimizer.step()
        self._steps += 1

    def _add_up_gradients(self) -> None:
        """In one all-reduce. A weight that no rank used keeps no gradient, so it is not decayed either."""
        parameters = [parameter for parameter in self._parameters if parameter.requires_grad]
        used = torch.tensor([parameter.grad is not None for parameter in parameters]).to(parameters[0])
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([used, *(gradient.flatten() for gradient in gradients)])
        ranks.add_up(flat)
        used, *gradients = flat.split([len(parameters), *(parameter.numel() for parameter in parameters)])
        for parameter, gradient, is_used in zip(parameters, gradients, used.tolist(), strict=True):
            parameter.grad = gradient.view_as(parameter) if is_used else None

    def _share_of_peak(self) -> float:
        warmup_steps = int(self._settings.warmup * self._total_steps)
        if self._steps < warmup_steps:
            return (self._steps + 1) / warmup_steps
        if self._settings.schedule == "linear":
            return (self._total_steps - self._steps) / (self._total_steps - warmup_steps)
        return self._cut
