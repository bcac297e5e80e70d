"""The function that a fit minimises, with its derivatives by autodiff of the loss.

A loss is differentiated with respect to the scores only; the chain rule through X is
a product with each block. Everything is a sum over rows, so blocks simply add.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, jit, sum_rows, tracing, widest_float, xp
from jaxreg.data.block import Block
from jaxreg.data.design import Design, static
from jaxreg.data.host import HostDesign
from jaxreg.penalties import Kink, Penalty

WIDE = 2000  # columns; a block of so many does not stay in cache to be read twice


def _is_built_in(loss: losses.Loss) -> bool:
    return getattr(loss, "__module__", None) == losses.__name__


@dataclass(frozen=True)
class RowLoss:
    """A loss and its derivatives. Equal ones share their compiled programs."""

    function: losses.Loss = field(compare=False)
    identity: Hashable
    has_offset: bool = False  # then the last axis of y holds a target and an offset

    @classmethod
    def of(cls, loss: losses.Loss, y: Array) -> Self:
        """Identify a user's loss by what it computes now.

        JAX would go by the function object, and miss a change in a value it reads.
        """
        if _is_built_in(loss):
            return cls(loss, loss)
        with jax.enable_x64(jax.enable_x64.value or not tracing()):
            rows = jax.ShapeDtypeStruct((7, *y.shape[1:]), widest_float())
            traced = jax.jit(lambda z, y: loss(z, y)).trace(rows, rows)
            identity = object() if tracing() else traced.lower().as_text()
        shape = getattr(traced.out_info, "shape", None)
        if shape not in (rows.shape, rows.shape[:1]):
            raise ValueError(
                f"A loss must return one value per row, but for scores of shape "
                f"{rows.shape} it returned shape {shape}. Leave out any sum or mean."
            )
        return cls(loss, identity)

    @property
    def elementwise(self) -> bool:
        """Whether the loss is known to need nothing but simple arithmetic."""
        return _is_built_in(self.function)

    def score_shape(self, y: Array) -> tuple[int, ...]:
        return y.shape[1 : y.ndim - self.has_offset]

    def values(self, z: Array, y: Array) -> Array:
        if self.has_offset:
            z, y = z + y[..., 1].astype(z.dtype), y[..., 0]
        values = self.function(z, y.astype(z.dtype)).astype(z.dtype)
        return values.reshape(len(z), -1).sum(axis=1)

    def values_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        values, pull_back = jax.vjp(lambda z: self.values(z, y), z)
        return values, pull_back(jnp.ones_like(values))[0]

    @partial(jit, static_argnums=0)
    def curvatures(self, z: Array, y: Array) -> Array:
        """Each row's Hessian in its k scores, as rows x k x k."""
        along = partial(self._bend, z, y)
        return jax.vmap(along, out_axes=1)(jnp.eye(z[0].size, dtype=z.dtype))

    @partial(jit, static_argnums=0)
    def traces(self, z: Array, y: Array) -> Array:
        """Estimate each row's trace of that, from log k directions in place of k.

        They are the binary digits of the scores' numbers, so any two differ in one.
        """
        k = z[0].size
        digits = np.arange(k) >> np.arange(max(k - 1, 1).bit_length())[:, None] & 1
        signs = jnp.asarray(1 - 2 * digits, z.dtype)
        bends = jax.vmap(partial(self._bend, z, y))(signs)
        return (bends * signs[:, None]).sum(axis=2).mean(axis=0)

    def _bend(self, z: Array, y: Array, direction: Array) -> Array:
        tangent = jnp.broadcast_to(direction, z.shape)
        slopes = jax.jvp(lambda z: self.values_and_slopes(z, y)[1], [z], [tangent])
        return slopes[1].reshape(len(z), -1)

    def __call__(self, block: Block, theta: Array) -> Array:
        """The sums that make a `Point`, in one vector."""
        return self.sums(block, block.scores(theta), block.correlate)

    def sums(self, block: Block, z: Array, correlate: Callable) -> Array:
        terms = block.per_row(self.terms, z)
        sizes, slopes = map(block.weigh, terms)
        total = sum_rows(sizes, None if tracing() else float)
        return xp.append(total, correlate(slopes))

    @partial(jit, static_argnums=0)
    def terms(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each row's value, its size and its slopes' square; and the slopes."""
        values, slopes = self.values_and_slopes(z, y)
        squares = (slopes**2).reshape(len(slopes), -1).sum(axis=1)
        return jnp.stack([values, jnp.abs(values), squares]).T, slopes


class Point(NamedTuple):
    """The objective at parameters `theta`, which are in the design's own units."""

    theta: Array
    value: Array
    gradient: Array
    magnitude: Array  # the value, with every row's loss counted as positive
    slope_square: Array  # the mean square of the rows' slopes
    bare: Any = None  # the `Point` of the loss alone, if the penalty has a kink


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """The weighted mean of the loss, plus the penalty."""

    data: Design
    penalty: Penalty
    loss: RowLoss = static()
    validation: Design | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the parameters: for each score, one per column."""
        return (*self.loss.score_shape(self.data.y), self.data.width)

    @property
    def n_scores(self) -> int:
        return math.prod(self.loss.score_shape(self.data.y))

    def on(self, data: Design) -> Self:
        return replace(self, data=data)

    def at(self, theta: Array) -> Point:
        """Evaluate the objective and its gradient in one pass over the data."""
        means = self._sums(theta) / self.data.total_weight
        return self.penalised(
            Point(theta, means[0], means[3:].reshape(theta.shape), means[1], means[2])
        )

    def _sums(self, theta: Array) -> Array:
        data, p = self.data, len(self.data.scale)
        if type(data) is not HostDesign or p < WIDE or 8 * np.count_nonzero(theta) > p:
            return data.sweep(self.loss, theta)
        # Few weights are in use, so the scores need few columns, and X is read once.
        used = np.flatnonzero(theta.reshape(-1, data.width)[:, :p].any(axis=0))
        z = data.only(used).scores(theta[..., np.r_[used, p : data.width]])
        rows = Block(z, data.y, data.weight, False, 1 << len(z).bit_length())
        return self.loss.sums(rows, z, data.correlate)

    def penalised(self, bare: Point) -> Point:
        """Add the penalty to the loss. At a kink the gradient is the shortest one."""
        theta = bare.theta
        cost, slope, _ = self._penalty_at(theta)
        gradient, kept = bare.gradient + slope, None
        if self.penalty.kink is not None:
            cost = cost + self.kink.costs(theta).sum()
            gradient, kept = self.kink.shortest_slope(theta, gradient), bare
        value, magnitude = bare.value + cost, bare.magnitude + cost
        return Point(theta, value, gradient, magnitude, bare.slope_square, kept)

    @property
    def kink(self) -> Kink:
        """The penalty's kink on each column, in the design's units."""
        up = down = self.penalty.kink * self.data.scale
        if self.penalty.positive is not None:
            down = xp.where(self.penalty.positive, np.inf, up)
        return Kink(self.data.per_column(up, 0), self.data.per_column(down, 0))

    @property
    def _ridge(self) -> Array:
        data = self.data
        return data.per_column(self.penalty.l2 * data.scale * data.scale, 0)

    def row_curvatures(self, block: Block, theta: Array, damping: Array) -> Array:
        """Each row's weighted Hessian in its scores, with `damping` on its diagonal."""
        rows = block.per_row(self.loss.curvatures, block.scores(theta))
        if self.n_scores == 1:  # where a loss is not convex, steps must still descend
            rows = xp.maximum(rows, 0)
        return block.weigh(rows + (damping * xp.eye(self.n_scores)).astype(rows.dtype))

    def penalty_curvature(self, theta: Array) -> Array:
        """The penalty's second derivative for each column."""
        return self._penalty_at(theta)[2].reshape(self.n_scores, -1).mean(axis=0)

    def _penalty_at(self, theta: Array) -> tuple[Array, Array, Array]:
        if self.penalty.sharpness is None:  # a quadratic is its own Hessian
            slope = self._ridge * theta
            return (
                xp.vdot(slope, theta) / 2,
                slope,
                xp.broadcast_to(self._ridge, theta.shape),
            )
        terms = _penalty_terms(self.penalty, self.data.scale, theta)
        value, slope, curvature = map(xp.asarray, terms)
        return value, slope, curvature

    @property
    def may_run_away(self) -> Array:
        """Whether the loss could fall for ever, as on separable classes."""
        classifies = self.loss.function in (losses.logistic, losses.softmax)
        l1 = 0 if self.penalty.is_ridge else self.penalty.l1
        return classifies and xp.any(self.penalty.l2 + l1 == 0)

    def rows_running_away(self, theta: Array, step: Array) -> Array:
        """The weight of the rows whose scores `step` still moves far.

        Near an optimum the last step is tiny. Along a direction that separates some
        rows, each step adds about 1 to their margins while their loss vanishes.
        """
        return self.data.sweep(_rows_moved, xp.stack([theta, step]))


def _rows_moved(block: Block, thetas: Array) -> Array:
    scores, change = (xp.abs(block.scores(theta)) for theta in thetas)
    return block.weigh((change > 0.1 + scores / 300).astype(scores.dtype)).sum()


@jit
def _penalty_terms(
    penalty: Penalty, scale: Array, theta: Array
) -> tuple[Array, Array, Array]:
    """The value, gradient and diagonal Hessian of a penalty's smooth part."""
    value_and_slope = jax.value_and_grad(
        lambda theta: penalty.smooth((theta[..., : len(scale)] * scale).T)
    )
    (value, slope), (_, curvature) = jax.jvp(
        value_and_slope, [theta], [jnp.ones_like(theta)]
    )
    return value, slope, curvature
