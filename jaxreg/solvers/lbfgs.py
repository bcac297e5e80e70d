"""L-BFGS, preconditioned so that large problems take only a few passes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np

from jaxreg.arrays import Array, when, while_loop, xp
from jaxreg.curvature import Curvature, Diagonal, Exact, Kronecker
from jaxreg.data.design import Design
from jaxreg.linalg import Factor, solve_triangular
from jaxreg.objective import Objective
from jaxreg.solvers import descent
from jaxreg.solvers.descent import State
from jaxreg.solvers.result import Result, Status

MEMORY = 20
SAMPLE_SHARE = 20  # a sample has one row in so many,
SAMPLE_ROWS_PER_COLUMN = 12  # and no fewer than this for each column
WARM_UP_STEPS = 8
SAMPLE_DAMPING = 1e-3  # well below a sample's own error
SHORTEST_STEP = 0.05
AFFORDABLE_PASSES = 12
LARGEST_HESSIAN = 8000
PASS_OVERHEAD = 2e6  # the fixed cost of an iteration, in reads of one number
FLOAT32_EIGENVALUE = 1e-5  # a float32 Hessian is only rounding below this


class Stage(NamedTuple):
    """A model of the Hessian, where to measure it, and how long to rely on it."""

    model: type[Curvature]
    rows: Objective
    steps: int


@dataclass(frozen=True)
class LBFGS(descent.Budget):
    """A quasi-Newton method for any smooth loss, on data too large for `Newton`.

    It starts from the fit of a sample of rows, and takes that sample's Hessian as
    its first guess at the curvature. Each time that its steps have cost as much as a
    better Hessian would, it computes that one. `tol` is as for `Newton`.
    """

    tol: float = 2e-5
    max_iter: int = 10_000

    def solve(self, objective: Objective, start: Array | None) -> Result:
        *early, last = stages = _plan(objective)
        theta = xp.zeros(objective.shape) if start is None else start
        if (
            start is None
            and self.max_iter
            and _is_informative(stages[0].rows, objective)
        ):
            theta = _warm_up(stages[0], theta)

        def going(state: State) -> Array:
            return state.running & (state.n_iter < self.max_iter)

        state = descent.move(objective, descent.init(theta))
        for stage in early:
            state = when(
                going(state), partial(self._run, objective, stage, False), state
            )
        state = while_loop(going, partial(self._run, objective, last, True), state)
        return descent.finish(objective, state)

    def _run(
        self, objective: Objective, stage: Stage, last: bool, state: State
    ) -> State:
        """Take L-BFGS steps from one model of the Hessian."""
        curvature, least = _measure(stage, state, damped=not last)
        # A diagonal cannot see a flat valley, so it must find the error smaller.
        tol = self.tol / 10 if stage.model is Diagonal else self.tol
        stop = xp.minimum(state.n_iter + stage.steps, self.max_iter)

        def aim(state: State, history: _History) -> tuple[State, _History]:
            direction = -history.solve(curvature, state.point.gradient)
            return descent.aim(objective, state, direction, curvature, tol), history

        def step(pair: tuple[State, _History]) -> tuple[State, _History]:
            before, history = pair
            after = descent.move(objective, before)
            return aim(after, history.remember(before, after, curvature))

        def going(pair: tuple[State, _History]) -> Array:
            state = pair[0]
            # A model that overshoots this far is stale, or has missed a rare column.
            sound = state.length > SHORTEST_STEP
            if stage.rows is not objective:
                sound &= state.decrement < 3 * state.point.magnitude
            return state.running & (state.n_iter < stop) & sound

        zero = xp.zeros_like(state.decrement)
        state = state._replace(decrement=zero, length=zero + 1)
        if objective.data.can_widen:
            # Gradients are too coarse for such a valley; `fit` resumes in float64.
            coarse = least < np.finfo(objective.data.dtype).eps
            state = state._replace(status=_where(coarse, Status.STALLED, state.status))
        state, _ = while_loop(going, step, aim(state, _History.empty(state)))
        if last:
            return state
        stalled = state.status == Status.STALLED
        return state._replace(status=_where(stalled, Status.MAX_ITER, state.status))


def _where(condition: Array, status: Status, otherwise: Array) -> Array:
    return xp.where(condition, status, otherwise).astype(np.int32)


def _plan(objective: Objective) -> list[Stage]:
    """List the models of the Hessian that are worth trying, cheapest first."""
    n, width, k = len(objective.data.y), objective.data.width, objective.n_scores
    count = max(n // SAMPLE_SHARE, SAMPLE_ROWS_PER_COLUMN * width)
    sample = objective.on(objective.data.sample(count)) if 4 * count <= n else objective
    one_pass = PASS_OVERHEAD + n * (width * (1 + k / 10) + 20 * k)

    def passes(model: type[Curvature], rows: Objective) -> int:
        return int(model.cost(len(rows.data.y), width, k) / one_pass) + 1

    coupled = Exact if k == 1 else Kronecker
    ladder: list[tuple[type[Curvature], Objective]] = []
    if k * width**2 <= LARGEST_HESSIAN**2:
        best = Exact if k * width <= LARGEST_HESSIAN else Kronecker
        if best is not coupled or sample is not objective:
            ladder.append((coupled, sample))
        ladder.append((best, objective))
    if not ladder or passes(*ladder[0]) > AFFORDABLE_PASSES:
        ladder.insert(0, (Diagonal, objective))
    waits = [passes(*rung) for rung in ladder[1:]]
    waits = [*(max(wait, 8) for wait in waits), max(passes(*ladder[-1]), 3)]
    if ladder[-1][0] is not Exact:  # a restart would forget more than it learns
        waits[-1] = max(waits[-1], 5 * MEMORY)
    return [Stage(*rung, wait) for rung, wait in zip(ladder, waits, strict=True)]


def _is_informative(sample: Objective, objective: Objective) -> bool:
    """Whether a sample is cheap to fit, and its fit likely to be close."""
    rows = len(sample.data.y)
    return 50 * sample.data.width <= rows <= len(objective.data.y) // 4


def _warm_up(stage: Stage, theta: Array) -> Array:
    """Fit the sample, to within the error that sampling makes anyway."""
    sample, rows = stage.rows, len(stage.rows.data.y)
    # Far from the optimum, a rough Hessian serves as well as a good one.
    rough = sample.on(
        sample.data.sample(SAMPLE_ROWS_PER_COLUMN * 4 * sample.data.width)
    )
    tol = 0.1 * (theta.size / rows) ** 0.5
    state = descent.move(sample, descent.init(theta))
    run = partial(
        LBFGS(tol, WARM_UP_STEPS)._run, sample, stage._replace(rows=rough), False
    )
    return when(state.running, run, state).point.theta


def _measure(stage: Stage, state: State, damped: bool) -> tuple[Curvature, Array]:
    """Model the Hessian in float32, which is twice as fast, unless that blurs it."""
    if damped:
        state = state._replace(damping=xp.maximum(state.damping, SAMPLE_DAMPING))

    def measure(data: Design) -> tuple[Curvature, Array]:
        model = stage.model.at(
            stage.rows.on(data), state.point.theta, state.row_damping()
        )
        model = jax.tree.map(_prepare, model, is_leaf=lambda a: isinstance(a, Factor))
        return model, model.least_eigenvalue()

    narrow = stage.rows.data.narrowed()
    first = measure(narrow)
    if not narrow.can_widen:
        return first
    return when(
        first[1] < FLOAT32_EIGENVALUE, lambda _: measure(narrow.widened()), first
    )


def _prepare(part: Factor | Array) -> Factor | Array:
    return part.for_many_solves() if isinstance(part, Factor) else part


class _History(NamedTuple):
    """Recent steps and changes of the gradient, oldest first; unused rows are zero."""

    steps: Array
    changes: Array
    gain: Array  # how much the model of the Hessian overstates the curvature

    @classmethod
    def empty(cls, state: State) -> Self:
        theta = state.point.theta
        unused = xp.zeros((MEMORY, theta.size), theta.dtype)
        return cls(unused, unused, xp.ones((), theta.dtype))

    def remember(self, before: State, after: State, curvature: Curvature) -> Self:
        step = after.point.theta - before.point.theta
        change = after.point.gradient - before.point.gradient
        bend = xp.vdot(step, change)
        curved = bend > 1e-6 * after.length * before.decrement

        def push(rows: Array, row: Array) -> Array:
            return xp.where(curved, xp.vstack([rows[1:], row.ravel()]), rows)

        gain = bend / xp.vdot(change, curvature.solve(change))
        # With no curvature to learn from, lengthen whole steps and keep short ones.
        guess = self.gain * xp.where(after.length < 1, after.length, 4)
        gain = xp.where(curved, gain, guess)
        return type(self)(push(self.steps, step), push(self.changes, change), gain)

    def solve(self, curvature: Curvature, gradient: Array) -> Array:
        """The two-loop recursion, with each loop as one triangular solve."""
        products = self.steps @ self.changes.T
        bends = products.diagonal()
        upper = products + xp.diag(bends == 0)
        first = solve_triangular(upper, self.steps @ gradient.ravel(), lower=False)
        rest = gradient - (first @ self.changes).reshape(gradient.shape)
        guess = self.gain * curvature.solve(rest)
        misfit = bends * first - self.changes @ guess.ravel()
        second = solve_triangular(upper, misfit, lower=False, trans=1)
        return guess + (second @ self.steps).reshape(gradient.shape)
