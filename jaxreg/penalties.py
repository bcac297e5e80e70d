"""Penalties on the coefficients. The intercept is never penalised.

A penalty is a pytree whose strengths are leaves, so a new strength compiles nothing
and can be traced. Calling one on coefficients gives its value. Every strength `a` is
a number, or one per feature.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, xp

__all__ = ["Penalty", "elastic_net", "l1", "l2", "smooth_l1", "soft_threshold"]


class Penalty(NamedTuple):
    """A smooth part, which solvers differentiate, plus a kink at zero.

    >>> float(Penalty(l2=2.0, l1=1.0)([3.0]))
    12.0
    """

    l2: Array
    l1: Array = None
    sharpness: Array | None = None  # if given, it rounds off the kink
    positive: Array = None  # if given, which weights may not be negative

    def __call__(self, coef: Array) -> jax.Array:
        if self.kink is None:
            return self.smooth(coef)
        w = jnp.asarray(coef).T
        # JAX gives `abs` a slope of 1 at zero; this has sign(0) = 0.
        return self.smooth(coef) + jnp.sum(jnp.asarray(self.kink) * w * jnp.sign(w))

    def smooth(self, coef: Array) -> jax.Array:
        w = jnp.asarray(coef).T
        value = jnp.sum(jnp.asarray(self.l2) * w**2) / 2
        if self.sharpness is None:
            return value
        sharp = self.sharpness * w
        size = (jax.nn.softplus(sharp) + jax.nn.softplus(-sharp)) / self.sharpness
        return value + jnp.sum(jnp.asarray(self.l1) * size)

    @property
    def kink(self) -> Array | None:
        """The strength of the part that needs `soft_threshold`, if there is one."""
        return self.l1 if self.sharpness is None else None

    @property
    def is_ridge(self) -> bool:
        return self.l1 is None


class Kink(NamedTuple):
    """A cost for each unit that a weight goes `up` from zero, or `down`."""

    up: Array
    down: Array  # infinite for a weight that must be positive

    @property
    def absent(self) -> Array:
        return self.down == 0

    def costs(self, w: Array) -> Array:
        return w * xp.where(w < 0, -self.down, self.up)

    def shrink(self, w: Array, step: Array) -> Array:
        """The proximal step."""
        return w - w.clip(-step * self.down, step * self.up)

    def shortest_slope(self, w: Array, slope: Array) -> Array:
        """The least that `slope` and the kink's own can add up to; 0 at an optimum."""
        low, high = slope - self.down, slope + self.up
        return xp.where(w > 0, high, xp.where(w < 0, low, xp.clip(0, low, high)))


def l2(a: Array) -> Penalty:
    """The ridge penalty (a/2)‖w‖².

    >>> float(l2(0.5)([3.0, 4.0]))
    6.25
    """
    return Penalty(a)


def l1(a: Array) -> Penalty:
    """The lasso penalty a‖w‖₁. Its `jax.grad` is a·sign(w), which is 0 at 0.

    >>> float(l1(0.5)([3.0, -4.0]))
    3.5
    """
    return Penalty(0.0, a)


def elastic_net(a: Array, l1_ratio: Array) -> Penalty:
    """The sum of `l1(a * l1_ratio)` and `l2(a * (1 - l1_ratio))`.

    >>> float(elastic_net(1.0, 0.5)([3.0, -4.0]))
    9.75
    """
    if not isinstance(l1_ratio, jax.core.Tracer) and not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, but it is {l1_ratio!r}.")
    a = a if isinstance(a, jax.Array) else xp.asarray(a, float)
    return Penalty(a * (1 - l1_ratio), a * l1_ratio)


def smooth_l1(a: Array, sharpness: Array = 1e6) -> Penalty:
    """A stand-in for a‖w‖₁ with two derivatives, and so with no exact zeros.

    Each |w| becomes log(2 + e^(sw) + e^(-sw))/s, at most log(4)/s more.

    >>> round(float(smooth_l1(0.5, 100)([3.0, -4.0])), 4)
    3.5
    """
    if not isinstance(sharpness, jax.core.Tracer) and not 0 < sharpness < np.inf:
        raise ValueError(f"sharpness must be above 0, but it is {sharpness!r}.")
    return Penalty(0.0, a, sharpness)


def soft_threshold(w: Array, threshold: Array) -> Array:
    """The proximal step of the L1 penalty: move each value towards zero, or to it.

    >>> soft_threshold(np.array([3.0, -0.5]), 1.0)
    array([2., 0.])
    """
    return w - w.clip(-threshold, threshold)
