"""SciPy's sparse data, read by every core or by a GPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeVar

import jax
import numpy as np
from scipy import sparse

from jaxreg.arrays import Array, add, jit, widen
from jaxreg.data.block import Block
from jaxreg.data.design import spread_rows, stored_float, total_weight
from jaxreg.data.device import product_rows
from jaxreg.data.entries import Entries, Triplets, viewed
from jaxreg.data.host import HostDesign
from jaxreg.data.matrix import Matrix
from jaxreg.data.threads import chunks, share_out

T = TypeVar("T")

BLOCK_ROWS = 2**15
PROBE_ROWS = 255


@dataclass(frozen=True)
class SparseMatrix(Matrix):
    """A tidy CSR array of float64, plus an `offset` for each column."""

    raw: sparse.csr_array
    offset: np.ndarray
    dtype: np.dtype  # the precision that the user's values have
    device: Any = None  # if set, it takes the gradients

    @classmethod
    def of(cls, X: Any) -> Self:
        """Share the user's arrays if they are tidy, and never change them."""
        raw = sparse.csr_array(X, dtype=float)
        if not raw.has_canonical_format:
            raw = raw.copy()
            raw.sum_duplicates()
        return cls(raw, np.zeros(X.shape[1]), stored_float(X))

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.raw.shape

    @property
    def design(self) -> type["SparseDesign"]:
        return SparseDesign

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, raw=self.raw[rows], device=None)

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        return self.raw @ coef + self.offset @ coef

    def toarray(self) -> np.ndarray:
        return self.raw.toarray() + self.offset

    def first_not_finite(self) -> tuple[int, int, float] | None:
        for place in np.flatnonzero(~np.isfinite(self.raw.data))[:1]:
            row = int(np.searchsorted(self.raw.indptr, place, "right")) - 1
            return row, self.raw.indices[place], self.raw.data[place]
        return None

    def view(self, rows: slice) -> sparse.csr_array:
        """A run of rows. SciPy's own slicing would copy them."""
        ends = self.raw.indptr[rows.start : rows.stop + 1]
        stored = slice(ends[0], ends[-1])
        parts = self.raw.data[stored], self.raw.indices[stored], ends - ends[0]
        return viewed(sparse.csr_array, (len(ends) - 1, self.shape[1]), *parts)

    @cached_property
    def triplets(self) -> Triplets:
        listed = self.raw.tocoo(copy=False)
        triplets = Triplets(listed.row, listed.col, listed.data, self.shape)
        return jax.device_put(triplets, self.device)


@dataclass(frozen=True)
class SparseDesign(HostDesign):
    """Blocks of `Entries`, always in float64."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        """Take a large offset out of a column's values: that column is full anyway."""
        probe, shift = X.raw[spread_rows(len(X), weight, PROBE_ROWS)], X.offset.copy()
        reach = np.zeros(X.shape[1])
        np.maximum.at(reach, probe.indices, np.abs(probe.data))
        counts = np.bincount(probe.indices, minlength=len(reach))
        full = np.flatnonzero((counts > PROBE_ROWS // 2) & fit_intercept)
        values = probe[:, full].toarray()
        middle = np.median(values, axis=0) if full.size else np.zeros(0)
        spread = np.abs(values - middle).max(axis=0)
        far = np.isfinite(middle) & (np.abs(middle) > spread)
        if far.any():
            shift[full[far]], reach[full[far]] = middle[far], spread[far]
            ones = sparse.csr_array(np.ones((len(X), 1)))
            taken = ones @ sparse.csr_array(shift[None])
            X = replace(X, raw=X.raw - taken, offset=shift)
        scale = np.ldexp(1.0, np.minimum(-np.frexp(reach)[1], 200))
        frame = shift, scale, fit_intercept, False, X.dtype, Entries.dtype
        return cls(X, y, weight, total_weight(X, weight), *frame)

    @property
    def fill(self) -> float:
        return self.X.raw.nnz / self.X.size

    def sample_size(self, wanted: int) -> int:
        return 0  # a sample would miss most of the rare columns

    def narrowed(self) -> Self:
        return self

    def only(self, features: Array) -> Self:
        X = replace(self.X, raw=self.X.raw[:, features], offset=self.X.offset[features])
        return replace(
            self, X=X, shift=self.shift[features], scale=self.scale[features]
        )

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        most = product_rows(floats_per_row) if floats_per_row else BLOCK_ROWS

        def total(share: range) -> T:
            size = _even_size(len(share), most)
            blocks = (self._block(rows, size) for rows in chunks(share, size))
            return reduce(add, (widen(kernel(block)) for block in blocks))

        return reduce(add, share_out(total, range(len(self.X)), BLOCK_ROWS // 4))

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        if self.X.device is None:
            return self.sum(lambda block: kernel(block, theta))
        frame = self.X.triplets, self.shift - self.X.offset, self.scale
        rows = self.y, self.weight
        return jax.device_get(_sweep(kernel, self.fit_intercept, frame, rows, theta))

    def scores(self, theta: Array) -> Array:
        return self._block(slice(0, len(self.X)), 0).scores(theta)

    def _block(self, rows: slice, capacity: int) -> Block:
        X = Entries(self.X.view(rows), self.shift - self.X.offset, self.scale)
        weight = None if self.weight is None else self.weight[rows]
        return Block(X, self.y[rows], weight, self.fit_intercept, capacity)

    def _gather(self, rows: np.ndarray, out: np.ndarray) -> None:
        out[:] = self.X[rows].toarray()


def _even_size(rows: int, most: int) -> int:
    """A size of block that needs little padding, and that nearby counts share."""
    size = math.ceil(rows / math.ceil(rows / most))
    grain = max(1 << size.bit_length() >> 3, 1024)
    return min(math.ceil(size / grain) * grain, most)


@partial(jit, static_argnums=(0, 1))
def _sweep(
    kernel: Callable, fit_intercept: bool, frame: tuple, rows: tuple, theta: Array
) -> Any:
    y, weight = rows
    return kernel(Block(Entries(*frame), y, weight, fit_intercept, len(y)), theta)
