"""`edge_attention` from two Triton kernels, so that no vector is ever written for an edge."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from models.edges import Edges, Grouping
from models.softmax import segment_softmax

_EDGES_A_PROGRAM = 64
# A table [rows, heads, d], and the row of it that each edge reads.
_Lookup = tuple[Tensor, Tensor]


class TritonEdgeAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query_key: Tensor, message: Tensor, by_kind: Tensor, edges: Edges) -> Any:
        (query, key), (kind_key, kind_message) = query_key.unbind(1), by_kind.unbind(1)
        score = _dot((query, edges.source), (key, edges.target), (kind_key, edges.kind))
        alpha = segment_softmax(score * query.size(2) ** -0.5, edges.source, len(message))
        out = torch.zeros_like(message, dtype=torch.float32)
        _add(out, edges.by_target, alpha, (message, edges.source), (kind_message, edges.kind))
        ctx.edges = edges
        ctx.save_for_backward(query_key, message, by_kind, alpha)
        ctx.mark_non_differentiable(alpha)
        return out.to(message.dtype), alpha

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        *inputs, alpha = ctx.saved_tensors
        edges, d_out = ctx.edges, gradients[0].contiguous()
        (query, key), message, (kind_key, kind_message) = inputs[0].unbind(1), inputs[1], inputs[2].unbind(1)
        d_alpha = _dot((d_out, edges.target), (message, edges.source), (kind_message, edges.kind))
        source = edges.source.unsqueeze(1).expand_as(alpha)
        expected = alpha.new_zeros(message.shape[:2]).scatter_add_(0, source, alpha * d_alpha)
        d_score = alpha * (d_alpha - expected.gather(0, source)) * query.size(2) ** -0.5

        d_query_key, d_message, d_kind = (torch.zeros_like(each, dtype=torch.float32) for each in inputs)
        _add(d_query_key[:, 0], edges.by_source, d_score, (key, edges.target), (kind_key, edges.kind))
        _add(d_query_key[:, 1], edges.by_target, d_score, (query, edges.source))
        _add(d_kind[:, 0], edges.by_kind, d_score, (query, edges.source))
        _add(d_message, edges.by_source, alpha, (d_out, edges.target))
        _add(d_kind[:, 1], edges.by_kind, alpha, (d_out, edges.target))
        return d_query_key, d_message, d_kind, None


def _dot(a: _Lookup, b: _Lookup, c: _Lookup) -> Tensor:
    """[edges, heads]: a . (b + c)."""
    out = torch.empty(len(a[1]), a[0].size(1), dtype=torch.float32, device=a[0].device)
    _launch(_dot_kernel, a, out, *_strided(a), *_strided(b), *_strided(c))
    return out


def _add(out: Tensor, grouping: Grouping, weight: Tensor, a: _Lookup, b: _Lookup | None = None) -> None:
    """Add each edge's weight * (a + b) to the row of `out` that is its key in `grouping`."""
    precision = "ieee" if a[0].dtype == torch.float32 else "tf32"
    arguments = (out, out.stride(0), *grouping, weight, *_strided(a), *_strided(b or a))
    _launch(_add_kernel, a, *arguments, b is not None, precision)


def _strided(lookup: _Lookup) -> tuple[Tensor, int, Tensor]:
    return lookup[0], lookup[0].stride(0), lookup[1]


def _launch(kernel: Any, like: _Lookup, *arguments: Any) -> None:
    edges, (_, heads, width) = len(like[1]), like[0].shape
    programs = triton.cdiv(edges, _EDGES_A_PROGRAM) * heads
    kernel[(programs,)](
        *arguments, edges, heads, width, max(16, triton.next_power_of_2(width)), _EDGES_A_PROGRAM
    )


@triton.jit
def _rows(table, stride, index, edge, column, inside):  # type: ignore[no-untyped-def]
    row = tl.load(index + edge)
    return tl.load(table + row[:, None] * stride + column[None, :], inside, other=0).to(tl.float32)


@triton.jit(do_not_specialize=["edges"])
def _dot_kernel(  # type: ignore[no-untyped-def]
    out, a, a_stride, a_index, b, b_stride, b_index, c, c_stride, c_index,
    edges, heads: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(0) % heads
    place = tl.program_id(0) // heads * block + tl.arange(0, block)
    edge = tl.minimum(place, edges - 1)
    column, inside = head * width + tl.arange(0, padded), (tl.arange(0, padded) < width)[None, :]
    other = _rows(b, b_stride, b_index, edge, column, inside) + _rows(
        c, c_stride, c_index, edge, column, inside
    )
    product = _rows(a, a_stride, a_index, edge, column, inside) * other
    tl.store(out + edge * heads + head, tl.sum(product, 1), place < edges)


@triton.jit(do_not_specialize=["edges"])
def _add_kernel(  # type: ignore[no-untyped-def]
    out, out_stride, keys, order, weight, a, a_stride, a_index, b, b_stride, b_index,
    has_b: tl.constexpr, precision: tl.constexpr,
    edges, heads: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(0) % heads
    place = tl.program_id(0) // heads * block + tl.arange(0, block)
    real = place < edges
    edge, key = tl.load(order + place, real, other=0), tl.load(keys + place, real, other=-1)
    column, inside = head * width + tl.arange(0, padded), (tl.arange(0, padded) < width)[None, :]
    value = _rows(a, a_stride, a_index, edge, column, inside)
    if has_b:
        value += _rows(b, b_stride, b_index, edge, column, inside)
    value *= tl.load(weight + edge * heads + head)[:, None]
    # One matrix product sums each run of equal keys, and only a run's first edge writes.
    total = tl.dot((key[:, None] == key[None, :]).to(tl.float32), value, input_precision=precision)
    first = real & (key != tl.load(keys + place - 1, real & (tl.arange(0, block) > 0), other=-1))
    address = out + key[:, None].to(tl.int64) * out_stride + column[None, :]
    tl.atomic_add(address, total, first[:, None] & inside, sem="relaxed")
