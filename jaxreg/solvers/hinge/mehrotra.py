"""Mehrotra's primal-dual interior-point method, for constraints on rows' margins."""

from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, select, while_loop, xp
from jaxreg.data.design import Design
from jaxreg.linalg import TINY, Factor
from jaxreg.solvers.result import Result, Status

TO_BOUNDARY = 0.995
PATIENCE = 4  # steps without progress, once rounding has the upper hand


class Problem(NamedTuple):
    """Minimise Σ cost·ξ + ½ Σ ridge·θ² + linear·θ, where sign·score + ξ ≥ need.

    The shortfall ξ is not negative. If `squared`, it costs cost·ξ².
    """

    data: Design
    sign: Array
    need: Array
    cost: Array
    ridge: Array
    linear: Array
    squared: bool = False


class Iterate(NamedTuple):
    """Each row has one or two pairs of positive numbers, whose products must vanish.

    One is its excess margin with its multiplier μ. The other is ξ with cost - μ; a
    squared shortfall needs none, since it is μ/(2·cost).
    """

    theta: Array
    margins: Array
    slacks: Array  # pairs x rows
    duals: Array
    pull: Array  # Σ μ·sign·x


def minimise(
    problem: Problem, tol: float, max_iter: int, until_separated: bool = False
) -> Result:
    """Stop at a duality gap of `tol`, relative to the objective, or at rounding."""
    eps = float(np.finfo(problem.data.dtype).eps)

    def step(state: tuple) -> tuple:
        at, best, least, stale, n_iter, _ = state
        at = _step(problem, at)
        gap, error = _errors(problem, at)
        if until_separated:
            error = xp.where((at.margins > problem.need / 2).all(), 0, error)
        better = error < least
        stale = xp.where(better | (gap > eps**0.5), 0, stale + 1)
        status = xp.where(
            error <= max(tol, 10 * eps), Status.CONVERGED, Status.MAX_ITER
        )
        ended = xp.where(least <= eps**0.25, Status.CONVERGED, Status.STALLED)
        status = xp.where((stale >= PATIENCE) | xp.isnan(error), ended, status)
        status = xp.where(xp.isnan(error) & (n_iter == 0), Status.NOT_FINITE, status)
        best, least = select(better, (at, error), (best, least))
        return at, best, least, stale, n_iter + 1, status.astype(np.int32)

    duals = xp.stack([problem.cost / 2] * (1 if problem.squared else 2))
    pull = problem.data.correlate(problem.sign * duals[0])
    at = Iterate(0 * problem.ridge, 0 * problem.sign, 2 + 0 * duals, duals, pull)
    _, best, _, _, n_iter, status = while_loop(
        lambda state: (state[5] == Status.MAX_ITER) & (state[4] < max_iter),
        step,
        (at, at, at.theta.dtype.type(np.inf), 0, 0, np.int32(Status.MAX_ITER)),
    )
    # What is left of a multiplier that belongs at zero is far smaller than its slack.
    mu = best.duals[0]
    real = mu > 1e-3 * xp.minimum(problem.cost, mu.max()) * best.slacks[0]
    mu, gap = (
        xp.where(real & (problem.sign != 0), mu, 0),
        xp.vdot(best.slacks, best.duals),
    )
    return Result.of(best.theta, status, n_iter)._replace(gap=gap, multipliers=mu)


def _residuals(problem: Problem, at: Iterate) -> tuple[Array, Array]:
    """How far the gradient is from zero, and the constraints from holding."""
    shortfall = at.duals[0] / (2 * problem.cost) if problem.squared else at.slacks[1]
    gradient = problem.ridge * at.theta + problem.linear - at.pull
    return gradient, at.margins + shortfall - at.slacks[0] - problem.need


def _errors(problem: Problem, at: Iterate) -> tuple[Array, Array]:
    """The relative duality gap, alone and with the residuals."""
    gradient, unmet = _residuals(problem, at)
    # This is within a factor of two of the objective, which with no ridge may be 0.
    total = at.duals[0].sum() + 1e-6 * problem.cost.min() * ~problem.ridge.any() + TINY
    gap = xp.vdot(at.slacks, at.duals) / total
    error = gap + xp.abs(gradient) @ xp.abs(at.theta) / total
    return gap, xp.maximum(error, xp.abs(unmet).max())


def _step(problem: Problem, at: Iterate) -> Iterate:
    """Predict where the products could go, then aim at a point on the way there."""
    data, sign, slacks, duals = problem.data, problem.sign, at.slacks, at.duals
    gradient, unmet = _residuals(problem, at)
    side = np.array([[1], [-1]], sign.dtype)[: len(slacks)]  # how each dual follows μ
    ratios = slacks / duals
    weight = 1 / (ratios.sum(axis=0) + problem.squared / (2 * problem.cost))
    rows = data.with_rows(data.X, data.y, weight * sign**2)
    factor = Factor.near(rows.sum(lambda b: b.gram(b.weight)) + xp.diag(problem.ridge))

    def direction(wanted: Array) -> tuple[Array, Array, Array, Array]:
        """Newton's step, for these changes in the products divided by the duals."""
        shift = weight * ((side * wanted).sum(axis=0) - unmet)
        theta = factor.solve(data.correlate(sign * shift) - gradient)
        margins = sign * data.scores(theta)
        change = side * (shift - weight * margins)
        return theta, margins, wanted - ratios * change, change

    def longest(step: tuple) -> Array:
        worst = xp.minimum((step[2] / slacks).min(), (step[3] / duals).min())
        return 1 / xp.maximum(-worst, TO_BOUNDARY)

    guess = direction(-slacks)
    length, now = xp.minimum(longest(guess), 1), xp.vdot(slacks, duals)
    then = xp.vdot(slacks + length * guess[2], duals + length * guess[3])
    target = (then / now) ** 3 * now * problem.cost / problem.cost.sum() / len(slacks)
    step = direction((target - length * guess[2] * guess[3]) / duals - slacks)
    length = TO_BOUNDARY * longest(step)
    theta, margins, slacks, duals = (at[i] + length * step[i] for i in range(4))
    return Iterate(theta, margins, slacks, duals, data.correlate(sign * duals[0]))
