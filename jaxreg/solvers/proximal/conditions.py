"""How closely a sparse fit must meet its optimality conditions, and does."""

from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, xp
from jaxreg.linalg import TINY
from jaxreg.objective import Objective, Point

FREE_SHARE = 0.01  # of `tol`, for a slope relative to the noise in it


class Conditions(NamedTuple):
    """What each column's slope is measured against."""

    scale: Array  # its penalty, or where it has none the noise in its slope
    allowed: Array
    rounding: Array

    @classmethod
    def at(
        cls, objective: Objective, theta: Array, root: Array, noise: Array, tol: float
    ) -> "Conditions":
        """`root` is that of the Hessian's diagonal, and `noise` is in the scores."""
        data, l1 = objective.data, objective.kink.up
        scale = xp.maximum(xp.where(l1 > 0, l1, root * noise), TINY)
        allowed = tol * xp.minimum(scale, FREE_SHARE * root * noise)
        if data.fit_intercept:  # in the user's units, offsets magnify its slope
            offset = data.per_column(xp.abs(data.shift * data.scale), 0)
            least = tol / xp.maximum((offset / scale).max(), TINY)
            last = np.arange(data.width) == data.width - 1
            allowed = xp.where(last, xp.minimum(allowed, least), allowed)
        size = xp.sqrt(xp.square(root * theta).sum()) + noise
        return cls(scale, allowed, 8 * np.finfo(data.dtype).eps * root * size)

    def unmet(self, point: Point) -> Array:
        return xp.abs(point.gradient) > self.allowed + self.rounding

    def violation(self, point: Point) -> Array:
        return (xp.abs(point.gradient) / self.scale).max()


def duality_gap(objective: Objective, point: Point) -> Array:
    """For the squared loss, a bound on how far each target's objective can fall.

    The dual point is the residual, shrunk until it is feasible.
    """
    theta, kink = point.theta, objective.kink
    ridge = objective.penalty_curvature(theta) * theta
    slope = point.bare.gradient + ridge
    pull = xp.maximum(
        -slope / xp.maximum(kink.up, TINY), slope / xp.maximum(kink.down, TINY)
    )
    share = 1 / xp.maximum(xp.where(kink.up > 0, pull, 0).max(), 1)
    smooth = point.bare.value + xp.vdot(ridge, theta) / 2
    linear = kink.costs(theta) + share * slope * theta * (kink.up > 0)
    return xp.abs((1 - share) ** 2 * smooth + linear.sum())
