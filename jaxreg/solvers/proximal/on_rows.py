"""Any smooth loss and any shape: Newton steps on a working set of columns."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, put, tracing, when, while_loop, xp
from jaxreg.curvature import Exact
from jaxreg.linalg import TINY
from jaxreg.objective import Objective, Point
from jaxreg.solvers import descent
from jaxreg.solvers.proximal.conditions import Conditions
from jaxreg.solvers.proximal.quadratic import Quadratic, minimise
from jaxreg.solvers.result import Status

FEWEST_COLUMNS = 128
MOST_WEIGHTS = 4096  # in a working set; past that, weights take turns in it
SAMPLE_SHARE, SAMPLE_ROWS_PER_COLUMN = 10, 20
QUICK, SLOW = 1e-3, 0.2  # ratios of one step's promise to the last one's


class RowSearch(NamedTuple):
    state: descent.State
    columns: Array  # the working set, in order, with the intercept's column
    hessian: Array  # of the loss, on those columns
    root: Array  # of the Hessian's diagonal, as last seen for each column
    curvature: Array  # the rows' mean
    stale: Array  # whether the Hessian should be measured again
    exact: Array  # whether on all rows, and not on a sample
    violation: Array

    @property
    def point(self) -> Point:
        return self.state.point

    @property
    def status(self) -> Array:
        return self.state.status

    @property
    def n_iter(self) -> Array:
        return self.state.n_iter

    @classmethod
    def begin(cls, objective: Objective, theta: Array) -> "RowSearch":
        state = descent.init(theta)._replace(point=objective.at(theta))
        data, one = objective.data, theta.dtype.type(1)
        size = _set_size(objective, 0) + data.fit_intercept
        hessian = xp.zeros((size * objective.n_scores,) * 2, theta.dtype)
        root, exact = (
            xp.ones(data.width, theta.dtype),
            np.bool_(not _sample_size(objective)),
        )
        return cls(state, xp.arange(size), hessian, root, one, np.True_, exact, one)

    def minimised(
        self, objective: Objective, tol: float, max_iter: int, parallel: bool | None
    ) -> "RowSearch":
        point = objective.penalised(self.point.bare)
        finite = xp.isfinite(point.value + point.gradient.sum())
        status = xp.where(finite, Status.MAX_ITER, Status.NOT_FINITE).astype(np.int32)
        state = descent.init(point.theta)._replace(
            point=point, status=status, n_iter=np.int32(0)
        )
        return while_loop(
            lambda search: search.state.running & (search.n_iter < max_iter),
            partial(_step, objective, tol, parallel),
            self._replace(state=state),
        )

    def conditions(self, objective: Objective, tol: float) -> Conditions:
        point = self.point
        noise = xp.sqrt(xp.fmin(point.magnitude, point.slope_square / self.curvature))
        root = xp.sqrt(self.root**2 + objective.penalty_curvature(point.theta))
        return Conditions.at(objective, point.theta, root, noise, tol)


def _step(
    objective: Objective, tol: float, parallel: bool | None, search: RowSearch
) -> RowSearch:
    conditions = search.conditions(objective, tol)
    unmet = _any_score(conditions.unmet(search.point))
    outside = unmet.sum() > unmet[search.columns].sum()
    search = when(
        search.stale | outside, partial(_measured, objective, conditions), search
    )
    before, columns = search.state, search.columns
    theta, kink = before.point.theta, objective.kink

    def flat(values: Array) -> Array:
        return xp.broadcast_to(values, theta.shape)[..., columns].ravel()

    ridge = objective.penalty_curvature(theta)
    gradient = before.point.bare.gradient + ridge * theta
    hessian = (
        search.hessian + xp.diag(flat(ridge))
        if tracing() or ridge.any()
        else search.hessian
    )
    start = Quadratic(hessian, flat(theta), flat(gradient), jax.tree.map(flat, kink))
    allowed = flat(search.conditions(objective, tol).allowed) / 10
    step = (
        minimise(start, allowed, parallel, objective.data.on_cpu).w - start.w
    ).reshape(*theta.shape[:-1], -1)
    direction = put(xp.zeros_like(theta).T, columns, step.T).T
    fall = kink.costs(theta) - kink.costs(theta + direction) - gradient * direction
    decrement = xp.maximum(fall.sum(), xp.vdot(step, hessian @ step.ravel()))

    # A sample that promises the impossible has missed some rare column.
    sound = search.exact | (decrement < 3 * before.point.magnitude)
    aimed = before._replace(direction=direction, decrement=decrement)
    state = when(sound, partial(descent.move, objective), aimed)
    ratio = decrement / xp.maximum(before.decrement, TINY)
    stalled = state.status == Status.STALLED
    misled = (
        ~sound | stalled | (state.length < 0.3) | ((state.n_iter > 5) & (ratio > SLOW))
    )
    quadratic = objective.loss.function is losses.squared
    stale = (ratio > QUICK) & (not quadratic) | (misled & ~search.exact)

    conditions = search._replace(state=state).conditions(objective, tol)
    status = xp.where(stalled & ~search.exact, Status.MAX_ITER, state.status)
    status = xp.where(conditions.unmet(state.point).any(), status, Status.CONVERGED)
    return search._replace(
        state=state._replace(status=status.astype(np.int32)),
        stale=stale,
        exact=search.exact | misled,
        violation=conditions.violation(state.point),
    )


def _any_score(flags: Array) -> Array:
    return flags.reshape(-1, flags.shape[-1]).any(axis=0)


def _set_size(objective: Objective, in_use: Array) -> int:
    """The features in a working set: one of a few sizes, or one fixed by a trace."""
    (n, p), most = objective.data.X.shape, MOST_WEIGHTS // objective.n_scores
    if tracing():
        return min(p, max(min(2 * n, most // 2), FEWEST_COLUMNS // 2))
    wanted = max(int(in_use * 1.5) + FEWEST_COLUMNS // 2, FEWEST_COLUMNS)
    size = 1 << (wanted - 1).bit_length()
    size = min(size * 3 // 4 if wanted <= size * 3 // 4 else size, max(most, 16))
    return p if p <= 1.5 * size else size


def _sample_size(objective: Objective) -> int:
    """The rows that stand in for all in the Hessian, or 0 if there are too few."""
    n, width = len(objective.data.y), min(objective.data.width, 1000)
    count = max(n // SAMPLE_SHARE, SAMPLE_ROWS_PER_COLUMN * width, 2000)
    return objective.data.sample_size(count)


def _working_set(objective: Objective, conditions: Conditions, point: Point) -> Array:
    """The columns in use, then those whose slopes come closest to their penalties."""
    p, kink, slope = len(objective.data.scale), objective.kink, point.bare.gradient
    in_use = _any_score((point.theta != 0) | kink.absent)[:p]
    size = _set_size(objective, in_use.sum())
    if size == p:
        return xp.arange(objective.data.width)
    excess = xp.maximum(-slope - kink.up, slope - kink.down)
    crowded = in_use.sum() > 0.9 * size
    excess = xp.where(crowded, xp.abs(point.gradient), excess) / conditions.scale
    priority = excess.reshape(-1, len(kink.up)).max(axis=0)[:p]
    priority = xp.where(in_use & ~crowded, np.inf, priority)
    chosen = xp.sort(xp.argpartition(-priority, size - 1)[:size]).astype(int)
    return xp.append(chosen, xp.arange(p, objective.data.width))


def _measured(
    objective: Objective, conditions: Conditions, search: RowSearch
) -> RowSearch:
    """Choose the working set, and measure the Hessian on it."""
    data, theta = objective.data, search.point.theta
    columns = _working_set(objective, conditions, search.point)
    within, free = columns, objective.kink.absent[columns]
    if not tracing():  # copy the few columns that matter, and pass over those alone
        used = np.union1d(columns, np.flatnonzero(_any_score(theta != 0)))
        if 4 * len(used) <= data.width:
            data, theta = (
                data.only(used[: len(used) - data.fit_intercept]),
                theta[..., used],
            )
            within = np.searchsorted(used, columns)
    features = (
        within[: len(within) - data.fit_intercept] if len(within) < data.width else None
    )

    def on(rows: int, _: tuple) -> tuple[Array, Array]:
        part = objective.on(data.sample(rows) if rows else data)
        return Exact.of_loss(part, theta, search.state.row_damping(), features, free)

    found = search.hessian, search.curvature
    if rows := _sample_size(objective):
        found = when(~search.exact, partial(on, rows), found)
    hessian, curvature = when(search.exact, partial(on, 0), found)
    # Rounding can leave the Hessian of repeated columns short of definite.
    blur = 4 * np.finfo(data.dtype).eps * hessian.diagonal()
    root = xp.sqrt(hessian.diagonal().reshape(-1, len(columns)).mean(axis=0))
    return search._replace(
        columns=columns,
        hessian=hessian + xp.diag(blur),
        root=put(xp.array(search.root), columns, root),
        curvature=curvature,
    )
