from torch import Tensor


def segment_softmax(score: Tensor, segment: Tensor, segments: int) -> Tensor:
    """Softmax of [items, heads] among the items of each segment."""
    index = segment.unsqueeze(1).expand_as(score)
    blank = score.new_zeros(segments, score.size(1))
    peak = blank.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
    weight = (score - peak.gather(0, index)).exp()
    return weight / blank.to(weight.dtype).scatter_add(0, index, weight).gather(0, index)
