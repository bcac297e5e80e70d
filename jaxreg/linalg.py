"""Small dense systems: p x p matrices that a pass over the data has produced."""

from typing import NamedTuple

import jax.scipy.linalg
import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from jaxreg.arrays import Array, lapack_call, tracing, while_loop, xp

TINY = 1e-30  # stands in for zero in a divisor; float32 holds it too


def solve_triangular(matrix: Array, rhs: Array, lower: bool, trans: int = 0) -> Array:
    if tracing():
        solve = jax.scipy.linalg.solve_triangular
        return lapack_call(solve, matrix, rhs, trans=trans, lower=lower)
    if matrix.flags.c_contiguous:  # LAPACK would copy it into Fortran order
        matrix, lower, trans = matrix.T, not lower, 1 - trans
    return lapack.dtrtrs(matrix, rhs, lower=lower, trans=trans)[0]


def cholesky(matrix: Array) -> Array:
    """Return the lower factor, or NaN if `matrix` is not positive definite."""
    if tracing():
        return lapack_call(jax.lax.linalg.cholesky, matrix, symmetrize_input=False)
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    return factor * np.nan if failed else factor


class Factor(NamedTuple):
    """A symmetric matrix as `root * (lower @ lower.T) * root[:, None]`."""

    lower: Array
    root: Array
    inverse: Array | None = None  # of `lower`

    @classmethod
    def of(cls, matrix: Array, jitter: Array = 0.0) -> "Factor":
        """Factor `matrix` at a unit diagonal, so that columns' units play no part."""
        diagonal = xp.abs(matrix.diagonal())
        root = xp.sqrt(xp.maximum(diagonal, TINY))
        unit = matrix / root / root[:, None]
        return cls(cholesky(unit + xp.diag(jitter + (diagonal < TINY))), root)

    @classmethod
    def near(cls, matrix: Array) -> "Factor":
        """Factor `matrix` plus as little of its diagonal as makes it definite."""
        least = 16 * np.finfo(matrix.dtype).eps * len(matrix) ** 0.5
        unset = cls(xp.full_like(matrix, np.nan), xp.ones_like(matrix[0]))
        return while_loop(
            lambda state: xp.isnan(state[0].lower[-1, -1]) & (state[1] < 1e6),
            lambda state: (cls.of(matrix, state[1]), 100 * state[1]),
            (unset, xp.asarray(least, matrix.dtype)),
        )[0]

    def for_many_solves(self) -> "Factor":
        """Trade triangular solves, which a GPU does serially, for products."""
        if not tracing():
            return self
        identity = xp.eye(self.lower.shape[-1], dtype=self.lower.dtype)
        identity = xp.broadcast_to(identity, self.lower.shape)
        return self._replace(inverse=solve_triangular(self.lower, identity, lower=True))

    def solve(self, rows: Array) -> Array:
        """Apply the inverse to a vector, or to each row of a matrix."""
        return self._solve_unit((rows / self.root).T).T / self.root

    def least_eigenvalue(self) -> Array:
        """Estimate it for the unit-diagonal matrix; 0 if the factoring failed."""
        # Two turns of inverse iteration, from a start with no pattern.
        start = np.sin(np.arange(1, len(self.root) + 1) ** 2).astype(self.root.dtype)
        once = self._solve_unit(start)
        twice = self._solve_unit(once / xp.sqrt(once @ once))
        return xp.fmax(1 / xp.sqrt(twice @ twice), 0)

    def _solve_unit(self, rhs: Array) -> Array:
        if self.inverse is not None:
            return self.inverse.T @ (self.inverse @ rhs)
        half = solve_triangular(self.lower, rhs, lower=True)
        return solve_triangular(self.lower, half, lower=True, trans=1)


def rounding_noise(stored: np.dtype, raw_norm: Array, centred_norm: Array) -> Array:
    """The norm below which a column's part in a combination is only rounding.

    Storage rounds the raw values, offset included; arithmetic rounds centred ones.
    """
    arithmetic = float(np.finfo(centred_norm.dtype).eps) ** (5 / 6)
    noise = 2 * float(np.finfo(stored).eps) * raw_norm + arithmetic * centred_norm
    return xp.where(centred_norm > 0, noise, 1)


def echelon(columns: Array, chosen: Array) -> Array:
    """Recombine the `chosen` leading columns so that each has a pivot row to itself.

    Vectors that involve separate sets of rows come apart in this basis.
    """
    lu = jax.scipy.linalg.lu if tracing() else scipy.linalg.lu
    permutation, lower, _ = lapack_call(lu, columns)
    lower = lower * chosen
    pivots = xp.where(chosen[:, None] & chosen, lower, xp.eye(len(lower), dtype=bool))
    return permutation @ solve_triangular(pivots, lower.T, lower=True, trans=1).T


def shortest_solution(
    factor: Array, rhs: Array, noise: Array, ridge: Array, metric: Array
) -> tuple[Array, Factor]:
    """Minimise ‖factor @ u - rhs‖² + Σ ridge·u², breaking ties by ‖metric * u‖.

    A direction is a tie when `factor` moves it by less than the columns' `noise`.
    Also return the normal equations' factor, with the ties held fixed.
    """
    visible = factor / noise
    left, values, right = lapack_call(xp.linalg.svd, visible)
    left, null, right = left[:, ::-1], values[::-1] < 1, right[::-1]

    # Rounding leaves traces of unrelated columns in a null vector. Columns' units
    # could magnify them without limit, so they are cleared.
    size = xp.maximum(xp.linalg.norm(visible, axis=0), 1)[:, None]
    ties = echelon(right.T, null)
    ties = xp.where((xp.abs(ties) * size > 10) | (xp.abs(ties) > 0.5), ties, 0)

    # The shortest solution is orthogonal to every tie: one equation for each.
    unit, least = size[:, 0] * noise, np.finfo(noise.dtype).tiny ** 0.75
    weight = xp.maximum((metric / unit / xp.max(metric / unit)) ** 2, least)
    ties = xp.where(null, weight[:, None] * size * ties, 0)
    orthogonal = echelon(ties, null).T * unit

    equations = xp.where(null[:, None], orthogonal, left.T @ factor)
    targets = xp.where(null[:, None], 0, left.T @ rhs)
    stacked = xp.block(
        [[equations, targets], [xp.diag(xp.sqrt(ridge)), xp.zeros_like(targets)]]
    )
    triangle = lapack_call(xp.linalg.qr, stacked, mode="r")
    upper, rhs = xp.split(triangle[: len(unit)], [len(unit)], 1)
    solution = solve_triangular(upper, rhs, lower=False)
    return solution, Factor(upper.T, xp.ones_like(unit))


def tie_metric(strength: Array) -> Array:
    """Weights for the norm that picks among equal fits: the penalty's, or all ones."""
    strongest = strength.max()
    relative = strength / xp.where(strongest > 0, strongest, 1)
    return xp.where(strongest > 0, xp.sqrt(xp.maximum(relative, 1e-20)), 1)
