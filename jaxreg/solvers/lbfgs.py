"""L-BFGS, preconditioned so that large problems take only a few passes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, when, while_loop, xp
from jaxreg.curvature import Curvature, Diagonal, Even, Exact, Kronecker
from jaxreg.data.design import Design
from jaxreg.linalg import Factor
from jaxreg.objective import Objective
from jaxreg.solvers import descent
from jaxreg.solvers.descent import State
from jaxreg.solvers.memory import MOST_STEPS, Memory
from jaxreg.solvers.result import Result, Status

EVEN_STEPS = 2000
SAMPLE_SHARE = 20  # a sample has one row in so many,
SAMPLE_ROWS_PER_COLUMN = 12  # and no fewer than this for each column
WARM_UP_STEPS = 8
SAMPLE_DAMPING = 1e-3  # well below a sample's own error
SHORTEST_STEP = 0.05
AFFORDABLE_PASSES = 12
LARGEST_HESSIAN = 8000
PASS_OVERHEAD = 2e6  # the fixed cost of an iteration, in reads of one number
READS_PER_ENTRY = 6  # of a sparse matrix
FLOAT32_EIGENVALUE = 1e-5  # a float32 Hessian is only rounding below this
# A diagonal cannot see a flat valley, so it must find the error smaller.
STRICTNESS: dict[type, int] = {Diagonal: 10, Even: 1000}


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

    With `shortest`, its first steps head for the shortest of the fits that tie.

    >>> from jaxreg import fit
    >>> fit([[0], [1], [2]], [1, 3, 5], solver=LBFGS()).coef.round(4)
    array([2.])
    """

    tol: float = 2e-5
    max_iter: int = 10_000
    shortest: bool = False

    def solve(self, objective: Objective, start: Array | None) -> Result:
        *early, last = stages = _plan(objective)
        theta = xp.zeros(objective.shape) if start is None else start
        if (
            start is None
            and self.max_iter
            and not self.shortest
            and _is_informative(stages[0].rows, objective)
        ):
            theta = _warm_up(stages[0], theta)

        def going(state: State) -> Array:
            return state.running & (state.n_iter < self.max_iter)

        state = descent.move(objective, descent.init(theta))
        if self.shortest:
            even = Stage(Even, objective, EVEN_STEPS)
            state = when(
                going(state), partial(self._run, objective, even, False), state
            )
            # Those steps can overlook columns of tiny values, so others have the say.
            blind = state.status == Status.CONVERGED
            state = state._replace(status=_where(blind, Status.MAX_ITER, state.status))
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
        tol = self.tol / STRICTNESS.get(stage.model, 1)
        stop = xp.minimum(state.n_iter + stage.steps, self.max_iter)

        def aim(state: State, memory: Memory) -> tuple[State, Memory]:
            direction = -memory.solve(curvature, state.point.gradient)
            return descent.aim(objective, state, direction, curvature, tol), memory

        def step(pair: tuple[State, Memory]) -> tuple[State, Memory]:
            before, memory = pair
            after = descent.move(objective, before)
            taken = after.point.theta - before.point.theta
            change = after.point.gradient - before.point.gradient
            lesson = taken, change, after.length, before.decrement
            return aim(after, memory.remember(*lesson, curvature))

        def going(pair: tuple[State, Memory]) -> Array:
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
        memory = Memory.empty(state.point.theta, objective.data.fill < 1)
        state, _ = while_loop(going, step, aim(state, memory))
        if last:
            return state
        stalled = state.status == Status.STALLED
        return state._replace(status=_where(stalled, Status.MAX_ITER, state.status))


def _where(condition: Array, status: Status, otherwise: Array) -> Array:
    return xp.where(condition, status, otherwise).astype(np.int32)


def _plan(objective: Objective) -> list[Stage]:
    """List the models of the Hessian that are worth trying, cheapest first."""
    n, width, k = len(objective.data.y), objective.data.width, objective.n_scores
    data = objective.data
    count = data.sample_size(max(n // SAMPLE_SHARE, SAMPLE_ROWS_PER_COLUMN * width))
    sample = objective.on(data.sample(count)) if count else objective
    reads = min(data.fill * READS_PER_ENTRY, 1)
    one_pass = PASS_OVERHEAD + n * (width * reads * (1 + k / 10) + 20 * k)

    def passes(model: type[Curvature], rows: Objective) -> int:
        products = 1 if model is Diagonal else min(20 * reads, 1)
        count = int(len(rows.data.y) * reads * products)
        return int(model.cost(count, width, k) / one_pass) + 1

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
        waits[-1] = max(waits[-1], 5 * MOST_STEPS)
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
