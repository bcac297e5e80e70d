"""Wide sparse data, where a gradient is cheap and a Hessian is not.

While no weight changes its sign the objective is smooth. Each step is L-BFGS's for the
weights that are free to move, and stops a weight at zero if it would cross it.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array
from jaxreg.curvature import Diagonal
from jaxreg.objective import Objective, Point
from jaxreg.solvers import descent
from jaxreg.solvers.memory import Memory
from jaxreg.solvers.proximal.conditions import Conditions
from jaxreg.solvers.proximal.on_rows import MOST_WEIGHTS, RowSearch
from jaxreg.solvers.result import Status

STEPS = 30  # in one iteration, which measures the columns' curvatures anew
PATIENCE = 3  # iterations; a slower fit buys a Hessian, if its weights are few enough


class SlopeSearch(NamedTuple):
    point: Point
    violation: Array
    status: Array
    n_iter: Array

    @classmethod
    def begin(cls, objective: Objective, theta: Array) -> "SlopeSearch":
        return cls(objective.at(theta), np.float64(np.inf), None, None)

    def minimised(
        self, objective: Objective, tol: float, max_iter: int, parallel: bool | None
    ) -> "SlopeSearch | RowSearch":
        point, violation = objective.penalised(self.point.bare), self.violation
        state = descent.init(point.theta)._replace(point=point, n_iter=np.int32(0))
        if not np.isfinite(point.value + point.gradient.sum()):
            state = state._replace(status=np.int32(Status.NOT_FINITE))
        n_iter = 0
        while state.running and n_iter < max_iter:
            theta = state.point.theta
            if n_iter >= PATIENCE and np.count_nonzero(theta) <= MOST_WEIGHTS // 2:
                exact = RowSearch.begin(objective, theta)
                return exact.minimised(objective, tol, max_iter - n_iter, parallel)
            state, violation = _iteration(objective, tol, state)
            n_iter += 1
        return SlopeSearch(state.point, violation, state.status, np.int32(n_iter))


def _iteration(
    objective: Objective, tol: float, state: descent.State
) -> tuple[descent.State, Array]:
    point, absent = state.point, objective.kink.absent
    model = Diagonal.at(objective, point.theta, state.row_damping())
    memory = Memory.empty(point.theta, sparse=True)
    root = np.sqrt(np.atleast_2d(model.diagonal)[0] + model.mean * model.centre**2)
    noise = np.sqrt(np.fmin(point.magnitude, point.slope_square / model.mean))
    conditions = Conditions.at(objective, point.theta, root, noise, tol)
    ridge = objective.penalty_curvature(point.theta)
    for _ in range(STEPS):
        theta, slope = state.point.theta, state.point.gradient
        if not (state.running and conditions.unmet(state.point).any()):
            break
        free = (theta != 0) | (slope != 0) | absent
        side = np.where(theta != 0, theta, -slope) * ~absent
        within = model._replace(diagonal=np.where(free, model.diagonal, np.inf))
        # Stopping at zero can spoil a step, but never one of each weight on its own.
        for aim in memory.solve(within, slope) * free, slope / within.diagonal:
            direction = np.where((theta - aim) * side < 0, -theta, -aim)
            if (decrement := -np.vdot(slope, direction)) > 0:
                break
        before = state.point
        aimed = state._replace(direction=direction, decrement=decrement)
        state = descent.move(objective, aimed)
        taken = state.point.theta - theta
        change = (
            state.point.bare.gradient - before.bare.gradient + ridge * taken
        ) * free
        memory = memory.remember(taken, change, state.length, decrement, within)
    conditions = Conditions.at(objective, state.point.theta, root, noise, tol)
    if not conditions.unmet(state.point).any():
        state = state._replace(status=np.int32(Status.CONVERGED))
    return state, conditions.violation(state.point)
