"""The sparse rows of a `Block`, standardised without filling in their zeros."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxreg.arrays import Array, sum_rows
from jaxreg.data.threads import chunks

DENSE_SHARE = 0.03  # with more of its entries stored, a Gram matrix is quicker dense
DENSE_FLOATS = 2**19


def viewed(kind: type, shape: tuple[int, int], *parts: np.ndarray) -> Any:
    """A SciPy array on slices of others. Its constructor would copy them."""
    view = kind(shape)
    view.data, view.indices, view.indptr = parts
    return view


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Triplets:
    """A sparse matrix on a device, with the two products that a gradient needs."""

    rows: Array  # in rising order
    columns: Array
    values: Array
    shape: tuple[int, int] = field(metadata={"static": True})

    def __matmul__(self, coef: Array) -> Array:
        terms = (self.values * coef[self.columns].T).T
        return jax.ops.segment_sum(terms, self.rows, self.shape[0], True)

    def __rmatmul__(self, values: Array) -> Array:
        terms = (self.values * values[..., self.rows]).T
        return jax.ops.segment_sum(terms, self.columns, self.shape[1]).T


@dataclass(frozen=True)
class Entries:
    """`(raw - shift) * scale` in float64, where `raw` is SciPy's CSR or `Triplets`."""

    raw: Any
    shift: Array
    scale: Array

    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # so that NumPy leaves `values @ entries` to this class

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape

    def __len__(self) -> int:
        return self.raw.shape[0]

    def __getitem__(self, index: tuple[slice, Array]) -> "Entries":
        """Some columns."""
        return Entries(self.raw[index], self.shift[index[1]], self.scale[index[1]])

    def __matmul__(self, coef: Array) -> Array:
        coef = (coef.T * self.scale).T
        return self.raw @ coef - self.shift @ coef

    def __rmatmul__(self, values: Array) -> Array:
        totals = sum_rows(values.T)[..., None]
        raw = self.raw
        if isinstance(raw, Triplets):
            sums = raw.__rmatmul__(values)
        else:
            parts = raw.data, raw.indices, raw.indptr
            sums = (viewed(sparse.csc_array, self.shape[::-1], *parts) @ values.T).T
        return (sums - totals * self.shift) * self.scale

    def __pow__(self, power: int) -> "Entries":
        stored, columns = self.raw.data, self.raw.indices
        if self.shift.any():
            shift = self.shift[columns]
            stored = (stored - shift) ** power - (-shift) ** power
        else:
            stored = stored**power
        raw = viewed(sparse.csr_array, self.shape, stored, columns, self.raw.indptr)
        return Entries(raw, -((-self.shift) ** power), self.scale**power)

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """Return Xᵀ diag(weight) X, for weights of any sign."""
        raw, (n, p) = self.raw, self.shape
        if raw.nnz < DENSE_SHARE * n * p:
            gram = (raw.T @ raw.multiply(weight[:, None]).tocsr()).toarray()
        else:
            gram = np.zeros((p, p))
            for part in chunks(range(n), max(DENSE_FLOATS // max(p, 1), 512)):
                rows = raw[part].toarray()
                gram += (rows.T * weight[part]) @ rows
        if self.shift.any():
            cross = np.outer(weight @ raw - weight.sum() / 2 * self.shift, self.shift)
            gram -= cross + cross.T
        return gram * self.scale * self.scale[:, None]
