"""Standardising and polynomial expansion, as pure functions.

JAX input stays on its device, and they work under `jit`, `vmap` and `grad`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import Array, tracing, xp
from jaxreg.data import inputs, placement, rowwise
from jaxreg.data.device import DeviceDesign
from jaxreg.data.kinds import opened
from jaxreg.data.moments import Moments

__all__ = ["Moments", "moments", "polynomial", "standardize"]


def moments(X: Any, sample_weight: Any = None) -> Moments:
    """Return the `total` weight, and each column's `mean` and `variance`.

    Outside a trace they are NumPy and float64. A column with a NaN gets NaN.

    >>> moments([[1.0], [5.0]]).variance
    array([4.])
    """
    X = inputs.as_matrix(X)
    weight = inputs.as_weights(sample_weight, len(X))
    if tracing():
        with jax.default_matmul_precision("highest"):
            return Moments.of(DeviceDesign.of(xp.asarray(X), X[:, 0], weight, True))
    with opened(X, np.zeros(len(X), bool), weight) as data:
        return Moments.of(data.widened())


def spread(of: Moments) -> Array:
    """The standard deviations, with 1 for a column that is constant to rounding."""
    rounding = 2 * np.finfo(of.mean.dtype).eps * xp.abs(of.mean)
    return xp.sqrt(xp.where(of.variance <= rounding**2, 1, of.variance))


def standardize(X: Any, mean: Any = None, scale: Any = None) -> Array:
    """Return `(X - mean) / scale`; by default, columns of mean 0 and variance 1.

    Constant columns become zero.

    >>> standardize([[1.0, 7.0], [5.0, 7.0]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """
    X = inputs.as_matrix(X)
    if mean is None or scale is None:
        own = moments(X)
        if not tracing() and not np.isfinite(own.mean).all():
            inputs.require_finite(X, "X")
        mean = own.mean if mean is None else mean
        scale = spread(own) if scale is None else scale
    dtype = placement.float_for(X)
    library = xp if isinstance(mean, jax.core.Tracer) else np
    # In two parts, a mean that float32 cannot hold is still taken away in full.
    coarse = library.asarray(mean, dtype)
    fine = (mean - coarse).astype(dtype) if dtype == np.float32 else None
    parts = coarse, fine, xp.asarray(scale, dtype)
    return rowwise.transform(_standardized, X, X.shape[1], *parts)


def _standardized(X: Array, coarse: Array, fine: Array | None, scale: Array) -> Array:
    X = X - coarse
    if fine is not None:
        X -= fine
    X /= scale
    return X


def polynomial(
    X: Any,
    degree: int | tuple[int, int] = 2,
    *,
    interaction_only: bool = False,
    include_bias: bool = True,
) -> Array:
    """Return all products of up to `degree` columns, in scikit-learn's order.

    `degree` may be a pair (least, most). Integers become floats, so no power wraps.

    >>> polynomial([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """
    X = inputs.as_matrix(X)
    expansion = Expansion.of(X.shape[1], degree, interaction_only, include_bias)
    width, dtype = expansion.width, placement.float_for(X)
    size = width * (len(X) * dtype.itemsize + 32)  # 32 for the plan of each product
    what = f"The expansion to {len(X):,} x {width:,}"
    placement.require_memory(X, size, what, "Use fewer columns or a lower degree.")
    if not tracing():
        inputs.require_finite(X, "X")
    return rowwise.transform(expansion, X, width)


@dataclass(frozen=True)
class Expansion:
    """Which products of `n_features` columns to form. Calling it forms them."""

    n_features: int
    least: int
    most: int
    interaction_only: bool
    include_bias: bool

    @classmethod
    def of(cls, p: int, degree: Any, interaction_only: bool, bias: bool) -> "Expansion":
        pair = np.asarray(degree if np.ndim(degree) else (0, degree))
        if pair.shape != (2,) or pair.dtype.kind != "i" or not 0 <= pair[0] <= pair[1]:
            raise ValueError(
                "degree must be an integer >= 0, or a pair (least, most) of them, "
                f"but it is {degree!r}."
            )
        least, most = pair.tolist()
        most = min(most, p) if interaction_only else most
        made = cls(p, max(least, 1), most, bool(interaction_only), bool(bias))
        if made.width == 0:
            raise ValueError(f"degree={degree} with no bias leaves no columns.")
        return made

    @property
    def width(self) -> int:
        p, degrees = self.n_features, range(self.least, self.most + 1)
        if self.interaction_only:
            return self.include_bias + sum(math.comb(p, each) for each in degrees)
        lower = math.comb(p + self.least - 1, p)
        return self.include_bias + math.comb(p + self.most, p) - lower

    def __call__(self, X: Array) -> Array:
        columns = xp.array(X.T, placement.float_for(X), order="K" if tracing() else "C")
        return self._build(columns, xp.multiply, 1, xp).T

    def powers(self) -> np.ndarray:
        """Each product's exponent of each feature."""
        return self._build(np.eye(self.n_features, dtype=int), np.add, 0, np)

    def _build(self, columns: Array, times: Any, unit: int, library: Any) -> Array:
        terms = library.full_like(columns[:1], unit)
        kept = [terms] * self.include_bias
        for degree, (factors, rests) in enumerate(_plan(self), 1):
            terms = columns if degree == 1 else times(columns[factors], terms[rests])
            kept += [terms] * (degree >= self.least)
        return library.concatenate(kept)


@lru_cache(4)
def _plan(expansion: Expansion) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each degree, the products as a column times one of the degree below."""
    p, gap = expansion.n_features, expansion.interaction_only

    def degrees() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        lowest = np.array([p])  # the lowest column in each product so far
        for _ in range(expansion.most):
            firsts = np.searchsorted(lowest, np.arange(p) + gap)
            rests = np.concatenate([np.arange(first, len(lowest)) for first in firsts])
            lowest = np.repeat(np.arange(p), len(lowest) - firsts)
            yield lowest, rests

    return list(degrees())
