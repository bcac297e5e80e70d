"""The hinge loss exactly, with its multipliers, by an interior-point method."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, map_rows, select, while_loop, xp
from jaxreg.data.design import Design
from jaxreg.linalg import TINY, Factor
from jaxreg.objective import Objective
from jaxreg.solvers import descent
from jaxreg.solvers.result import Result, Status

TO_BOUNDARY = 0.995
PATIENCE = 4  # steps without progress, once rounding has the upper hand
NO_MARGIN = 1e-9  # between the classes' hulls, in standardised units


class Problem(NamedTuple):
    """Minimise Σ cost·ξ + ½ Σ ridge·θ² + linear·θ, where sign·score + ξ ≥ need."""

    data: Design
    sign: Array
    need: Array
    cost: Array | None  # None allows no shortfall ξ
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


@dataclass(frozen=True)
class InteriorPoint(descent.Budget):
    """Mehrotra's method for `losses.hinge` with an L2 penalty: about 20 Gram matrices.

    `tol` bounds the duality gap, relative to the objective. With `hard`, no row may
    lie inside the margin, and the penalty alone is minimised.
    """

    tol: float = 1e-11
    max_iter: int = 200
    hard: bool = False

    def solve(self, objective: Objective, start: Array | None) -> Result:
        y, one = objective.data.y, partial(self._solve_one, objective)
        result = one(y) if y.ndim == 1 else map_rows(one, y.T)
        return result._replace(
            status=result.status.max(),
            n_iter=result.n_iter.max(),
            gap=result.gap.sum(),
            multipliers=result.multipliers.T,
        )

    def _solve_one(self, objective: Objective, y: Array) -> Result:
        data = objective.data.widened()
        weight = xp.ones(len(y), data.dtype) if data.weight is None else data.weight
        # A row of no weight gets a constraint that always holds.
        used = weight > 0
        sign, need = (
            (2 * y.astype(data.dtype) - 1) * used,
            2 * used.astype(data.dtype) - 1,
        )
        cost = xp.where(used, weight, weight.max()) / data.total_weight
        ridge = data.per_column(objective.penalty.l2 * data.scale * data.scale, 0)
        problem = Problem(
            data, sign, need, None if self.hard else cost, ridge, 0 * ridge
        )
        at, status, n_iter = self._iterate(problem)
        # What is left of a multiplier that belongs at zero is smaller than its slack.
        unit = at.duals[0].max() if self.hard else xp.minimum(cost, at.duals[0].max())
        multipliers = xp.where(
            used & (at.duals[0] > unit * at.slacks[0]), at.duals[0], 0
        )
        result = Result.of(at.theta, status, n_iter)
        return result._replace(
            gap=xp.vdot(at.slacks, at.duals), multipliers=multipliers
        )

    def _iterate(self, problem: Problem) -> tuple[Iterate, Array, Array]:
        eps = float(np.finfo(problem.data.dtype).eps)
        tol = max(self.tol, 10 * eps)

        def step(state: tuple) -> tuple:
            at, best, least, stale, n_iter, _ = state
            at = _step(problem, at)
            error = _error(problem, at)
            better = error < least
            stale = xp.where(better | (least > eps**0.4), 0, stale + 1)
            status = xp.where(error <= tol, Status.CONVERGED, Status.MAX_ITER)
            ended = xp.where(least <= eps**0.4, Status.CONVERGED, Status.STALLED)
            status = xp.where((stale >= PATIENCE) | xp.isnan(error), ended, status)
            status = xp.where(
                xp.isnan(error) & (n_iter == 0), Status.NOT_FINITE, status
            )
            if self.hard:  # these multipliers weigh a point that lies in both hulls
                meet = xp.abs(at.pull).max() < max(NO_MARGIN, eps) * at.duals.sum()
                status = xp.where(
                    meet & (status != Status.CONVERGED), Status.OVERLAP, status
                )
            best, least = select(better, (at, error), (best, least))
            return at, best, least, stale, n_iter + 1, status.astype(np.int32)

        at = _start(problem)
        _, best, _, _, n_iter, status = while_loop(
            lambda state: (state[5] == Status.MAX_ITER) & (state[4] < self.max_iter),
            step,
            (at, at, at.theta.dtype.type(np.inf), 0, 0, np.int32(Status.MAX_ITER)),
        )
        return best, status, n_iter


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
