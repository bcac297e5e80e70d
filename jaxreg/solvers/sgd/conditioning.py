"""What the columns say about the units and the length of a step."""

import numpy as np

from jaxreg.arrays import Array, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.moments import Moments
from jaxreg.linalg import TINY

PROBE_ROWS = 512
POWER_STEPS = 6


def preconditioned(data: Design, moments: Moments, l2: Array) -> Design:
    """Centre the columns, and give each a curvature of 1, the penalty's included."""
    shift = moments.mean * data.fit_intercept
    square = moments.variance + (moments.mean - shift) ** 2 + l2
    return data.reframed(shift, xp.where(square > 0, square, 1) ** -0.5)


def mean_squares(data: Design, moments: Moments) -> Array:
    """The mean square of each column, as the design reads it."""
    square = moments.variance + (moments.mean - data.shift) ** 2
    return data.per_column(square * data.scale * data.scale, 1)


def batch_spread(data: Design, squares: Array, size: int | None) -> Array:
    """The largest eigenvalue that a batch's mean Gram matrix is expected to have."""
    if size == 1:
        return 2 * squares.sum()
    probe = data.sample(PROBE_ROWS) if len(data.X) > PROBE_ROWS else data
    top = xp.maximum(probe.sum(_top_eigenvalue) / probe.total_weight, squares.max())
    top = xp.minimum(top, squares.sum())
    return top if size is None else top * (1 - 1 / size) + 2 * squares.sum() / size


def _top_eigenvalue(block: Block) -> Array:
    """By power iteration. Added over blocks, it bounds that of their sum."""
    width = block.X.shape[1] + block.fit_intercept
    vector = 1 + np.sin(np.arange(width) ** 2, dtype=block.X.dtype)
    for _ in range(POWER_STEPS):
        vector = vector / (xp.sqrt(vector @ vector) + TINY)
        vector = block.correlate(block.weigh(block.scores(vector)))
    return xp.sqrt(vector @ vector)
