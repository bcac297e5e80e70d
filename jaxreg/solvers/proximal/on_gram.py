"""The squared loss on few columns: one pass makes it a small quadratic."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import Array, map_rows, xp
from jaxreg.linalg import TINY, Factor
from jaxreg.objective import Objective, Point
from jaxreg.solvers.closed_form import NormalEquations
from jaxreg.solvers.proximal.conditions import Conditions
from jaxreg.solvers.proximal.quadratic import Quadratic, minimise
from jaxreg.solvers.result import Status

EXTRA_ACCURACY = 1e-4  # it costs next to nothing here
FLOAT32_EIGENVALUE = 1e-4  # below this, a float32 Gram matrix has too few digits


class GramSearch(NamedTuple):
    gram: Array
    moment: Array
    square: Array
    origin: Array  # the parameters that predict the level of y
    point: Point
    violation: Array
    status: Array
    n_iter: Array

    @classmethod
    def begin(cls, objective: Objective, theta: Array) -> "GramSearch":
        data, zero = objective.data, theta.dtype.type(0)
        *sums, origin = NormalEquations.of(data)
        gram, moment, square = (each / data.total_weight for each in sums)
        unset: Any = None
        search = cls(
            gram, moment, square, origin, unset, zero, np.int32(0), np.int32(0)
        )
        theta = xp.where(theta.any(), theta, origin)
        return search._replace(point=search._at(objective, theta))

    def _at(self, objective: Objective, theta: Array) -> Point:
        step = theta - self.origin
        gradient = step @ self.gram - self.moment
        value = xp.abs(self.square + xp.vdot(step, gradient - self.moment)) / 2
        return objective.penalised(Point(theta, value, gradient, value, 2 * value))

    def minimised(
        self, objective: Objective, tol: float, max_iter: int, parallel: bool | None
    ) -> "GramSearch":
        theta, kink = self.point.theta, objective.kink
        ridge = objective.penalty_curvature(theta)
        # Rounding can leave the Gram matrix of repeated columns short of definite.
        blur = np.finfo(objective.data.dtype).eps * self.gram.diagonal()
        hessian = self.gram + xp.diag(ridge + blur)
        root, noise = xp.sqrt(hessian.diagonal()), xp.sqrt(self.square + TINY)
        wanted = Conditions.at(objective, theta, root, noise, tol * EXTRA_ACCURACY)

        def solve(pair: tuple[Array, Array]) -> Array:
            start = Quadratic(hessian, pair[0], pair[1] + ridge * pair[0], kink)
            on_cpu = objective.data.on_cpu and pair[0] is theta  # not under vmap
            return minimise(start, wanted.allowed, parallel, on_cpu).w

        pair = theta, self.point.bare.gradient
        theta = solve(pair) if theta.ndim == 1 else map_rows(solve, pair)
        point = self._at(objective, theta)
        conditions = Conditions.at(objective, theta, root, noise, tol)
        stalled = conditions.unmet(point).any()
        if objective.data.can_widen:
            used = (theta != 0).reshape(-1, len(root)).any(axis=0)
            factor = Factor.of(hessian * (used & used[:, None]))
            stalled |= factor.least_eigenvalue() < FLOAT32_EIGENVALUE
            stalled |= (conditions.rounding > 50 * tol * conditions.scale).any()
        status = xp.where(stalled, Status.STALLED, Status.CONVERGED)
        status = xp.where(xp.isfinite(point.value), status, Status.NOT_FINITE)
        return self._replace(
            point=point,
            violation=conditions.violation(point),
            status=status.astype(np.int32),
            n_iter=np.int32(1),
        )
