"""Some rows of the data, and the products that can be taken with them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, sum_rows, tracing, widen, xp
from jaxreg.data.entries import Entries

T = TypeVar("T")

GPU_SLAB_ROWS = 2048


class Block(NamedTuple):
    """Standardised rows `X`, with their targets and weights (None for all ones).

    Each product treats `X` as followed by a column of ones if `fit_intercept`.
    Parameters have one row per score, so their last axis runs over these columns.
    """

    X: Array
    y: Array
    weight: Array | None
    fit_intercept: bool
    capacity: int  # the rows of a full block
    by_column: bool = False  # X lies in Fortran order, which XLA must be shown

    def scores(self, theta: Array) -> Array:
        theta, p = theta.astype(self.X.dtype), self.X.shape[1]
        coef = theta[..., :p]
        scores = (coef @ self.X.T).T if self.by_column else self.X @ coef.T
        return scores + theta[..., p] if self.fit_intercept else scores

    def correlate(self, values: Array) -> Array:
        """Return valuesᵀ X: the transpose of `scores`."""
        product = (self.X.T @ values).T if self.by_column else values.T @ self.X
        if not self.fit_intercept:
            return product
        return xp.concatenate([product, sum_rows(values)[..., None]], axis=-1)

    def weigh(self, values: Array) -> Array:
        """Weight each row. A row of weight zero gives zero, whatever it holds."""
        if self.weight is None:
            return values
        return xp.where(self.weight > 0, self.weight * values.T, 0).T

    def gram(self, weight: Array | None) -> Array:
        """Return Xᵀ diag(weight) X, for weights that are not negative."""
        if isinstance(self.X, Entries):
            weight = np.ones(len(self.X)) if weight is None else weight
            gram, edge = self.X.gram(weight), self.correlate(weight)
        else:
            root = (
                xp.ones(len(self.X), self.X.dtype)
                if weight is None
                else xp.sqrt(weight)
            )
            rows = self.X if weight is None else root[:, None] * self.X
            gram, edge = _cross(rows, rows), xp.append(root @ rows, root @ root)
        if not self.fit_intercept:
            return gram
        return xp.concatenate([xp.concatenate([gram, edge[:-1, None]], 1), edge[None]])

    def grams(self, weights: Array) -> Array:
        """Return a Gram matrix for each column of `weights`, of any sign."""
        if isinstance(self.X, Entries):
            return np.stack([self.gram(each) for each in weights.T])
        rows = self.columns()
        if not tracing():  # one at a time stays in cache
            return np.stack([(rows.T * each) @ rows for each in weights.T.copy()])
        scaled = (weights[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
        return _cross(scaled, rows).reshape(-1, rows.shape[1], rows.shape[1])

    def gram_diagonals(self, weights: Array) -> Array:
        return self._replace(X=self.X**2).correlate(weights)

    def columns(self) -> Array:
        """Return the dense rows, ones included."""
        ones = xp.ones((len(self.X), int(self.fit_intercept)), self.X.dtype)
        return xp.hstack([self.X, ones])

    def per_row(self, compiled: Callable[[Array, Array], Array], z: Array) -> Array:
        """Apply a compiled function of scores and targets, always at one shape."""
        if tracing():
            return compiled(z, self.y)
        full = [z, self.y.astype(z.dtype, copy=False)]
        if len(z) < self.capacity:
            padding = self.capacity - len(z)
            full = [
                np.concatenate([a, np.zeros((padding, *a.shape[1:]), a.dtype)])
                for a in full
            ]
        return jax.tree.map(lambda rows: np.asarray(rows)[: len(z)], compiled(*full))


Kernel: TypeAlias = Callable[[Block, Array], T]  # of a block and parameters
Step: TypeAlias = Callable[[T, Block, Array], T]  # also of the number of real rows


def _cross(left: Array, right: Array) -> Array:
    """Return leftᵀ right. NumPy calls BLAS `syrk` when they are the same array."""
    slabs, ragged = divmod(len(left), GPU_SLAB_ROWS)
    if not tracing() or ragged or slabs < 2:
        return widen(left.T @ right) if tracing() else left.T @ right

    def whole(left: Array, right: Array) -> Array:
        return widen(left.T @ right)

    def by_slabs(left: Array, right: Array) -> Array:
        # One long product has too few outputs to fill a GPU, and sums in float32.
        left, right = (a.reshape(slabs, GPU_SLAB_ROWS, -1) for a in (left, right))
        return widen(jnp.einsum("sri,srj->sij", left, right)).sum(axis=0)

    return lax.platform_dependent(left, right, cpu=whole, default=by_slabs)
