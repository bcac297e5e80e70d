"""The interface between the mathematics and the data, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from jaxreg.arrays import Array, tracing, widest_float, xp
from jaxreg.data.block import Block, Step

T = TypeVar("T")

PROBE_ROWS = 31
GOLDEN_RATIO = (5**0.5 - 1) / 2


def static() -> Any:
    """Mark a dataclass field as part of a compiled program, not an input to it."""
    return field(metadata={"static": True})


def stored_float(X: Array) -> np.dtype:
    """The precision of the user's values, and of results. Integers count as exact."""
    if X.dtype.kind not in "biu" and X.dtype.itemsize <= 4:
        return np.dtype(np.float32)
    return widest_float() if tracing() else np.dtype(np.float64)


def spread_rows(n_rows: int, weight: Array | None, count: int) -> Array:
    """Pick rows from all over the data, each in proportion to its weight.

    The stride wavers, so that rows in a repeating order do not fool it.
    """
    steps = np.arange(count)
    share = (steps + np.modf((steps + 0.5) * GOLDEN_RATIO)[0]) / count
    if weight is None:
        return (share * n_rows).astype(int)
    total = xp.cumsum(weight)
    return xp.minimum(xp.searchsorted(total, share * total[-1], "right"), n_rows - 1)


def _correlate(block: Block) -> Array:
    return block.correlate(block.weigh(block.y.astype(block.X.dtype)))


def total_weight(X: Array, weight: Array | None) -> Array:
    wide = widest_float()
    return wide.type(len(X)) if weight is None else weight.sum(dtype=wide)


@dataclass(frozen=True)
class Design(ABC):
    """A table of rows that can be summed over, as blocks of `(X - shift) * scale`.

    Shifting keeps offsets such as timestamps from cancelling digits, and scaling
    keeps squares in range. Neither changes the optimum, and neither is stored.
    """

    X: Array
    y: Array
    weight: Array | None
    total_weight: Array
    shift: Array
    scale: Array
    fit_intercept: bool = static()
    as_stored: bool = static()  # the shift is 0 and the scale is 1
    stored: np.dtype = static()  # the precision that the user's values have
    dtype: np.dtype = static()  # the precision of arithmetic within a block
    # Whether it is in a program of jaxreg's own, from `jit_for_cpu`.
    on_cpu: bool = field(default=False, metadata={"static": True})

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        stored, wide = stored_float(X), widest_float()
        probe = X[spread_rows(len(X), weight, PROBE_ROWS)].astype(wide)
        probe = xp.sort(probe, axis=0)
        # A median is one of the values, so a constant column becomes exactly zero.
        shift = probe[PROBE_ROWS // 2] * fit_intercept
        reach = xp.maximum(probe[-1] - shift, shift - probe[0])
        reach = xp.where(reach > 0, reach, xp.minimum(xp.abs(shift), 1) / 2)
        # A power of two scales exactly. Its limit keeps penalty * scale² finite.
        limit = np.finfo(stored).maxexp // 3
        scale = xp.ldexp(wide.type(1), xp.minimum(-xp.frexp(reach)[1], limit))
        frame = shift, scale, fit_intercept, False
        return cls(X, y, weight, total_weight(X, weight), *frame, stored, stored)

    @property
    def width(self) -> int:
        """The number of columns, the intercept's included."""
        return self.X.shape[1] + self.fit_intercept

    @property
    def fill(self) -> float:
        """The share of X that is stored."""
        return 1.0

    @property
    def can_widen(self) -> bool:
        return self.dtype != widest_float()

    def widened(self) -> Self:
        """The same stored values, with arithmetic in the widest precision."""
        return replace(self, dtype=widest_float())

    def narrowed(self) -> Self:
        """The same stored values, with arithmetic in float32."""
        return replace(self, dtype=np.dtype(np.float32))

    def reframed(self, shift: Array, scale: Array) -> Self:
        """The same rows, read as `(X - shift) * scale`."""
        return replace(self, shift=shift, scale=scale, as_stored=False)

    def unframed(self) -> Self:
        """The same rows, read as they are stored."""
        shift, scale = xp.zeros_like(self.shift), xp.ones_like(self.scale)
        return replace(self, shift=shift, scale=scale, as_stored=True)

    def with_rows(self, X: Array, y: Array, weight: Array | None) -> Self:
        """Other rows, shifted and scaled as these are."""
        return replace(
            self, X=X, y=y, weight=weight, total_weight=total_weight(X, weight)
        )

    def typical_target(self, count: int) -> Array:
        """The median of y in an odd number of rows."""
        y = self.y[spread_rows(len(self.y), self.weight, count)]
        return xp.sort(y.astype(self.scale.dtype), axis=0)[count // 2]

    def joined(self, values: Array) -> Array:
        """Return a value for every row, given those for the rows that are here."""
        return values

    def sample_size(self, wanted: int) -> int:
        """The rows that can stand in for all, or 0 if that would save too little."""
        return wanted * (4 * wanted <= len(self.y))

    def sample(self, count: int) -> Self:
        """Some rows whose means estimate the weighted means of all rows."""
        rows = spread_rows(len(self.X), self.weight, count)
        return self.with_rows(self._take(rows), self.y[rows], None)

    def only(self, features: Array) -> Self:
        """A copy of some columns."""
        shift, scale = self.shift[features], self.scale[features]
        return replace(self, X=self._take_columns(features), shift=shift, scale=scale)

    def correlate(self, values: Array) -> Array:
        """Return valuesᵀ X, for one value per row."""
        return replace(self, y=values, weight=None).sum(_correlate, self.width)

    def per_column(self, per_feature: Array, for_intercept: float) -> Array:
        """Extend values on the features with one for the intercept, if there is one."""
        shape = (*per_feature.shape[:-1], int(self.fit_intercept))
        extra = xp.full(shape, for_intercept, per_feature.dtype)
        return xp.concatenate([per_feature, extra], axis=-1)

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return `coef` and `intercept` in the user's units."""
        p = self.X.shape[1]
        coef = (theta[..., :p] * self.scale).T
        return coef, theta[..., p:].sum(axis=-1) - self.shift @ coef

    def parameters(self, coef: Array, intercept: Array) -> Array:
        """The inverse of `coefficients`."""
        level = (intercept + self.shift @ coef)[..., None]
        return xp.concatenate([coef.T / self.scale, level], -1)[..., : self.width]

    @abstractmethod
    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        """Add up `kernel` over blocks: for matrix products, bound by arithmetic.

        The kernel uses `xp`. Blocks shrink if it needs many `floats_per_row`.
        """

    @abstractmethod
    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        """Add up `kernel` over blocks, compiled so that X is read only once.

        The kernel is a JAX function, and equal kernels share their compilation.
        """

    @abstractmethod
    def scores(self, theta: Array) -> Array:
        """Return the score of every row."""

    @abstractmethod
    def scan(self, step: Step[T], carry: T, order: Array, size: int) -> T:
        """Pass `carry` through `step` for each block of `size` rows, in this order.

        The order may end in -1s, which stand for no row. The step is a pytree and a
        JAX function.
        """

    def _take_columns(self, features: Array) -> Array:
        return self.X[:, features]

    def _take(self, rows: Array) -> Array:
        return self.X[rows]

    def block(self, X: Array, y: Array, weight: Array | None, capacity: int) -> Block:
        """Standardise some raw rows."""
        if not self.as_stored:
            exact = np.promote_types(self.stored, self.dtype)
            X = xp.asarray(X, exact) - self.shift.astype(exact)
            X *= self.scale.astype(exact)
        weight = None if weight is None else xp.asarray(weight, self.dtype)
        return Block(xp.asarray(X, self.dtype), y, weight, self.fit_intercept, capacity)
