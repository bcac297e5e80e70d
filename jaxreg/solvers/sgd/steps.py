"""One step of descent: from a batch of rows to new parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.arrays import Array
from jaxreg.data.block import Block
from jaxreg.data.design import static
from jaxreg.objective import RowLoss
from jaxreg.penalties import Penalty, soft_threshold
from jaxreg.solvers.sgd import schedules


class Course(NamedTuple):
    """What changes from step to step."""

    theta: Array
    slack: Array | None  # what the proximal step took away from theta
    average: Array | None  # of theta + slack
    steps: Array
    optimizer_state: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """How a gradient becomes a step.

    Thresholding after each noisy step would leave no zeros, since one row can push a
    weight off zero. So the slack is carried along, and pulled back like a gradient
    (Robinson's normal map). That has the same optimum for any `reach` and any
    optimiser, and when `reach` is the rate it is the plain proximal step.
    """

    penalty: Penalty  # with a strength of 0 for the intercept
    scale: Array  # turns parameters into the user's coefficients
    kink: Array | None  # the L1 strength on each column, for proximal steps
    reach: Array | None  # the length of the proximal step; None for the rate
    schedule: jax.tree_util.Partial
    gain: Array  # multiplies the schedule
    row_weight: Array  # brings the weights' mean to where it belongs
    curvature: Array | None  # if given, no row's step may overshoot by this measure
    average_from: Array | None
    loss: RowLoss = static()
    batch_size: int = static()
    optimizer: Any = static()
    forgetting: int = static()  # step t has weight t ** forgetting in the average

    @property
    def elementwise(self) -> bool:
        """Whether a step is known to need nothing but simple arithmetic."""
        built_in = getattr(self.schedule.func, "__module__", None) == schedules.__name__
        return built_in and self.optimizer is None and self.loss.elementwise

    def rate(self, course: Course) -> Array:
        return self.gain * self.schedule(course.steps)

    def __call__(self, course: Course, block: Block, count: Array) -> Course:
        """Step through a block of whole batches, whose first `count` rows are real."""
        X, size = block.columns(), self.batch_size
        rows = X, block.y, block.weight * self.row_weight, (X * X).sum(axis=1)

        def step(i: Array, course: Course) -> Course:
            X, y, weight, square = (
                lax.dynamic_slice_in_dim(each, i * size, size) for each in rows
            )
            if self.curvature is None:
                weight /= jnp.minimum(count - i * size, size)
            else:  # a short last batch is noisier, so it takes a shorter step
                overshoot = self.rate(course) * self.curvature * weight * square
                weight /= jnp.maximum(overshoot, size)
            return self._step(course, Block(X, y, weight.astype(X.dtype), False, size))

        if len(X) == size:
            return step(0, course)
        return lax.fori_loop(0, -(count // -size), step, course)

    def _step(self, course: Course, block: Block) -> Course:
        _, slopes = self.loss.values_and_slopes(block.scores(course.theta), block.y)

        def value(theta: Array) -> Array:
            values = self.loss.values(block.scores(theta), block.y)
            return block.weigh(values).sum() + self.differentiated(theta)

        return self.update(course, block.correlate(block.weigh(slopes)), value)

    def update(self, course: Course, gradient: Array, value: Any = None) -> Course:
        """Take a step, given the gradient of the loss."""
        theta, slack, average, steps, state = course
        rate, free = self.rate(course), theta
        gradient += jax.grad(self.differentiated)(theta)
        if slack is not None:
            gradient, free = gradient + slack / self.reach, theta + slack
        if self.optimizer is None:
            free -= rate * gradient
        else:  # some optimisers search along a line, or go by the value
            import optax  # slow to import, and already loaded if it is needed

            extras = {"value": value(theta), "grad": gradient, "value_fn": value}
            change, state = optax.with_extra_args_support(self.optimizer).update(
                gradient, state, theta, **extras
            )
            free += self.gain * change
        theta = self.shrunk(free, rate)
        if average is not None:
            count = jnp.maximum(steps + 2 - self.average_from, 1)
            share = (1 + self.forgetting) / (count + self.forgetting)
            average += share * (free - average)
        slack = None if slack is None else free - theta
        return Course(theta, slack, average, steps + 1, state)

    def model(self, course: Course) -> Array:
        """The parameters to report."""
        return course.theta if course.average is None else self.shrunk(course.average)

    def shrunk(self, free: Array, rate: Array = None) -> Array:
        if self.kink is None:
            return free
        return soft_threshold(
            free, self.kink * (rate if self.reach is None else self.reach)
        )

    def coef(self, theta: Array) -> Array:
        return (theta * self.scale).T

    def differentiated(self, theta: Array) -> Array:
        """The part of the penalty that proximal steps do not handle."""
        part = self.penalty if self.kink is None else self.penalty.smooth
        return part(self.coef(theta))
