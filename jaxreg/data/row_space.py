"""Wide data in as many coordinates as it has rows.

With an L2 penalty or none, the best coefficients are a combination of the rows. In an
orthonormal basis of the rows both the scores and the penalty stay the same, so any
solver can work on n columns, and no p x p matrix is ever formed.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from jaxreg.arrays import (
    Array,
    add,
    lapack_call,
    tracing,
    when,
    widen,
    widest_float,
    xp,
)
from jaxreg.data.design import stored_float
from jaxreg.data.threads import claim_cores, share_out
from jaxreg.linalg import Factor, rounding_noise, solve_triangular, tie_metric

# The least eigenvalue at which the rows' Gram matrix gives an accurate basis.
TRUSTED = {np.dtype(np.float32): 1e-3, np.dtype(np.float64): 1e-7}
BLOCK_FLOATS = 2**20
MOST_BLOCKS = 16

Fitted = tuple[Array, Array, Any]  # coef, intercept and the solver's report


def fit_in_row_space(
    X: Array,
    weight: Array | None,
    strength: Array,
    fit_intercept: bool,
    fit: Callable[[Array, Array], Fitted],
    unfitted: Fitted,
    widen_first: bool,
) -> Fitted:
    """Call `fit(coordinates, strength)`, and return its result for the columns of X.

    `unfitted` is the result if X is not finite. `widen_first` skips float32 products.
    """
    (n, p), stored, wide = X.shape, stored_float(X), widest_float()
    used = xp.ones((n, 1), bool) if weight is None else (weight > 0)[:, None]
    origin = X[0 if weight is None else weight.argmax()].astype(wide) * fit_intercept
    stretch = 1 / tie_metric(strength)  # makes the penalty the same for all columns
    step = max(BLOCK_FLOATS // n, -(p // -MOST_BLOCKS))
    parts = [slice(start, start + step) for start in range(0, p, step)]
    spare = -n % 32  # zero columns, so that nearby row counts share a shape

    def columns(part: slice, dtype: np.dtype) -> Array:
        block = xp.asarray(X[:, part], dtype) - origin[part].astype(dtype)
        block *= stretch[part].astype(dtype)
        return block if weight is None else block * used

    def solve(coordinates: Array, lift: Callable[[Array], Array]) -> Fitted:
        padded = xp.pad(coordinates, ((0, 0), (0, spare)))
        coef, intercept, report = fit(padded, xp.full(n + spare, strength.max()))
        coef = (stretch * lift(coef[:n]).T).T
        return coef, intercept - origin @ coef, report

    def factor(dtype: np.dtype) -> tuple[Factor, Array, Array, Array]:
        def products(share: range) -> Array:
            blocks = (columns(parts[i], dtype) for i in share)
            return reduce(add, (widen(block @ block.T) for block in blocks))

        gram = reduce(
            add, share_out(products, range(len(parts)), len(parts) if tracing() else 1)
        )
        rows, empty = Factor.of(gram), gram.diagonal() == 0
        # Rows that only look empty have underflowed.
        trusted = (rows.least_eigenvalue() > TRUSTED[dtype]) & (rows.root.max() > 1e-6)
        return rows, empty, trusted, xp.isfinite(gram.trace())

    # NumPy and SciPy each have BLAS threads, which hold up the other's small tasks.
    with claim_cores():
        found = factor(wide if widen_first else stored)
        if stored != wide and not widen_first:
            found = when(~found[2], lambda _: factor(wide), found)
    rows, empty, trusted, finite = found

    def by_cholesky(_: Fitted) -> Fitted:
        def lift(coef: Array) -> Array:
            mix = solve_triangular(rows.lower, coef, lower=True, trans=1).T
            mix = xp.where(empty, 0, mix / rows.root)
            return xp.concatenate([(mix @ columns(part, wide)).T for part in parts])

        return solve(rows.root[:, None] * rows.lower * ~empty, lift)

    def by_svd(_: Fitted) -> Fitted:
        # The rank is judged with each column in units of its own rounding.
        block = columns(slice(None), wide)
        norm = xp.linalg.norm(block, axis=0)
        offset = xp.abs(origin) * stretch * n**0.5
        noise = rounding_noise(stored, norm + offset, norm) * (p / n) ** 0.5
        triangle = lapack_call(xp.linalg.qr, (block / noise).T, mode="r")
        axes, values, _ = lapack_call(xp.linalg.svd, triangle.T)
        axes = axes * (values > 1)
        # QR is accurate for small columns only if the large ones come first.
        order = xp.argsort(-norm)
        basis, upper = lapack_call(xp.linalg.qr, block[:, order].T @ axes)
        return solve(axes @ upper.T, lambda coef: (basis @ coef)[xp.argsort(order)])

    with claim_cores():
        fitted = when(trusted, by_cholesky, unfitted)
    return when(finite & ~trusted, by_svd, fitted)


def with_scores(
    coordinates: Array, scores: Array, weight: Array | None, fit_intercept: bool
) -> tuple[Array, Array]:
    """Return a `coef` and an `intercept` that give the rows these scores."""
    level = scores[0 if weight is None else weight.argmax()] * fit_intercept
    factor = Factor.near(coordinates.T @ coordinates)
    return factor.solve((scores - level).T @ coordinates).T, level
