"""From an objective to constraints on margins, and which of them matter."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, map_rows, tracing, when, xp
from jaxreg.data.host import take_rows
from jaxreg.linalg import TINY
from jaxreg.objective import Objective, RowLoss
from jaxreg.solvers import descent
from jaxreg.solvers.hinge.mehrotra import Problem, minimise
from jaxreg.solvers.lbfgs import LBFGS
from jaxreg.solvers.result import Result, Status

NEAR_SHARE = 20  # at first one row in so many counts as near the margin,
NEAR_ROWS_PER_COLUMN = 15  # and no fewer than this for each column
ROUNDING_WIDTH = 0.1
OVERLAP_TOL = 1e-3  # enough to show that the least shortfall is not zero
PART_STEPS = 100


@dataclass(frozen=True)
class InteriorPoint(descent.Budget):
    """Mehrotra's method for the hinge or its square, with an L2 penalty.

    `tol` bounds the duality gap, relative to the objective. With `hard`, no row may
    lie inside the margin, and the penalty alone is minimised.

    >>> from jaxreg import fit, penalties
    >>> options = {"loss": losses.hinge, "penalty": penalties.l2(0.1)}
    >>> fit([[-2], [2]], [0, 1], solver=InteriorPoint(), **options).coef.round(4)
    array([0.5])
    """

    tol: float = 1e-11
    max_iter: int = 1000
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
        used = (weight > 0).astype(data.dtype)
        sign, need = (2 * y.astype(data.dtype) - 1) * used, 2 * used - 1
        cost = xp.where(weight > 0, weight, weight.max()) / data.total_weight
        ridge = data.per_column(objective.penalty.l2 * data.scale * data.scale, 0)
        squared = objective.loss.function is losses.squared_hinge
        problem = Problem(
            data, sign, need, cost, ridge, 0 * ridge, squared and not self.hard
        )
        if self.hard:
            return self._hard_margin(problem)
        if squared or not _first_count(problem):
            return minimise(problem, self.tol, self.max_iter)
        rounded = replace(
            objective,
            data=replace(objective.data, y=y),
            loss=RowLoss(_rounded_hinge, _rounded_hinge),
        )
        guess = LBFGS(1e-3, 30).solve(rounded, None)
        return self._near_the_margin(problem, guess.theta)

    def _hard_margin(self, problem: Problem) -> Result:
        """Find any plane that separates, and from it a cost that no row will pay.

        The multipliers add up to twice the least penalty, so none exceeds that cost.
        """
        free = problem._replace(ridge=0 * problem.ridge)
        plane = minimise(free, OVERLAP_TOL, self.max_iter, until_separated=True)
        margins = problem.sign * problem.data.scores(plane.theta)
        least = xp.where(problem.need > 0, margins, np.inf).min()
        bound = 2 * (problem.ridge @ (plane.theta / least) ** 2) + TINY

        def widest(_: Result) -> Result:
            costly = problem._replace(cost=bound + 0 * problem.cost)
            return self._near_the_margin(costly, plane.theta / least)

        failed = (plane.status == Status.NOT_FINITE) | (plane.status == Status.MAX_ITER)
        status = xp.where(failed, plane.status, Status.OVERLAP)
        none = Result.of(plane.theta, status, plane.n_iter)
        return when(
            least > 0,
            widest,
            none._replace(gap=plane.gap, multipliers=plane.multipliers),
        )

    def _near_the_margin(self, problem: Problem, guess: Array) -> Result:
        """Solve for the rows nearest the margin, with the rest held on their sides.

        If none of the rest crosses over, that is the optimum for all rows.
        """
        data, sign, need, cost, ridge = problem[:5]
        if not (count := _first_count(problem)):
            return minimise(problem, self.tol, self.max_iter)
        shortfall = need - sign * data.scores(guess)
        distance, inside = np.abs(shortfall), shortfall > 0
        while 2 * count <= len(sign) and np.isfinite(distance).all():
            rows = np.sort(np.argpartition(distance, count)[:count])
            multipliers = cost * inside
            multipliers[rows] = 0
            near = data.with_rows(take_rows(data.X, rows), data.y[rows], None)
            linear = -data.correlate(sign * multipliers)
            part = Problem(near, sign[rows], need[rows], cost[rows], ridge, linear)
            result = minimise(part, self.tol, min(self.max_iter, PART_STEPS))
            if result.status == Status.CONVERGED:
                crossed = inside != (need > sign * data.scores(result.theta))
                crossed[rows] = False
                if not crossed.any():
                    multipliers[rows] = result.multipliers
                    return result._replace(multipliers=multipliers)
                distance[crossed] = 0
            count *= 2
        return minimise(problem, self.tol, self.max_iter)


def _first_count(problem: Problem) -> int:
    """How many rows to solve for at first, or 0 to take them all."""
    n, width = len(problem.sign), problem.data.width
    count = max(n // NEAR_SHARE, NEAR_ROWS_PER_COLUMN * width, 500)
    return 0 if tracing() or 4 * count > n else count


def _rounded_hinge(z: Array, y: Array) -> jax.Array:
    shortfall = 1 - (2 * y - 1) * z
    return ROUNDING_WIDTH * losses.logistic(shortfall / ROUNDING_WIDTH, 0.0)
