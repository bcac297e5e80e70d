"""What happens between epochs: measuring, recording, adapting and stopping."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, jit, map_rows, put, select, tracing, while_loop, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design, static
from jaxreg.linalg import TINY
from jaxreg.objective import RowLoss
from jaxreg.solvers.result import History, Status
from jaxreg.solvers.sgd.steps import Course, Rule

BLOCK_ROWS = 32
LONG_RUN = 100  # epochs
DIVERGED = 1e8  # growth in the mean square of the rows' slopes
SLOWEST_ADAPTIVE_RATE = 1e-6  # as in scikit-learn


class Reading(NamedTuple):
    """Means over rows at parameters `theta`, without the penalty."""

    theta: Array
    loss: Array
    magnitude: Array  # the loss, with every row's counted as positive
    slope_square: Array
    curvature: Array
    gradient: Array


@dataclass(frozen=True)
class Gauge:
    """The kernel that sums up a `Reading`."""

    loss: RowLoss

    @property
    def elementwise(self) -> bool:
        return self.loss.elementwise

    def __call__(self, block: Block, theta: Array) -> Array:
        z = block.scores(theta)
        (_, slopes), bend = jax.linearize(
            lambda z: self.loss.values_and_slopes(z, block.y), z
        )
        bends = (slopes * bend(slopes)[1]).reshape(len(z), -1).sum(axis=1)
        return jnp.append(block.weigh(bends).sum(), self.loss(block, theta))


class State(NamedTuple):
    course: Course
    now: Reading
    before: Reading  # an epoch earlier, for momentum
    value: Array  # the objective now
    start: Reading  # its sizes say what counts as small, and as diverging
    curvature: Array
    reach: Array | None
    caution: Array  # multiplies the rate
    momentum_age: Array
    mark: Array  # what the next real improvement must beat
    stale: Array  # epochs since the last one
    best: Array  # the parameters with the lowest validation loss
    best_loss: Array
    epoch: Array
    status: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Run:
    """Everything that stays fixed during a descent."""

    data: Design
    watched: Design | None  # the rows on which progress is measured; None for all
    validation: Design | None
    rule: Rule
    spread: Array | None  # if the rate is automatic, the curvature in X of a batch
    squares: Array | None  # the columns' mean squares, if the rule needs a reach
    loss_weight: Array
    tol: Array | None
    floor: Array  # the share of the first loss under which `tol` stops being relative
    patience: Array
    full: bool = static()  # whether all rows make one batch
    swept: bool = static()  # whether the readings give the gradient of the one batch
    early_stopping: bool = static()
    adaptive: bool = static()
    keep_path: bool = static()

    @property
    def block_rows(self) -> int:
        """Small batches are standardised several at a time."""
        return max(BLOCK_ROWS // self.rule.batch_size, 1) * self.rule.batch_size

    def read(self, theta: Array, data: Design | None = None) -> Reading:
        data = data or self.watched or self.data
        sums = data.sweep(Gauge(self.rule.loss), theta) / data.total_weight
        bend, loss, magnitude, square = sums[:4]
        # A loss with no curvature, like the hinge, gets the one that its slope implies.
        implied = square / xp.maximum(2 * magnitude, TINY)
        curvature = xp.maximum(bend / xp.maximum(square, TINY), implied)
        curvature = xp.where((magnitude > TINY) & (square > TINY), curvature, 1)
        gradient = sums[4:].reshape(theta.shape)
        return Reading(theta, loss, magnitude, square, curvature, gradient)

    def value(self, reading: Reading) -> Array:
        cost = xp.asarray(_cost(self.rule, reading.theta))
        return self.loss_weight * reading.loss + cost

    def rounding(self, reading: Reading) -> Array:
        """How far rounding, of the losses and of the scores, may move a mean loss."""
        moved = xp.sqrt(reading.slope_square * xp.vdot(reading.theta, reading.theta))
        return 16 * np.finfo(self.data.dtype).eps * (reading.magnitude + moved)

    def rule_for(self, state: State) -> Rule:
        gain = state.caution
        if self.spread is not None:
            ridge = (self.rule.penalty.l2 * self.rule.scale**2).max()
            gain = gain / (state.curvature * self.spread + ridge)
        rule = replace(self.rule, gain=gain, reach=state.reach)
        if self.spread is None:
            return rule
        return replace(rule, curvature=state.curvature / self.loss_weight)


@jit
def _cost(rule: Rule, theta: Array) -> Array:
    return rule.penalty(rule.coef(theta))


def begin(run: Run, course: Course, origins: Array, past: tuple | None) -> State:
    """Start at the first of `origins`. The last is zero, and the middle one a guess.

    `course` holds differences from the origin. `past` is an earlier curvature, and
    the share of all rows that it stands for.
    """
    readings = map_rows(run.read, origins)
    now, guess, zero = (jax.tree.map(itemgetter(i), readings) for i in range(3))
    cold = select(guess.loss < zero.loss, guess, zero)
    if run.spread is not None:
        now = select(~origins[0].any(), cold, now)
    sizes = xp.maximum(now.magnitude, cold.magnitude), readings.slope_square.max()
    magnitude, slope_square = (xp.where(each > TINY, each, 1) for each in sizes)

    curvature = run.loss_weight * now.curvature
    if past is not None:
        curvature += past[1] * (past[0] - curvature)
    reach, slack, rule = None, None, run.rule
    if run.squares is not None:
        ridge = rule.penalty.l2 * rule.scale**2
        stiffness = curvature * run.squares + ridge
        reach = 1 / xp.where(stiffness > 0, stiffness, 1)
        slack = rule.kink * reach * xp.sign(now.theta) if past is None else course.slack
    theta, average = now.theta + course.theta, course.average
    if average is not None:
        average = (
            average
            + now.theta
            + (slack if past is None and run.squares is not None else 0)
        )
    number, value = theta.dtype.type, run.value(now)
    finite = xp.isfinite(value + run.data.y.sum(dtype=theta.dtype))
    return State(
        course=course._replace(theta=theta, slack=slack, average=average),
        now=now,
        before=now,
        value=value,
        start=now._replace(magnitude=magnitude, slope_square=slope_square),
        curvature=curvature,
        reach=reach,
        caution=number(1),
        momentum_age=np.int32(0),
        mark=number(np.inf),
        stale=np.int32(0),
        best=now.theta,
        best_loss=number(np.inf),
        epoch=np.int32(0),
        status=xp.where(finite, Status.MAX_ITER, Status.NOT_FINITE).astype(np.int32),
    )


def advance(
    run: Run, state: State, orders: Callable[[Array], Array], stop: Array, room: int
) -> tuple[State, History]:
    """Run until epoch `stop`, at most `room` epochs on. Unused history is NaN."""
    first = state.epoch

    def step(pair: tuple[State, History]) -> tuple[State, History]:
        state, history = pair
        index = state.epoch - first
        state = _descend(run, state, orders(index))
        held_out = run.validation and run.read(state.now.theta, run.validation).loss
        state = _judge(run, state, pair[0].value, held_out)
        rows = jax.tree.map(
            lambda rows, row: put(rows, index, row), history, record(state, held_out)
        )
        return state, rows

    def record(state: State, held_out: Array) -> History:
        path = run.data.coefficients(state.now.theta) if run.keep_path else ()
        return History(state.now.loss, held_out, *path)

    blank = record(state, run.validation and state.value)
    blank = jax.tree.map(lambda a: xp.full((room, *a.shape), np.nan, a.dtype), blank)
    return while_loop(
        lambda pair: (pair[0].status == Status.MAX_ITER) & (pair[0].epoch < stop),
        step,
        (state, blank),
    )


def _descend(run: Run, state: State, order: Array) -> State:
    """Take one epoch's steps. An automatic rate takes them back if they did harm."""
    rule, automatic = run.rule_for(state), run.spread is not None
    if run.swept:
        # Nesterov's momentum, with the gradient extrapolated like the parameters.
        age = state.momentum_age
        now, before, push = state.now, state.before, automatic * age / (age + 3)
        theta = state.course.theta + push * (now.theta - before.theta)
        gradient = now.gradient + push * (now.gradient - before.gradient)
        if state.course.average is not None:  # the reading was not taken at theta
            gradient = run.read(theta).gradient
        course = state.course._replace(theta=theta)
        course = _update(rule, course, run.loss_weight * gradient)
        course = course if tracing() else jax.device_get(course)
        uphill = xp.vdot(theta - course.theta, course.theta - now.theta) > 0
        age, leeway = xp.where(uphill, 0, age + 1), run.rounding(now)
    else:
        course = run.data.scan(rule, state.course, order, run.block_rows)
        age, leeway = state.momentum_age, 10 * state.start.magnitude
    now = run.read(rule.model(course))
    after = state._replace(
        course=course,
        now=now,
        before=state.now,
        value=run.value(now),
        curvature=run.loss_weight * now.curvature,
        momentum_age=age,
    )
    if automatic:
        back = state._replace(
            caution=state.caution / xp.where(state.momentum_age > 0, 1, 3),
            momentum_age=0 * state.momentum_age,
        )
        harmless = after.value <= state.value + run.loss_weight * leeway
        after = select(harmless, after, back)
    return after._replace(epoch=state.epoch + 1)


_update = jit(Rule.update)


def _judge(run: Run, state: State, value_before: Array, held_out: Array) -> State:
    """Keep the best parameters, and decide whether to go on."""
    if run.early_stopping:
        better = held_out < state.best_loss
        state = state._replace(
            best=xp.where(better, state.now.theta, state.best),
            best_loss=xp.where(better, held_out, state.best_loss),
        )
    if run.tol is not None:
        state = _judge_progress(run, state, value_before, held_out)
    sound = state.now.slope_square <= DIVERGED * state.start.slope_square
    sound &= xp.isfinite(state.value)
    status = xp.where(sound, state.status, Status.DIVERGED).astype(np.int32)
    return state._replace(status=status)


def _judge_progress(
    run: Run, state: State, value_before: Array, held_out: Array
) -> State:
    watched = held_out if run.early_stopping else state.value
    least = run.tol * (state.now.magnitude + run.floor * state.start.magnitude)
    if not run.early_stopping:  # progress is worth less, the longer it takes
        least *= run.loss_weight * xp.maximum(state.epoch / LONG_RUN, 1)
    improved = watched < state.mark - least
    stale = xp.where(improved, 0, state.stale + 1)
    done, caution = stale >= run.patience, state.caution
    if run.adaptive:
        slower = done & (run.rule_for(state).rate(state.course) > SLOWEST_ADAPTIVE_RATE)
        done, stale = done & ~slower, xp.where(slower, 0, stale)
        caution = xp.where(slower, caution / 5, caution)
    elif not run.early_stopping:
        # Slow progress adds up, so the whole later half of the run must have made
        # none. And a rising objective may be the start of a divergence.
        done &= (2 * stale >= state.epoch) & (state.value <= value_before + least)
        if run.full:  # with no noise, only momentum can hold it above its lowest
            done &= state.value <= state.mark + least + run.rounding(state.now)
    return state._replace(
        mark=xp.where(improved, watched, state.mark),
        stale=stale,
        caution=caution,
        status=xp.where(done, Status.CONVERGED, state.status).astype(np.int32),
    )
