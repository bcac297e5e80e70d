"""Three models of the objective's Hessian, from cheap to exact.

Each is built in one pass, and can then `solve`: apply its inverse to a gradient.
`cost` is the time to build it, in units of reading one number of X.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import jax
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, lapack_call, map_rows, put, sum_rows, tracing, xp
from jaxreg.data.block import Block
from jaxreg.linalg import TINY, Factor
from jaxreg.objective import Objective

PRODUCTS_PER_READ = 50  # entries of a Gram matrix updated in the time of one read
READS_PER_HESSIAN_ENTRY = 100  # to add it up, scale it and copy it


class Diagonal(NamedTuple):
    """Each centred column on its own. It undoes scales and means, not correlation."""

    diagonal: Array
    centre: Array  # of each column, and 0 for the intercept's
    mean: Array  # the rows' mean curvature, summed over scores

    @staticmethod
    def cost(rows: int, width: int, k: int) -> float:
        return rows * (8 * width + 40 * k)

    @classmethod
    def at(cls, objective: Objective, theta: Array, damping: Array) -> Self:
        k, data = objective.n_scores, objective.data

        def sums(block: Block) -> tuple[Array, Array]:
            traces = block.per_row(objective.loss.traces, block.scores(theta))
            rows = block.weigh((xp.abs(traces) + k * damping).astype(traces.dtype))
            powers = block.correlate(rows), block.gram_diagonals(rows)
            return xp.stack(powers), rows.sum()

        (first, second), mean = _means(objective, sums, 4 * k * (k > 1))
        centre = first[: len(data.scale)] / xp.maximum(mean, TINY) * data.fit_intercept
        centre = data.per_column(centre, 0)
        spread = xp.maximum(second - centre * first, 1e-5 * second)
        diagonal = xp.maximum(spread / k + objective.penalty_curvature(theta), TINY)
        return cls(xp.broadcast_to(diagonal, theta.shape), centre, mean)

    def solve(self, gradient: Array) -> Array:
        step = (gradient - self.centre * gradient[..., -1:]) / self.diagonal
        return put(step.T, -1, step[..., -1] - step @ self.centre).T

    def least_eigenvalue(self) -> Array:
        return xp.isfinite(self.diagonal).all().astype(float)


class Even(Diagonal):
    """One curvature for all coefficients, so that steps are combinations of the rows.

    Of the fits that tie, such steps lead to the shortest.
    """

    @classmethod
    def at(cls, objective: Objective, theta: Array, damping: Array) -> Self:
        own, squares = super().at(objective, theta, damping), objective.data.scale**2
        level = (own.diagonal[..., : len(squares)] / squares).max()
        even = objective.data.per_column(level * squares, 0)
        return own._replace(diagonal=xp.where(even > 0, even, own.diagonal))


class Kronecker(NamedTuple):
    """One Hessian among the scores, shared by all rows, times one Gram matrix.

    It takes k factors of p x p where the exact Hessian takes one of kp x kp.
    """

    axes: Array  # the eigenvectors of the Hessian among the scores
    factors: Factor  # one for each of those axes, stacked
    diagonal: Array
    mean: Array

    @staticmethod
    def cost(rows: int, width: int, k: int) -> float:
        return Exact.cost(rows + k * width, width, 1) + rows * 10 * k * k

    @classmethod
    def at(cls, objective: Objective, theta: Array, damping: Array) -> Self:
        def sums(block: Block) -> tuple[Array, Array]:
            rows = objective.row_curvatures(block, theta, damping)
            traces = xp.abs(xp.trace(rows, axis1=1, axis2=2))
            return block.gram(traces), sum_rows(rows)

        gram, among = _means(objective, sums, objective.n_scores**2)
        mean = xp.abs(xp.trace(among))
        among = among / mean + is_flat(among) / len(among) ** 2
        values, axes = lapack_call(xp.linalg.eigh, among)
        penalty = xp.diag(objective.penalty_curvature(theta))
        values = xp.maximum(xp.abs(values), np.finfo(objective.data.dtype).eps)
        factors = map_rows(lambda value: Factor.near(value * gram + penalty), values)
        return cls(axes, factors, axes**2 @ factors.root**2, mean)

    def solve(self, gradient: Array) -> Array:
        pairs = self.factors, self.axes.T @ gradient
        return self.axes @ map_rows(lambda pair: pair[0].solve(pair[1]), pairs)

    def least_eigenvalue(self) -> Array:
        return jax.tree.map(lambda a: a[-1], self.factors).least_eigenvalue()


class Exact(NamedTuple):
    """The Hessian itself."""

    factor: Factor
    mean: Array

    @staticmethod
    def cost(rows: int, width: int, k: int) -> float:
        grams = k * (k + 1) if k > 1 else 1
        products = rows * grams * width**2 + (k * width) ** 3
        reads = rows * (4 * grams * width + 10 * k * k)
        reads += READS_PER_HESSIAN_ENTRY * (k * width) ** 2
        return products / PRODUCTS_PER_READ + reads

    @classmethod
    def at(cls, objective: Objective, theta: Array, damping: Array) -> Self:
        hessian, mean = cls.of_loss(objective, theta, damping)
        penalty = xp.tile(objective.penalty_curvature(theta), objective.n_scores)
        return cls(Factor.near(hessian + xp.diag(penalty)), mean)

    @staticmethod
    def of_loss(
        objective: Objective,
        theta: Array,
        damping: Array,
        features: Array | None = None,
        free: Array | None = None,
    ) -> tuple[Array, Array]:
        """Return the loss's Hessian on some `features` or all, and the rows' mean.

        Only `free` columns get curvature where the loss is flat; None means all.
        """
        k, fit_intercept = objective.n_scores, objective.data.fit_intercept
        width = theta.shape[-1] if features is None else len(features) + fit_intercept
        left, right = np.triu_indices(k)
        uniform = k == 1 and objective.loss.function is losses.squared

        def sums(block: Block) -> tuple[Array, Array]:
            some = block if features is None else block._replace(X=block.X[:, features])
            if uniform:
                ones = xp.ones((len(block.X), 1, 1))
                return some.gram(block.weight), block.weigh(ones).sum(axis=0)
            rows = objective.row_curvatures(block, theta, damping)
            if k == 1:
                return some.gram(rows[:, 0, 0]), rows.sum(axis=0)
            return some.grams(rows[:, left, right]), sum_rows(rows)

        floats = len(left) * (width if tracing() else 8)
        hessian, among = _means(objective, sums, floats * (k > 1))
        if k > 1:
            pair = np.zeros((k, k), int)
            pair[left, right] = pair[right, left] = range(len(left))
            flat = is_flat(among) * hessian[pair.diagonal()].sum(axis=0) / k**2
            flat = flat if free is None else flat * (free & free[:, None])
            hessian = (hessian[pair] + flat).transpose(0, 2, 1, 3)
            hessian = hessian.reshape(k * width, k * width)
        return hessian, xp.abs(xp.trace(among))

    @property
    def diagonal(self) -> Array:
        return self.factor.root**2

    def solve(self, gradient: Array) -> Array:
        return self.factor.solve(gradient.ravel()).reshape(gradient.shape)

    def least_eigenvalue(self) -> Array:
        return self.factor.least_eigenvalue()


Curvature: TypeAlias = Diagonal | Kronecker | Exact


def _means(
    objective: Objective, sums: Callable[[Block], tuple[Array, Array]], floats: int
) -> tuple[Array, Array]:
    data = objective.data
    first, second = data.sum(sums, floats)
    return first / data.total_weight, second / data.total_weight


def is_flat(among: Array) -> Array:
    """Whether adding one number to all scores changes nothing, as in softmax.

    The gradient never points that way, so giving it curvature changes no step, and
    keeps rounding errors from growing there.
    """
    return xp.abs(among.sum()) < 1e-4 * xp.trace(among)
