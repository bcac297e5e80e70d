"""Minimising a quadratic plus a kink: the problem inside every sparse fit.

Cheap steps find which weights are zero, and Newton's step on the others ends the
search exactly, however correlated they are. On a CPU the cheap steps are coordinate
descent. That is serial, so other devices take accelerated proximal steps.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, jit, jit_for_cpu, one_kernel, tracing, while_loop, xp
from jaxreg.linalg import TINY, Factor
from jaxreg.penalties import Kink

ROUNDS = 100
PARALLEL_STEPS = 100
SHARES = np.linspace(0, 1, 6, dtype=np.float32)


class Quadratic(NamedTuple):
    """A quadratic by its gradient at `w`, plus the kink. All are flat."""

    hessian: Array
    w: Array
    gradient: Array
    kink: Kink

    def moved_to(self, w: Array) -> "Quadratic":
        return self._replace(w=w, gradient=self.gradient + self.hessian @ (w - self.w))


def minimise(
    start: Quadratic, allowed: Array, parallel: bool | None, on_cpu: bool = False
) -> Quadratic:
    """Move until each weight's optimality condition holds to within `allowed`.

    `on_cpu` says that the program being traced is from `jit_for_cpu`.
    """
    root = xp.sqrt(start.hessian.diagonal())
    rounding = 4 * np.finfo(root.dtype).eps * root

    def unmet(at: Quadratic) -> Array:
        violation = xp.abs(at.kink.shortest_slope(at.w, at.gradient))
        return (violation > allowed + rounding * (root @ xp.abs(at.w))).any()

    def improve(state: tuple) -> tuple:
        at = start.moved_to(_cheap_steps(state[0], allowed, parallel, on_cpu))
        short = unmet(at)
        at, _ = while_loop(lambda pair: pair[1], _newton_on_support, (at, short))
        return at, short & unmet(at), state[2] + 1

    going = lambda state: state[1] & (state[2] < ROUNDS)  # noqa: E731
    return while_loop(going, improve, (start, np.True_, 0))[0]


def _cheap_steps(
    at: Quadratic, allowed: Array, parallel: bool | None, on_cpu: bool
) -> Array:
    if not tracing():
        return np.asarray(
            (_accelerated_alone if parallel else _sweeps_alone)(at, allowed)
        )
    if on_cpu and not parallel:
        return one_kernel(partial(_sweeps, at, allowed))
    if parallel is None:
        return lax.platform_dependent(at, allowed, cpu=_sweeps, default=_accelerated)
    return (_accelerated if parallel else _sweeps)(at, allowed)


def _sweeps(at: Quadratic, allowed: Array) -> Array:
    """Coordinate descent, for about as long as a Newton step would take."""
    diagonal = jnp.maximum(at.hessian.diagonal(), TINY)
    table = jnp.stack([1 / diagonal, *at.kink, allowed / diagonal / 2], axis=1)
    read = partial(
        lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False
    )

    def update(j: Array, state: tuple) -> tuple:
        w, gradient, moved = state
        (step, up, down, least), old = read(table, j), read(w, j)
        new = Kink(up, down).shrink(old - step * read(gradient, j), step)
        gradient += (new - old) * read(at.hessian, j)
        w = lax.dynamic_update_index_in_dim(w, new, j, 0, allow_negative_indices=False)
        return w, gradient, moved | (jnp.abs(new - old) > least)

    def sweep(state: tuple) -> tuple:
        swept = lax.fori_loop(0, len(at.w), update, (*state[:2], False))
        return *swept, state[3] + 1

    going = lambda state: state[2] & (state[3] < 10 + len(at.w) // 100)  # noqa: E731
    return lax.while_loop(going, sweep, (at.w, at.gradient, True, 0))[0]


def _accelerated(at: Quadratic, allowed: Array) -> Array:
    """FISTA, with each weight's step bounded by its row of correlations."""
    root = jnp.sqrt(jnp.maximum(at.hessian.diagonal(), TINY))
    step = 1 / jnp.maximum(root * (jnp.abs(at.hessian) @ (1 / root)), TINY)

    def advance(i: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        ahead = pair[0] + (i / (i + 3)).astype(step.dtype) * (pair[0] - pair[1])
        return at.kink.shrink(ahead - step * at.moved_to(ahead).gradient, step), pair[0]

    return lax.fori_loop(0, PARALLEL_STEPS, advance, (at.w, at.w))[0]


_accelerated_alone = jit(_accelerated)


@jit_for_cpu
def _sweeps_alone(at: Quadratic, allowed: Array) -> Array:
    return one_kernel(partial(_sweeps, at, allowed))


def _newton_on_support(pair: tuple[Quadratic, Array]) -> tuple[Quadratic, Array]:
    """Step towards the minimum with these signs, and say if a weight reached zero."""
    at = pair[0]
    hessian, w, gradient, kink = at
    slope = kink.shortest_slope(w, gradient)
    direction = -_solve_on((w != 0) | kink.absent, hessian, slope)
    closing = (w * direction < 0) & ~kink.absent
    reach = xp.where(closing, -w / xp.where(closing, direction, 1), np.inf)
    # Stopping at the first zero is safe; going on, with more at zero, may be better.
    first = xp.minimum(reach.min(), 1)
    lengths = xp.maximum(first**SHARES, first)[:, None]
    trials = xp.where(reach <= lengths, 0, w + lengths * direction)
    steps = trials - w
    change = (
        steps * (gradient + steps @ hessian / 2) + kink.costs(trials) - kink.costs(w)
    )
    return at.moved_to(trials[change.sum(axis=1).argmin()]), first < 1


def _solve_on(support: Array, matrix: Array, rhs: Array) -> Array:
    """Solve the equations of the support for its unknowns; the rest are zero."""
    if tracing():
        masked = jnp.where(support & support[:, None], matrix, jnp.diag(~support))
        return Factor.near(masked).solve(rhs * support)
    solution = np.zeros_like(rhs)
    if support.any():
        solution[support] = Factor.near(matrix[support][:, support]).solve(rhs[support])
    return solution
