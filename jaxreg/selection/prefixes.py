"""Fits on the first m rows, for many m at once.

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
from jaxreg.arrays import Array, jit
from jaxreg.data.kinds import opened
from jaxreg.data.moments import Moments
from jaxreg.data.threads import chunks
from jaxreg.fitting import solve
from jaxreg.linalg import Factor
from jaxreg.penalties import Kink, Penalty
from jaxreg.selection.nearby import Grouped, Members
from jaxreg.selection.tables import as_if_standardised
from jaxreg.solvers.proximal.quadratic import Quadratic, minimise

CHUNK_FLOATS = 2**17
BLOCK_ROWS = 4096
STEP_MEMBERS, GROWTH = 48, 1.15  # the most sizes in step, and their greatest ratio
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


@partial(jit, static_argnums=(3, 4))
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
    sweep: Sweep, loss: losses.Loss, log_loss: bool
) -> Iterator[np.ndarray]:
    """Each chunk of sizes is solved in step, from the last fit of the chunk before."""
    X, y, sizes = sweep.X, sweep.y, sweep.sizes
    with opened(X, y, None) as data:
        train = Grouped.of(data.widened(), loss, np.arange(len(X)))
        others = train.data.with_rows(sweep.X_val, sweep.y_val, None)
        held_out = Grouped.of(others, loss, -np.ones(len(sweep.X_val)))
        error = _log_loss if log_loss else _is_missed
        l2 = sweep.penalty.l2 * (_spreads(X, sizes) ** 2 if sweep.standardise else 1)
        theta, first = np.full((), np.nan), 0
        while first < len(sizes):
            if np.isnan(theta).any():
                size = sizes[first]
                fit = solve(
                    X[:size], y[:size], loss, Penalty(l2[first]), None, None, True
                )
                theta = data.parameters(fit.coef, fit.intercept)
            stop = min(
                first + STEP_MEMBERS,
                np.searchsorted(sizes, GROWTH * sizes[first], "right"),
            )
            index = np.minimum(np.arange(first, first + STEP_MEMBERS), stop - 1)
            chunk = sizes[index]
            members = Members(
                np.stack([theta] * len(chunk)), np.c_[chunk, chunk + len(X)]
            )
            # From the rows that all members have, so it hides no flat direction.
            hessian = train.only(slice(chunk[0])).hessian(theta)
            hessians = hessian * (chunk / chunk[0])[:, None, None]
            ridge = data.per_column(l2[index] * chunk[:, None] * data.scale**2, 0)
            rows = train.only(slice(chunk[-1]))
            members = members._replace(theta=rows.refined(members, hessians, ridge))
            errors = (
                rows.sums(error, members) / chunk,
                held_out.sums(error, members) / len(sweep.X_val),
            )
            missed = np.isnan(members.theta.reshape(len(chunk), -1)[:, :1])
            yield np.where(missed, np.nan, np.column_stack(errors))[: stop - first]
            theta, first = members.theta[-1], stop


def _spreads(X: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """What a scaler would divide each prefix by."""
    sums = np.zeros((2, len(sizes), X.shape[1]))
    for i, rows in enumerate(map(range, np.append(0, sizes[:-1]), sizes)):
        for part in chunks(rows, BLOCK_ROWS):
            shifted = X[part].astype(float) - X[0]
            sums[:, i] += shifted.sum(axis=0), (shifted * shifted).sum(axis=0)
    mean, square = sums.cumsum(axis=1) / sizes[:, None]
    return features.spread(Moments(sizes, mean, square - mean**2))


def _log_loss(scores: Array, y: Array) -> Array:
    loss = losses.logistic if y.ndim == 1 else losses.softmax
    return jnp.minimum(loss(scores, y), WORST_LOG_LOSS)


def _is_missed(scores: Array, y: Array) -> Array:
    return (scores > 0) != y if y.ndim == 1 else scores.argmax(1) != y.argmax(1)
