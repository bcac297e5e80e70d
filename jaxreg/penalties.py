"""Penalties on the coefficients. The intercept is never penalised.

A penalty is a pytree whose strength is a leaf, so a new strength compiles nothing
and can be traced. Calling one on coefficients gives its value.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxreg.arrays import Array

__all__ = ["Penalty", "l2"]


class L2(NamedTuple):
    strength: Array

    def __call__(self, coef: Array) -> jax.Array:
        return jnp.sum(jnp.asarray(self.strength) * jnp.asarray(coef).T ** 2) / 2


Penalty: TypeAlias = L2


def l2(a: Array) -> Penalty:
    """The ridge penalty (a/2)‖w‖², where `a` is a number or one per feature.

    >>> float(l2(0.5)([3.0, 4.0]))
    6.25
    """
    return L2(a)
