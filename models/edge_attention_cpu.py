"""`edge_attention` fused for the CPU, where writing a vector for every edge costs more than the sums."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# Reassociation lets the sums vectorise; infinities and NaNs keep their meaning.
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class FusedEdgeAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        out, alpha = map(torch.from_numpy, _forward(*_arrays(*inputs)))
        ctx.save_for_backward(*inputs, alpha)
        ctx.mark_non_differentiable(alpha)
        return out, alpha

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, _backward(*_arrays(*ctx.saved_tensors, gradients[0]))), None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@_kernel
def _forward(
    query_key: np.ndarray, message: np.ndarray, by_kind: np.ndarray, ends: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nodes, heads, width = message.shape
    real = message.dtype.type
    scale = real(width**-0.5)
    alpha = np.empty((len(kinds), heads), message.dtype)
    peak = np.full((nodes, heads), -np.inf, message.dtype)
    for edge in range(len(kinds)):
        s, t, c = _unsigned(ends, kinds, edge)
        for h in range(heads):
            score = real(0)
            for i in range(width):
                score += query_key[s, 0, h, i] * (query_key[t, 1, h, i] + by_kind[c, 0, h, i])
            alpha[edge, h] = score * scale
            peak[s, h] = max(peak[s, h], score * scale)
    total = np.zeros_like(peak)
    for edge in range(len(kinds)):
        s, t, c = _unsigned(ends, kinds, edge)
        for h in range(heads):
            alpha[edge, h] = np.exp(alpha[edge, h] - peak[s, h])
            total[s, h] += alpha[edge, h]
    out = np.zeros_like(message)
    for edge in range(len(kinds)):
        s, t, c = _unsigned(ends, kinds, edge)
        for h in range(heads):
            weight = alpha[edge, h] / total[s, h]
            alpha[edge, h] = weight
            for i in range(width):
                out[t, h, i] += weight * (message[s, h, i] + by_kind[c, 1, h, i])
    return out, alpha


@_kernel
def _backward(
    query_key: np.ndarray,
    message: np.ndarray,
    by_kind: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    alpha: np.ndarray,
    d_out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes, heads, width = message.shape
    real = message.dtype.type
    scale = real(width**-0.5)
    d_query_key, d_message, d_kind = np.zeros_like(query_key), np.zeros_like(message), np.zeros_like(by_kind)
    d_alpha = np.empty_like(alpha)
    expected = np.zeros((nodes, heads), message.dtype)
    for edge in range(len(kinds)):
        s, t, c = _unsigned(ends, kinds, edge)
        for h in range(heads):
            weight, gradient = alpha[edge, h], real(0)
            for i in range(width):
                gradient += d_out[t, h, i] * (message[s, h, i] + by_kind[c, 1, h, i])
                d_message[s, h, i] += weight * d_out[t, h, i]
                d_kind[c, 1, h, i] += weight * d_out[t, h, i]
            d_alpha[edge, h] = gradient
            expected[s, h] += weight * gradient
    for edge in range(len(kinds)):
        s, t, c = _unsigned(ends, kinds, edge)
        for h in range(heads):
            d_score = alpha[edge, h] * (d_alpha[edge, h] - expected[s, h]) * scale
            for i in range(width):
                d_query_key[s, 0, h, i] += d_score * (query_key[t, 1, h, i] + by_kind[c, 0, h, i])
            for i in range(width):
                d_query_key[t, 1, h, i] += d_score * query_key[s, 0, h, i]
                d_kind[c, 0, h, i] += d_score * query_key[s, 0, h, i]
    return d_query_key, d_message, d_kind


@_kernel
def _unsigned(ends: np.ndarray, kinds: np.ndarray, edge: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Unsigned indices spare the inner loops numba's test for negative ones."""
    return np.uint64(ends[0, edge]), np.uint64(ends[1, edge]), np.uint64(kinds[edge])
