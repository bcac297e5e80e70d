"""The means and variances of columns."""

from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design


class Moments(NamedTuple):
    """What standardising needs to know of some rows.

    >>> Moments(1, 0.0, 0.0).merged(Moments(1, 4.0, 0.0))
    Moments(total=2, mean=2.0, variance=4.0)
    """

    total: Array  # the weight of the rows
    mean: Array
    variance: Array

    @classmethod
    def of(cls, data: Design) -> "Moments":
        """Measure them in one pass. The design's shift keeps digits from cancelling."""
        return cls.from_sums(data, *data.sum(_sums))

    @classmethod
    def from_sums(cls, data: Design, values: Array, squares: Array) -> "Moments":
        first, second = values / data.total_weight, squares / data.total_weight
        variance = xp.maximum(second - first**2, 0) / data.scale / data.scale
        return cls(data.total_weight, data.shift + first / data.scale, variance)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        total = self.total + other.total
        share, gap = other.total / total, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2)
        return Moments(
            total, self.mean + share * gap, variance + share * other.variance
        )


def _sums(block: Block) -> tuple[Array, Array]:
    X, weight = block.X, block.weight
    weight = xp.ones(len(X), X.dtype) if weight is None else weight
    if block.weight is None and isinstance(X, np.ndarray):  # with no square in memory
        return weight @ X, np.einsum("ij,ij->j", X, X)
    return weight @ X, weight @ X**2
