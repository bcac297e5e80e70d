"""Learning rates as functions of the number of steps taken.

Bind one with `jax.tree_util.Partial`, and new constants compile nothing.
"""

from jaxreg.arrays import Array, xp


def inverse_power(rate: Array, power: Array, steps: Array) -> Array:
    return rate * xp.exp(-power * xp.log(1 + steps))  # quicker than a power


def inverse(rate: Array, delay: Array, steps: Array) -> Array:
    return rate / (1 + steps / delay)


def inverse_root(delay: Array, steps: Array) -> Array:
    return 1 / xp.sqrt(1 + steps / delay)


def constant(rate: Array, steps: Array) -> Array:
    return rate
