"""Running epochs: in one traced loop, or a few at a time so that Python can step in."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxreg.arrays import Array, jit, jit_for_cpu, tracing
from jaxreg.data.design import Design
from jaxreg.data.device import DeviceDesign
from jaxreg.solvers.result import History, Status
from jaxreg.solvers.sgd import epochs
from jaxreg.solvers.sgd.epochs import Run, State
from jaxreg.solvers.sgd.steps import Course

ROWS_PER_CALL = 2**14  # short epochs share a call, up to so many rows
EPOCHS_PER_CALL = 32

_begin = jit(epochs.begin)
_advance = jit(epochs.advance, static_argnums=4)
_advance_on_cpu = jit_for_cpu(epochs.advance, static_argnums=4)


def begin(run: Run, course: Course, origins: Array, past: tuple | None) -> State:
    compiled = isinstance(run.data, DeviceDesign)
    return (_begin if compiled else epochs.begin)(run, course, origins, past)


def rows_to_visit(data: Design) -> Array:
    """A row of no weight takes no step. A trace cannot know which those are."""
    if tracing() or data.weight is None:
        return np.arange(len(data.y))
    return np.flatnonzero(data.weight)


def descend(
    run: Run, state: State, rows: Array, seed: Array, limit: int, verbose: bool
) -> tuple[State, History]:
    """Run up to `limit` epochs over `rows`, shuffled unless `seed` is None."""
    if tracing():

        def order(epoch: Array) -> Array:
            if seed is None:
                return jnp.arange(len(rows))
            key = jax.random.fold_in(jax.random.key(seed), epoch)
            return jax.random.permutation(key, len(rows))

        return epochs.advance(run, state, order, limit, limit)

    parts, bar = [], _bar(limit) if verbose else None
    for state, history in _calls(run, state, rows, seed, limit):  # noqa: B020
        parts.append(history)
        if bar is not None:
            bar.set_postfix(loss=float(state.now.loss), refresh=False)
            bar.update(int(state.epoch) - bar.n)
    if bar is not None:
        bar.close()
    state = jax.tree.map(np.asarray, state)
    return state, jax.tree.map(
        lambda *rows: np.concatenate(rows)[: state.epoch], *parts
    )


def _bar(total: int) -> Array:
    from tqdm.auto import tqdm  # slow to import

    return tqdm(total=total, unit="epoch")


def _calls(
    run: Run, state: State, rows: Array, seed: Array, limit: int
) -> Iterator[tuple[State, History]]:
    """NumPy shuffles, because it is over ten times as fast at that as JAX."""
    advance, room, padding = epochs.advance, 1, 0
    if run.swept:
        rows = rows[:0]
    if isinstance(run.data, DeviceDesign):
        length = len(run.data.y) if len(rows) else 1
        room = min(max(ROWS_PER_CALL // length, 1), EPOCHS_PER_CALL)
        advance, padding = _advance_on_cpu, length - len(rows)
        if not run.data.on_cpu:
            advance, run = _advance, jax.device_put(run)
    orders = np.full((room, len(rows) + padding), -1)
    orders[:, : len(rows)] = rows
    rng = np.random.default_rng([int(seed or 0), int(state.course.steps)])
    for first in range(0, max(limit, 1), room):
        if seed is not None:
            for order in orders[: limit - first]:
                rng.shuffle(order[: len(rows)])
        stop = min(first + room, limit)
        state, history = advance(run, state, Partial(_row, orders), stop, room)
        yield state, history
        if int(state.status) != Status.MAX_ITER:
            return


def _row(table: Array, index: Array) -> Array:
    return table[index]
