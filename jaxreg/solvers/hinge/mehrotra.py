"""Mehrotra's primal-dual interior-point method, for constraints on rows' margins."""

from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, select, while_loop, xp
from jaxreg.data.design import Design
from jaxreg.linalg import TINY, Factor
from jaxreg.solvers.result import Result, Status

TO_BOUNDARY = 0.995
PATIENCE = 4  # steps without progress, once rounding has the upper hand
NO_MARGIN = 1e-9  # between the classes' hulls, in standardised units


class Problem(NamedTuple):
    """Minimise Σ cost·ξ + ½ Σ ridge·θ² + linear·θ, where sign·score + ξ ≥ need."""

    data: Design
    sign: Array
    need: Array
    cost: Array  # None allows no shortfall ξ
    ridge: Array
    linear: Array


class Iterate(NamedTuple):
    """Each row has one or two pairs of positive numbers, whose products must vanish.

    One is its excess margin with its multiplier μ; the other is ξ with cost - μ.
    """

    theta: Array
    margins: Array
    slacks: Array  # pairs x rows
    duals: Array
    pull: Array  # Σ μ·sign·x


def minimise(problem: Problem, tol: float, max_iter: int) -> Result:
    """Stop at a duality gap of `tol`, relative to the objective, or at rounding."""
    eps = float(np.finfo(problem.data.dtype).eps)
    tol = max(tol, 10 * eps)

    def step(state: tuple) -> tuple:
        at, best, least, stale, n_iter, _ = state
        at = _step(problem, at)
        error = _error(problem, at)
        better = error < least
        stale = xp.where(better | (least > eps**0.4), 0, stale + 1)
        status = xp.where(error <= tol, Status.CONVERGED, Status.MAX_ITER)
        ended = xp.where(least <= eps**0.4, Status.CONVERGED, Status.STALLED)
        status = xp.where((stale >= PATIENCE) | xp.isnan(error), ended, status)
        status = xp.where(xp.isnan(error) & (n_iter == 0), Status.NOT_FINITE, status)
        if (
            problem.cost is None
        ):  # these multipliers weigh a point that lies in both hulls
            meet = xp.abs(at.pull).max() < max(NO_MARGIN, eps) * at.duals.sum()
            status = xp.where(
                meet & (status != Status.CONVERGED), Status.OVERLAP, status
            )
        best, least = select(better, (at, error), (best, least))
        return at, best, least, stale, n_iter + 1, status.astype(np.int32)

    at = _start(problem)
    _, best, _, _, n_iter, status = while_loop(
        lambda state: (state[5] == Status.MAX_ITER) & (state[4] < max_iter),
        step,
        (at, at, at.theta.dtype.type(np.inf), 0, 0, np.int32(Status.MAX_ITER)),
    )
    # What is left of a multiplier that belongs at zero is smaller than its slack.
    mu = best.duals[0]
    unit = mu.max() if problem.cost is None else xp.minimum(problem.cost, mu.max())
    mu = xp.where((problem.sign != 0) & (mu > unit * best.slacks[0]), mu, 0)
    gap = xp.vdot(best.slacks, best.duals)
    return Result.of(best.theta, status, n_iter)._replace(gap=gap, multipliers=mu)


def _start(problem: Problem) -> Iterate:
    zero = xp.zeros_like(problem.sign)
    if problem.cost is None:
        duals = (zero + xp.median(problem.ridge[: len(problem.data.scale)]))[None]
    else:
        duals = xp.stack([problem.cost / 2] * 2)
    pull = problem.data.correlate(problem.sign * duals[0])
    return Iterate(0 * problem.ridge, zero, 2 + 0 * duals, duals, pull)


def _residuals(problem: Problem, at: Iterate) -> tuple[Array, Array]:
    """How far the gradient is from zero, and the constraints from holding."""
    slack = at.slacks[0] if problem.cost is None else at.slacks[0] - at.slacks[1]
    gradient = problem.ridge * at.theta + problem.linear - at.pull
    return gradient, at.margins - slack - problem.need


def _error(problem: Problem, at: Iterate) -> Array:
    gradient, unmet = _residuals(problem, at)
    total = at.duals[0].sum()  # within a factor of two of the objective
    gap = xp.vdot(at.slacks, at.duals) + xp.abs(gradient) @ xp.abs(at.theta)
    floor = TINY if problem.cost is None else 1e-6 * ~problem.ridge.any() + TINY
    return xp.maximum(gap / (total + floor), xp.abs(unmet).max())


def _step(problem: Problem, at: Iterate) -> Iterate:
    """Predict where the products could go, then aim at a point on the way there."""
    data, sign, (_, _, slacks, duals, _) = problem.data, problem.sign, at
    gradient, unmet = _residuals(problem, at)
    side = np.array([[1], [-1]], sign.dtype)[: len(slacks)]  # how each dual follows μ
    ratios = slacks / duals
    weight = 1 / ratios.sum(axis=0)
    gram = data.with_rows(data.X, data.y, weight * sign**2).sum(
        lambda b: b.gram(b.weight)
    )
    factor = Factor.near(gram + xp.diag(problem.ridge))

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
    share = (
        1 / slacks.size
        if problem.cost is None
        else problem.cost / problem.cost.sum() / 2
    )
    target = (then / now) ** 3 * now * share
    step = direction((target - length * guess[2] * guess[3]) / duals - slacks)
    length = TO_BOUNDARY * longest(step)
    moved = [old + length * change for old, change in zip(at, step, strict=False)]
    return Iterate(*moved, data.correlate(sign * moved[3][0]))  # type: ignore[call-arg]
