"""Quicker float32 matrix products for inference on a CPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Below these, oneDNN's set-up for each new shape costs more than it saves.
_MIN_ROWS, _MIN_WEIGHTS = 128, 2**16


class _ThroughOneDnn(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is F.linear and not kwargs and _gains(*args[:2]):
            return func(args[0].to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **kwargs or {})


def quick_products(device: torch.device) -> AbstractContextManager[Any]:
    """torch gives linear layers to MKL, which leaves AVX-512 unused on AMD's CPUs. oneDNN uses it."""
    is_wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _ThroughOneDnn() if is_wide and torch.backends.mkldnn.is_available() else nullcontext()


def _gains(inputs: Tensor, weight: Tensor) -> bool:
    return (
        weight.numel() >= _MIN_WEIGHTS
        and inputs.numel() >= _MIN_ROWS * inputs.size(-1)
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.layout == torch.strided
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    )
