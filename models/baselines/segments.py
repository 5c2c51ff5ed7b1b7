"""Joins and reductions over unpadded items, each of which has a key or belongs to a segment."""

import torch
from torch import Tensor

from models.softmax import segment_softmax


def join(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The places (i, j) of all equal keys `left[i] == right[j]`, in order of i."""
    keys, order = right.sort(stable=True)
    first = torch.searchsorted(keys, left)
    counts = torch.searchsorted(keys, left, right=True) - first
    i = torch.repeat_interleave(counts)
    skipped = first - (counts.cumsum(0) - counts)
    return i, order[torch.arange(len(i), device=i.device) + skipped[i]]


def segment_sum(items: Tensor, segment: Tensor, segments: int) -> Tensor:
    return items.new_zeros(segments, items.size(1)).index_add(0, segment, items)


def segment_reduce(items: Tensor, segment: Tensor, segments: int, reduce: str) -> Tensor:
    """The "mean" or "amax" of each segment's rows, and zero for an empty segment."""
    index = segment.unsqueeze(1).expand_as(items)
    return items.new_zeros(segments, items.size(1)).scatter_reduce(
        0, index, items, reduce, include_self=False
    )


def attend(query: Tensor, key: Tensor, value: Tensor, segment: Tensor) -> Tensor:
    """Scaled dot-product attention of each row of `query` over the items of its own segment."""
    score = (query.index_select(0, segment) * key).sum(1, keepdim=True) * key.size(1) ** -0.5
    return segment_sum(segment_softmax(score, segment, len(query)) * value, segment, len(query))
