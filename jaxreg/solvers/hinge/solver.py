"""From an objective to constraints on margins, and which of them matter."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, map_rows, tracing, xp
from jaxreg.data.host import take_rows
from jaxreg.objective import Objective, RowLoss
from jaxreg.solvers import descent
from jaxreg.solvers.hinge.mehrotra import Problem, minimise
from jaxreg.solvers.lbfgs import LBFGS
from jaxreg.solvers.result import Result, Status

NEAR_SHARE = 20  # at first one row in so many counts as near the margin,
NEAR_ROWS_PER_COLUMN = 15  # and no fewer than this for each column
ROUNDING_WIDTH = 0.1
PART_STEPS = 50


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
        used = (weight > 0).astype(data.dtype)
        sign, need = (2 * y.astype(data.dtype) - 1) * used, 2 * used - 1
        cost = xp.where(weight > 0, weight, weight.max()) / data.total_weight
        ridge = data.per_column(objective.penalty.l2 * data.scale * data.scale, 0)
        problem = Problem(
            data, sign, need, None if self.hard else cost, ridge, 0 * ridge
        )
        count = max(len(y) // NEAR_SHARE, NEAR_ROWS_PER_COLUMN * data.width, 500)
        if tracing() or self.hard or 4 * count > len(y):
            return minimise(problem, self.tol, self.max_iter)
        rounded = replace(
            objective,
            data=replace(objective.data, y=y),
            loss=RowLoss(_rounded_hinge, _rounded_hinge),
        )
        guess = LBFGS(1e-3, 30).solve(rounded, None)
        return self._near_the_margin(problem, guess.theta, count)

    def _near_the_margin(self, problem: Problem, guess: Array, count: int) -> Result:
        """Solve for the rows nearest the margin, with the rest held on their sides.

        If none of the rest crosses over, that is the optimum for all rows.
        """
        data, sign, need, cost, ridge, _ = problem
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


def _rounded_hinge(z: Array, y: Array) -> jax.Array:
    shortfall = 1 - (2 * y - 1) * z
    return ROUNDING_WIDTH * losses.logistic(shortfall / ROUNDING_WIDTH, 0.0)
