"""Least squares and ridge by the normal equations, made safe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, lapack_call, when, while_loop, widest_float, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.linalg import TINY, Factor, rounding_noise, shortest_solution, tie_metric
from jaxreg.objective import Objective
from jaxreg.solvers.result import Result, Status

# The error accepted in the coefficients, relative to their joint effect.
ACCURACY = {np.dtype(np.float32): 3e-5, np.dtype(np.float64): 1e-11}
SLOWEST_REFINEMENT = 1e-2
FEW_NUMBERS = 2000  # so little data is always refined: it costs next to nothing


class NormalEquations(NamedTuple):
    """Weighted sums of products, with y shifted as X is."""

    gram: Array
    moment: Array
    square: Array
    origin: Array  # the parameters that predict the shift of y

    @classmethod
    def of(cls, data: Design) -> "NormalEquations":
        level = data.typical_target(3) * data.fit_intercept

        def sums(block: Block) -> tuple[Array, Array, Array]:
            y = _target(level, block)
            weighted = block.weigh(y)
            return (
                block.gram(block.weight),
                block.correlate(weighted),
                xp.vdot(weighted, y),
            )

        gram, moment, square = data.sum(sums)
        is_intercept = np.arange(data.width) == len(data.scale)
        return cls(gram, moment, square, level[..., None] * is_intercept)


def _target(level: Array, block: Block) -> Array:
    return (block.y - level).astype(block.X.dtype)


@dataclass(frozen=True)
class ClosedForm:
    """The exact minimum of the squared loss with an L2 penalty or none.

    One pass forms the Gram matrix. Its Cholesky factor gives the answer, and tells
    how many digits that has. If too few, passes over the residuals refine it. If it
    has none, a second Gram matrix, of whitened columns, resolves what the first
    could not, and gives the shortest of the coefficients that fit equally well.

    >>> from jaxreg import fit
    >>> fit([[0], [1], [2]], [1, 3, 5], solver=ClosedForm()).coef.round(4)
    array([2.])
    """

    def solve(self, objective: Objective, start: Array | None) -> Result:
        data = objective.data
        ridge = objective.penalty.l2 * data.scale * data.scale
        ridge = data.per_column(ridge * data.total_weight, 0)
        gram, moment, _, origin = NormalEquations.of(data)
        target = partial(_target, origin.sum(axis=-1))
        finite = xp.isfinite(gram.trace() + moment.sum())
        factor = Factor.of(gram + xp.diag(ridge))
        theta = factor.solve(moment)

        # Each solve with this factor leaves about this share of the error before it.
        rate = np.finfo(data.dtype).eps / xp.maximum(factor.least_eigenvalue(), TINY)
        hopeless = finite & (rate > SLOWEST_REFINEMENT)
        theta, factor = when(
            hopeless,
            lambda _: _by_whitening(data, gram, target, objective.penalty.l2),
            (theta, factor),
        )
        rate = xp.where(hopeless | ~finite, 0, rate)
        # Start with an error that forces one turn on data so small that it is free.
        error = xp.maximum(rate, (data.X.size < FEW_NUMBERS) * SLOWEST_REFINEMENT)

        def refine(state: tuple[Array, Array]) -> tuple[Array, Array]:
            theta, error = state
            pull = data.widened().sum(
                lambda b: b.correlate(b.weigh(target(b) - b.scores(theta)))
            )
            return theta + factor.solve(pull - ridge * theta), error * rate

        wanted = ACCURACY[data.stored]
        theta, _ = while_loop(lambda state: state[1] > wanted, refine, (theta, error))
        theta += origin
        finite &= xp.isfinite(theta.sum())
        status = xp.where(finite, Status.CONVERGED, Status.NOT_FINITE)
        return Result.of(theta, status, 1)


def _by_whitening(
    data: Design, gram: Array, target: Callable[[Block], Array], strength: Array
) -> tuple[Array, Factor]:
    """Solve to the accuracy of QR with one more pass, made only of matrix products.

    A Gram matrix holds half of the digits of X. The columns that it whitens are so
    much better conditioned that their own Gram matrix holds the other half.
    """
    norm = xp.sqrt(gram.diagonal())
    unit = xp.where(norm > 0, norm, 1)
    roots, axes = _square_root(gram / unit / unit[:, None], data.dtype)
    whiten = (axes / roots / unit[:, None]).T

    def sums(block: Block) -> tuple[Array, Array]:
        white = block._replace(X=block.scores(whiten), fit_intercept=False)
        return white.gram(block.weight), white.correlate(block.weigh(target(block)))

    white_gram, moment = data.widened().sum(sums, data.width * (data.fill < 1))
    fine_roots, fine_axes = _square_root(white_gram, widest_float())
    # X = Q @ factor for some orthonormal Q, and rhs = Qᵀy.
    factor = (fine_axes * fine_roots).T @ (axes * roots).T * unit
    rhs = (moment @ fine_axes / fine_roots).reshape(-1, data.width).T

    offset = xp.abs(data.shift * data.scale) * xp.sqrt(data.total_weight)
    noise = rounding_noise(data.stored, norm + data.per_column(offset, 0), norm)
    ridge = data.per_column(strength * data.scale * data.scale * data.total_weight, 0)
    metric = data.per_column(tie_metric(strength) * data.scale, 0)
    theta, normal = shortest_solution(factor * (norm > 0), rhs, noise, ridge, metric)
    return theta.T.reshape(moment.shape) * (norm > 0), normal


def _square_root(gram: Array, precision: np.dtype) -> tuple[Array, Array]:
    """Return the roots of the eigenvalues, kept above rounding, and the axes."""
    values, axes = lapack_call(xp.linalg.eigh, gram)
    floor = np.finfo(precision).eps * xp.maximum(values[-1], 1)
    return xp.sqrt(xp.maximum(values, floor)), axes
