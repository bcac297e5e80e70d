"""Losses: pure functions of scores `z` and targets `y`, with one value per row.

Any function of this form is a loss. Solvers get its derivatives from JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jaxreg.arrays import Array

__all__ = [
    "Loss",
    "epsilon_insensitive",
    "hinge",
    "huber",
    "logistic",
    "modified_huber",
    "perceptron",
    "softmax",
    "squared",
    "squared_hinge",
]

Loss: TypeAlias = Callable[[Array, Array], Array]


def squared(z: Array, y: Array) -> jax.Array:
    """Half the squared error, ½(z - y)².

    >>> float(squared(3.0, 1.0))
    2.0
    """
    return jnp.square(z - y) / 2


def logistic(z: Array, y: Array) -> jax.Array:
    """The log loss of log-odds `z`, for `y` in {0, 1} or a probability.

    >>> round(float(logistic(0.0, 1)), 4)
    0.6931
    """
    # Both branches equal log(1 + e^z) - yz for every z, so derivatives are right
    # at 0 too. The one chosen neither overflows nor cancels.
    positive = z >= 0
    tail = jnp.log1p(jnp.exp(jnp.where(positive, -z, z)))
    return tail + jnp.where(positive, 1.0 - y, 0.0 - y) * z


def softmax(z: Array, y: Array) -> jax.Array:
    """The log loss of scores `z` (rows x classes), for one-hot `y` or probabilities.

    >>> round(float(softmax(jnp.zeros(4), jnp.eye(4)[0])), 4)
    1.3863
    """
    z, y = jnp.moveaxis(z, -1, 0), jnp.moveaxis(y, -1, 0)  # a CPU vectorises over rows
    index = jnp.indices(z.shape, z.dtype)[0]
    top = index == jnp.where(z == z.max(axis=0), index, jnp.inf).min(axis=0)
    # Measuring from the top score keeps its 1 out of the sum, where it would
    # round away the loss and the slope of a confident row.
    below = z - jnp.where(top, z, 0).sum(axis=0)
    rest = jnp.where(top, 0, jnp.exp(below)).sum(axis=0)
    return jnp.log1p(rest) - jnp.where(top, 0, y * below).sum(axis=0)


def hinge(z: Array, y: Array) -> jax.Array:
    """max(0, 1 - tz), where t is +1 for y = 1 and -1 for y = 0.

    At the kink, tz = 1, its slope is 0.

    >>> float(hinge(0.25, 1)), float(hinge(0.25, 0))
    (0.75, 1.25)
    """
    return jax.nn.relu(1 - _margin(z, y))


def squared_hinge(z: Array, y: Array) -> jax.Array:
    """The square of `hinge`, which is smooth.

    >>> float(squared_hinge(0.5, 1))
    0.25
    """
    return jnp.square(hinge(z, y))


def modified_huber(z: Array, y: Array) -> jax.Array:
    """`squared_hinge`, continued as a line for rows on the wrong side by more than 1.

    >>> float(modified_huber(-2.0, 1))
    8.0
    """
    margin = _margin(z, y)
    return jnp.where(margin < -1, -4 * margin, squared_hinge(z, y))


def perceptron(z: Array, y: Array) -> jax.Array:
    """max(0, -tz). A score of 0 counts as a mistake, so a fit can leave its start.

    >>> float(perceptron(-2.0, 1))
    2.0
    """
    margin = _margin(z, y)
    return jnp.where(margin <= 0, -margin, 0)


def _margin(z: Array, y: Array) -> jax.Array:
    return jnp.multiply(2.0 * y - 1, z)


@dataclass(frozen=True)
class huber:
    """`squared` for errors up to `delta`, and a line beyond.

    >>> float(huber(1.0)(3.0, 0.0))
    2.5
    """

    delta: float = 1.0

    def __call__(self, z: Array, y: Array) -> jax.Array:
        size = jnp.abs(z - y)
        beyond = self.delta * (size - self.delta / 2)
        return jnp.where(size <= self.delta, squared(z, y), beyond)


@dataclass(frozen=True)
class epsilon_insensitive:
    """The size of an error beyond `epsilon`, or with `squared` its square.

    >>> float(epsilon_insensitive(1.0)(3.0, 0.0))
    2.0
    """

    epsilon: float = 0.1
    squared: bool = False

    def __call__(self, z: Array, y: Array) -> jax.Array:
        excess = jax.nn.relu(jnp.abs(z - y) - self.epsilon)
        return jnp.square(excess) if self.squared else excess


# All take y between 0 and 1. With a column for each class, all but softmax fit each
# class against the rest.
MARGIN_LOSSES = (hinge, squared_hinge, modified_huber, perceptron)
CLASSIFYING = (logistic, softmax, *MARGIN_LOSSES)
