"""Fits on the first m rows, for many m at once under `vmap`.

Each sweep yields the training and validation errors of a chunk of sizes. Where it
cannot vouch for a fit they are NaN, and the caller fits that size on its own.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import features, losses
from jaxreg.arrays import Array, xp
from jaxreg.data.moments import Moments
from jaxreg.data.threads import chunks
from jaxreg.fitting import solve
from jaxreg.linalg import Factor
from jaxreg.penalties import Kink, Penalty
from jaxreg.selection.tables import as_if_standardised
from jaxreg.solvers import Solver
from jaxreg.solvers.proximal.quadratic import Quadratic, minimise

CHUNK_FLOATS = 2**17
BLOCK_ROWS = 4096
TRUSTED = 1e-8  # the least share of a sum of squares that keeps enough digits
WORST_LOG_LOSS = -np.log(np.finfo(float).eps)  # where scikit-learn clips it too


class Sweep(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    sizes: np.ndarray  # in rising order
    penalty: Penalty  # its strengths are sizes x features
    fit_intercept: bool
    standardise: bool

    def in_chunks(self, count: int) -> Iterator[tuple[np.ndarray, Penalty]]:
        """The last size repeats to fill its chunk, so that all have one shape."""
        for first in range(0, len(self.sizes), count):
            index = np.minimum(np.arange(first, first + count), len(self.sizes) - 1)
            l2, l1 = (
                each if each is None else each[index] for each in self.penalty[:2]
            )
            yield self.sizes[index], self.penalty._replace(l2=l2, l1=l1)


def least_squares(sweep: Sweep) -> Iterator[np.ndarray]:
    """Solve from running sums of the rows' products, so that X is read once."""
    # The first row is in every prefix, and makes a column that is constant so far 0.
    origin = np.append(sweep.X[0], sweep.y[0]).astype(float) * sweep.fit_intercept
    width = len(origin) + 1

    def table(X: np.ndarray, y: np.ndarray, part: slice) -> np.ndarray:
        return np.column_stack([np.ones(len(y[part])), X[part], y[part]]) - np.append(
            0, origin
        )

    def gram(X: np.ndarray, y: np.ndarray, rows: range) -> Array:
        blocks = (table(X, y, part) for part in chunks(rows, BLOCK_ROWS))
        return sum((block.T @ block for block in blocks), np.zeros((width, width)))

    held_out = gram(sweep.X_val, sweep.y_val, range(len(sweep.y_val)))
    total, done = np.zeros((width, width)), 0
    for sizes, penalty in sweep.in_chunks(_chunk_size(width**2, len(sweep.sizes))):
        starts = np.append(done, sizes[:-1])
        if (sizes - starts).max() <= 16:  # few enough to multiply out in one call
            index = starts[:, None] + np.arange((sizes - starts).max())
            rows = table(sweep.X, sweep.y, slice(done, sizes[-1]))
            rows = (
                rows.take(index - done, axis=0, mode="clip")
                * (index < sizes[:, None])[..., None]
            )
            steps = np.einsum("sri,srj->sij", rows, rows)
        else:
            steps = np.stack(
                [gram(sweep.X, sweep.y, rows) for rows in map(range, starts, sizes)]
            )
        steps[0] += total
        for i in range(1, len(steps)):  # several times as fast as `cumsum`
            steps[i] += steps[i - 1]
        total, done = steps[-1], sizes[-1]
        yield _from_sums(
            steps, held_out, penalty, sweep.fit_intercept, sweep.standardise
        )


def _chunk_size(floats: int, n_sizes: int) -> int:
    return min(max(CHUNK_FLOATS // floats, 1), 256, 1 << (n_sizes - 1).bit_length())


@partial(jax.jit, static_argnums=(3, 4))
def _from_sums(
    grams: Array, held_out: Array, penalty: Penalty, centre: bool, standardise: bool
) -> Array:
    def errors(gram: Array, l2: Array, l1: Array) -> Array:
        gram, own = gram / gram[0, 0], penalty._replace(l2=l2, l1=l1)
        mean = gram[0, 1:] * centre
        products = gram[1:, 1:] - jnp.outer(mean, mean)
        if standardise:
            moments = Moments(
                1, gram[0, 1:-1], gram.diagonal()[1:-1] - gram[0, 1:-1] ** 2
            )
            own = as_if_standardised(own, features.spread(moments))
        coef, least = _minimum(
            products[:-1, :-1] + jnp.diag(own.l2), products[-1, :-1], own
        )
        residual = jnp.hstack([mean[:-1] @ coef - mean[-1], -coef, 1])
        both = jnp.stack([gram, held_out / held_out[0, 0]])
        squares = (both * residual * residual[:, None]).sum(axis=(1, 2))
        sizes = both.diagonal(axis1=1, axis2=2) @ residual**2
        lost = (gram.diagonal()[1:-1] / (products.diagonal()[:-1] + own.l2)).max()
        trusted = (least > TRUSTED * jnp.fmax(lost, 1)) & (
            squares >= TRUSTED * sizes
        ).all()
        return jnp.where(trusted, jnp.sqrt(squares), np.nan)

    return jax.vmap(errors)(grams, penalty.l2, penalty.l1)


def _minimum(hessian: Array, moment: Array, penalty: Penalty) -> tuple[Array, Array]:
    """Return the best coefficients, and the least eigenvalue among those in use."""
    if penalty.is_ridge:
        factor = Factor.of(hessian)
        return factor.solve(moment), factor.least_eigenvalue()
    down = (
        penalty.l1
        if penalty.positive is None
        else jnp.where(penalty.positive, np.inf, penalty.l1)
    )
    kink = Kink(penalty.l1, down)
    allowed = (
        TRUSTED
        * jnp.abs(moment).max()
        * jnp.sqrt(hessian.diagonal() / hessian.diagonal().max())
    )
    allowed = jnp.fmin(allowed, jnp.where(kink.up > 0, 1e-6 * kink.up, np.inf))
    end = minimise(Quadratic(hessian, 0 * moment, -moment, kink), allowed, None)
    met = (jnp.abs(kink.shortest_slope(end.w, end.gradient)) <= 100 * allowed).all()
    used = end.w != 0
    return end.w, met * Factor.of(hessian * (used & used[:, None])).least_eigenvalue()


def classification(
    sweep: Sweep, loss: losses.Loss, solver: Solver, start: tuple, log_loss: bool
) -> Iterator[np.ndarray]:
    """A prefix is a weight for each row. Each chunk starts from the last one's fit."""
    n = len(sweep.X)
    count = _chunk_size(n * sweep.y[0].size, len(sweep.sizes))
    for sizes, penalty in sweep.in_chunks(count):
        rows = n if sizes[-1] > n // 2 else n // 2
        data = sweep.X[:rows], sweep.y[:rows], sweep.X_val, sweep.y_val
        method = loss, solver, sweep.fit_intercept, sweep.standardise, log_loss
        errors, last = _classify(*method, *data, sizes, penalty, start)
        start = last if np.isfinite(errors[-1, 0]) else start
        yield errors


@partial(jax.jit, static_argnums=range(5))
def _classify(
    loss: losses.Loss,
    solver: Solver,
    fit_intercept: bool,
    standardise: bool,
    log_loss: bool,
    X: Array,
    y: Array,
    X_val: Array,
    y_val: Array,
    sizes: Array,
    penalty: Penalty,
    start: tuple,
) -> tuple[Array, tuple]:
    def errors(size: Array, penalty: Penalty) -> tuple[Array, tuple]:
        weight = jnp.arange(len(X)) < size
        if standardise:
            penalty = as_if_standardised(
                penalty, features.spread(features.moments(X, weight))
            )
        fit = solve(X, y, loss, penalty, solver, weight, fit_intercept, start)
        train, val = (
            row_errors(rows @ fit.coef + fit.intercept, targets, log_loss)
            for rows, targets in ((X, y), (X_val, y_val))
        )
        means = jnp.stack([(weight * train).sum() / size, val.mean()])
        return jnp.where(fit.converged, means, np.nan), fit[:2]

    means, fits = jax.vmap(errors)(sizes, penalty)
    return means, jax.tree.map(lambda each: each[-1], fits)


def row_errors(scores: Array, y: Array, log_loss: bool) -> Array:
    """Each row's log loss, or whether its class is missed. y is 0 or 1, or one-hot."""
    if log_loss:
        loss = losses.logistic if y.ndim == 1 else losses.softmax
        return xp.minimum(loss(scores, y.astype(scores.dtype)), WORST_LOG_LOSS)
    wrong = (scores > 0) != y if y.ndim == 1 else scores.argmax(1) != y.argmax(1)
    return wrong.astype(float)
