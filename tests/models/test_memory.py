"""Running out of memory, which is emulated where no GPU is."""

import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.embedder import Embedder
from models.errors import ModelError
from models.masked_lm import MaskedLanguageModel
from models.memory import Backoff

ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    torch.AcceleratorError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
]


@given(
    st.integers(1, 300), st.integers(1, 70), st.integers(1, 9), st.integers(1, 70), st.sampled_from(ERRORS)
)
def test_the_size_ends_above_half_of_what_fits_and_stays(limit, count, units, fits, error):
    tried, backoff = [], Backoff(limit, "tokens", "text")

    def work(size):
        tried.append(size)
        if size > fits:
            raise error
        return size

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda: 0)
        size = backoff.run(work, count, units)
    assert tried[0] == max(1, min(count, limit // units))
    assert min(fits // 2 + 1, tried[0]) <= size <= fits
    tried.clear()
    backoff.run(work, count, units)
    assert tried == [size]


def test_a_failed_attempt_is_freed_before_the_next_and_other_errors_pass():
    held = []

    def work(size):
        activations = torch.ones(size)
        held.append(weakref.ref(activations))
        return torch.empty(2**58) if size > 2 else [tensor() is not None for tensor in held]

    assert Backoff(8, "texts", "text").run(work, 8) == [False, False, True]
    with pytest.raises(RuntimeError, match="inconsistent tensor size"):
        Backoff(8, "texts", "text").run(lambda size: torch.ones(size) @ torch.ones(1), 8)


@pytest.mark.parametrize("kind", [Embedder, MaskedLanguageModel])
def test_pruning_backs_off_and_gives_the_same_numbers(kind, tiny_encoder):
    texts = [f"text {number}" for number in range(40)]
    roomy, short = (kind(str(tiny_encoder), torch.device("cpu")) for _ in range(2))
    refused = []

    def limited(_, inputs):
        if inputs[0].numel() > 30:
            refused.append(inputs[0].numel())
            raise ERRORS[0]

    next(m for m in short._model.modules() if type(m) is torch.nn.Embedding).register_forward_pre_hook(
        limited
    )
    np.testing.assert_allclose(short(texts), roomy(texts), atol=1e-3)
    assert 1 <= len(refused) <= 4
    with pytest.raises(ModelError, match=r"memory for one text.*--device cpu"):
        short(["long " * 9])
