"""The optimiser and its learning-rate schedule."""

from typing import Any

import torch

from pipeline.recipes.schema import Train
from pipeline.tasks.base import Learner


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

    def start_epoch(self, epoch: int, epochs_since_best: int) -> None:
        """`epoch` counts from 1."""
        settings = self._settings
        for parameter in self._encoder_parameters:
            parameter.requires_grad_(
                epoch > settings.frozen_encoder_epochs and settings.encoder_learning_rate > 0
            )
        if (
            settings.schedule == "plateau"
            and epochs_since_best
            and not epochs_since_best % settings.plateau_epochs
        ):
            self._cut /= 10

    def clear(self) -> None:
        self._optimizer.zero_grad()

    def step(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self._share_of_peak()
        torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
        self._optimizer.step()
        self._steps += 1

    def _share_of_peak(self) -> float:
        warmup_steps = int(self._settings.warmup * self._total_steps)
        if self._steps < warmup_steps:
            return (self._steps + 1) / warmup_steps
        if self._settings.schedule == "linear":
            return (self._total_steps - self._steps) / (self._total_steps - warmup_steps)
        return self._cut
