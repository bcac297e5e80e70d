"""What the columns say about the units and the length of a step."""

import numpy as np

from jaxreg.arrays import Array, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.device import SMALL_FLOATS, DeviceDesign
from jaxreg.data.entries import Entries
from jaxreg.data.moments import Moments
from jaxreg.linalg import TINY

PROBE_ROWS = 512
POWER_STEPS = 6
PEAK_SHARE = 4  # one value may have this many times the square of a typical row


def measure(data: Design) -> tuple[Moments, Array]:
    """Return the columns' moments, and the typical square of their largest values."""
    if isinstance(data, DeviceDesign) or data.X.size <= SMALL_FLOATS:
        sums = data.sum(_power_sums)
    else:
        sums = data.sweep(_power_sums, np.zeros(1))
    first, second, third, fourth = (each / data.total_weight for each in sums)
    mean = first * data.fit_intercept
    fourth = fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))
    peak = xp.maximum(fourth, 0) / xp.maximum(second - mean**2, TINY)
    return Moments.from_sums(data, *sums[:2]), peak / data.scale / data.scale


def _power_sums(block: Block, _: Array = None) -> list[Array]:
    X = block.X
    weight = xp.ones(len(X), X.dtype) if block.weight is None else block.weight
    squares = X**2
    cubes = X**3 if isinstance(X, Entries) else squares * X
    return [weight @ each for each in (X, squares, cubes, squares**2)]


def preconditioned(data: Design, moments: Moments, peak: Array, l2: Array) -> Design:
    """Centre the columns, and give each a curvature of 1, the penalty's included.

    A column with outliers gets less. Steps on those rows would have to be cut short,
    which would bias the fit for as long as it lasted.
    """
    shift = moments.mean * data.fit_intercept
    square = moments.variance + (moments.mean - shift) ** 2 + l2
    square += peak / (PEAK_SHARE * data.width)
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
