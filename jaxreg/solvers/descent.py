"""What Newton's method and L-BFGS share: the line search, stopping and reporting."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, select, when, while_loop, xp
from jaxreg.curvature import Curvature
from jaxreg.linalg import TINY
from jaxreg.objective import Objective, Point
from jaxreg.solvers.result import Result, Status

MAX_TRIALS = 40
FASTEST_RATE = 5e-3  # the most that a step is trusted to shrink the decrement
SEPARATED = 1e-8  # a mean log loss this small has fitted every row


@dataclass(frozen=True)
class Budget:
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be a number >= 0, but it is {self.tol!r}.")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 0):
            raise ValueError(
                f"max_iter must be an integer >= 0, but it is {self.max_iter!r}."
            )


class State(NamedTuple):
    point: Point
    direction: Array  # the next step, if taken whole
    decrement: Array  # twice the fall in the objective that this step promises
    length: Array  # the share of the last direction that was taken
    damping: Array  # curvature added to every row, relative to the loss's own
    n_iter: Array
    status: Array  # MAX_ITER for as long as nothing else has stopped the solver

    @property
    def running(self) -> Array:
        return self.status == Status.MAX_ITER

    def row_damping(self) -> Array:
        """The damping as a curvature. It gives a step to a loss that has none here."""
        point = self.point
        return self.damping * point.slope_square / xp.maximum(point.magnitude, TINY)


def init(theta: Array) -> State:
    """A state whose first move is to evaluate `theta`."""
    zero, number = xp.zeros_like(theta), theta.dtype.type
    point = Point(theta, number(np.inf), zero, number(0), number(0))
    status = np.int32(Status.MAX_ITER)
    return State(point, zero, number(0), number(1), number(1e-10), np.int32(-1), status)


def move(objective: Objective, state: State) -> State:
    """Step along the direction, as far as lowers the objective enough."""
    here, slope = state.point, -state.decrement
    # Close to the optimum rounding hides the fall in value, and the slope decides.
    blur = float(np.finfo(objective.data.dtype).eps) ** 0.5 * here.magnitude

    def attempt(search: tuple) -> tuple:
        _, _, length, trials, _ = search
        trial = objective.at(here.theta + length * state.direction)
        rise = trial.value - here.value
        levels_off = xp.abs(xp.vdot(trial.gradient, state.direction)) <= -0.9 * slope
        good = (rise <= 1e-4 * length * slope) | ((rise <= blur) & levels_off)
        good &= xp.isfinite(trial.value + trial.gradient.sum())
        # Go to the bottom of a parabola at first, then give up on that model.
        bottom = slope * length / (2 * (slope * length - rise))
        shrink = xp.where(trials < 2, xp.fmin(xp.fmax(bottom, 0.1), 0.5), 0.1)
        return trial, length, length * shrink, trials + 1, good

    one = xp.ones_like(slope)
    limit = xp.where(state.n_iter < 0, 1, MAX_TRIALS)
    trial, length, _, _, found = while_loop(
        lambda search: ~search[4] & (search[3] < limit),
        attempt,
        (here, one, one, 0, np.False_),
    )
    failure = xp.where(state.n_iter < 0, Status.NOT_FINITE, Status.STALLED)
    return state._replace(
        point=select(found, trial, here),
        length=length,
        damping=xp.minimum(state.damping * xp.where(length < 1, 1 / length, 0.1), 1),
        n_iter=state.n_iter + 1,
        status=xp.where(found, state.status, failure).astype(np.int32),
    )


def aim(
    objective: Objective,
    state: State,
    direction: Array,
    curvature: Curvature,
    tol: float,
) -> State:
    """Set the next direction, and stop if taking it will end within `tol`."""
    point = state.point
    decrement = -xp.vdot(point.gradient, direction)
    # The objective's own size would do, but an outlier or a constant can inflate it.
    scale = xp.fmin(point.magnitude, point.slope_square / curvature.mean)
    rate = xp.fmax(xp.fmin(decrement / state.decrement, 1), FASTEST_RATE)
    resolution = 4 * float(np.finfo(objective.data.dtype).eps)
    size = xp.vdot(curvature.diagonal, point.theta**2) + scale
    close = xp.abs(decrement) * rate <= tol**2 * scale + resolution**2 * size
    status = xp.where(decrement > 0, state.status, Status.STALLED)
    status = xp.where(close, Status.CONVERGED, status)
    separated = objective.may_run_away & (point.value < SEPARATED)
    status = xp.where(separated, Status.NO_OPTIMUM, status)
    status = xp.where(state.running, status, state.status).astype(np.int32)
    return state._replace(direction=direction, decrement=decrement, status=status)


def finish(objective: Objective, state: State) -> Result:
    """Take the last step, which needs no pass over the data, and report."""
    converged = state.status == Status.CONVERGED
    theta, status = state.point.theta, state.status

    def check(status: Array) -> Array:
        running_away = objective.rows_running_away(theta, state.direction) > 0
        return xp.where(running_away, Status.NO_OPTIMUM, status).astype(np.int32)

    status = when(converged & objective.may_run_away, check, status)
    theta = xp.where(converged, theta + state.direction, theta)
    return Result.of(theta, status, xp.maximum(state.n_iter, 0) + converged)
