from functools import cached_property
from typing import NamedTuple

from torch import Tensor


class Grouping(NamedTuple):
    """The edges sorted by one of their columns."""

    keys: Tensor
    order: Tensor


class Edges:
    """A batch's edges, self-loops included. A kind is a (relation, source type, target type).

    The groupings are sorted when they are first asked for, and then serve every layer.
    """

    def __init__(self, index: Tensor, kind: Tensor) -> None:
        self.index, self.kind = index, kind
        self.source, self.target = index

    @cached_property
    def by_source(self) -> Grouping:
        return Grouping(*self.source.int().sort())

    @cached_property
    def by_target(self) -> Grouping:
        return Grouping(*self.target.int().sort())

    @cached_property
    def by_kind(self) -> Grouping:
        return Grouping(*self.kind.int().sort())
