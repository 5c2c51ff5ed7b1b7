"""Temperature scaling (Guo et al. 2017). It never changes which choice is first."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_TEMPERATURES = torch.logspace(-1, 1.5, 251)


class Calibration(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.temperature: Tensor
        self.register_buffer("temperature", torch.ones(()))
        self.register_load_state_dict_pre_hook(_keep_own_if_absent)

    def forward(self, logits: Tensor) -> Tensor:
        return (logits / self.temperature.item()).softmax(-1)

    def fit(self, logits: Sequence[Tensor], targets: Sequence[int]) -> None:
        """With Platt's smoothed targets, so that a dev set without a mistake does not teach certainty."""
        padded = nn.utils.rnn.pad_sequence(list(logits), batch_first=True, padding_value=-torch.inf)
        present = padded.isfinite()
        doubt = 1 / (len(targets) + 2)
        right = nn.functional.one_hot(torch.tensor(targets), padded.size(1))
        wanted = (1 - doubt) * right + doubt * present / present.sum(1, keepdim=True)
        fits = [(wanted * (padded / each).log_softmax(1))[present].sum() for each in _TEMPERATURES]
        self.temperature.fill_(_TEMPERATURES[torch.stack(fits).argmax()].item())


def _keep_own_if_absent(module: Calibration, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Runs of format 1 were not calibrated."""
    state.setdefault(f"{prefix}temperature", module.temperature)
