"""Losses: pure functions of scores `z` and targets `y`, with one value per row.

Any function of this form is a loss. Solvers get its derivatives from JAX.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jaxreg.arrays import Array

__all__ = ["Loss", "logistic", "softmax", "squared"]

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
