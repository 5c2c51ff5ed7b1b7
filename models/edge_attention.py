"""The part of a QA-GNN layer that runs once an edge. It holds no matrix product."""

import torch
from torch import Tensor

from models.edge_attention_cpu import FusedEdgeAttention


def edge_attention(
    query_key: Tensor, message: Tensor, by_kind: Tensor, edge_index: Tensor, edge_kind: Tensor
) -> tuple[Tensor, Tensor]:
    r"""For each edge :math:`s \to t` of kind :math:`c`, and each head,

    .. math::
        \alpha_{st} = \mathrm{softmax}_t \, q_s^\top (k_t + k_c) / \sqrt{d}, \qquad
        o_t = \sum_s \alpha_{st} (m_s + m_c).

    Args:
        query_key: [nodes, 2, heads, d], each node's :math:`q` and :math:`k`.
        message: [nodes, heads, d].
        by_kind: [kinds, 2, heads, d], each kind's :math:`k` and :math:`m`.
        edge_index: [2, edges].
        edge_kind: [edges].

    Returns:
        :math:`o` [nodes, heads, d], and :math:`\alpha` [edges, heads], which carries no gradient.
    """
    implementation = FusedEdgeAttention.apply if message.is_cpu else gather_scatter_attention
    return implementation(query_key, message, by_kind, edge_index, edge_kind)


def gather_scatter_attention(
    query_key: Tensor, message: Tensor, by_kind: Tensor, edge_index: Tensor, edge_kind: Tensor
) -> tuple[Tensor, Tensor]:
    """`edge_attention` in plain tensor operations, for any device."""
    source, target = edge_index
    # Sums over a hub's edges need more precision than bfloat16 has.
    exact = torch.promote_types(message.dtype, torch.float32)
    query, key = query_key.to(exact).unbind(1)
    kind_key, kind_message = by_kind.to(exact).unbind(1)
    keys = key.index_select(0, target) + kind_key.index_select(0, edge_kind)
    score = (query.index_select(0, source) * keys).sum(-1) * query.size(-1) ** -0.5
    alpha = segment_softmax(score, source, message.size(0))
    messages = message.to(exact).index_select(0, source) + kind_message.index_select(0, edge_kind)
    out = torch.zeros_like(message, dtype=exact).index_add(0, target, alpha.unsqueeze(-1) * messages)
    return out.to(message.dtype), alpha.detach()


def segment_softmax(score: Tensor, segment: Tensor, segments: int) -> Tensor:
    """Softmax of [items, heads] among the items of each segment."""
    index = segment.unsqueeze(1).expand_as(score)
    blank = score.new_zeros(segments, score.size(1))
    peak = blank.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
    weight = (score - peak.index_select(0, segment)).exp()
    return weight / blank.to(weight.dtype).index_add(0, segment, weight).index_select(0, segment)
