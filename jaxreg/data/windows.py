"""Running a compiled kernel over a NumPy array of any length, without copying it.

JAX shares memory with a C-contiguous array that starts on a 64-byte boundary, and
compiles once for each shape. So X is shown to it through flat windows of one size,
each starting a little before its first row. What cannot be viewed this way (the
rows at both ends, or any other memory order) is copied, one window at a time.
"""

import math
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, add, jit, jit_for_cpu, one_kernel
from jaxreg.data.block import Kernel
from jaxreg.data.design import Design
from jaxreg.data.device import CACHED_FLOATS, DeviceDesign, add_up, block_rows
from jaxreg.data.threads import chunks, share_out

T = TypeVar("T")

ALIGNMENT = 64
VIEW_BYTES = 2**24  # large enough that calling JAX costs little beside the work
COPY_BYTES = 2**22  # small enough that a copy is still in cache when it is read
MOST_ROWS = 2**16
SPLITS_LOOPS = jax.__version_info__ < (0, 12)  # later, XLA joins a small loop itself


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


class Windows:
    def __init__(self, design: Design) -> None:
        X = self.X = design.X
        n, p = X.shape
        self.y, self.weight = design.y, design.weight
        # The design without its rows, as a pytree that standardises any block.
        self.frame = DeviceDesign.like(design, None, None, None)
        self.by_column = abs(X.strides[0]) < abs(X.strides[1]) and p > 1
        viewable = X.flags.c_contiguous and X.flags.aligned
        self.block_rows = block_rows(CACHED_FLOATS, p + self.y[0].size)
        rows = min((VIEW_BYTES if viewable else COPY_BYTES) // X[0].nbytes, MOST_ROWS)
        self.rows = max(rows // self.block_rows, 1) * self.block_rows
        self.slack = ALIGNMENT // X.itemsize
        margin = -(self.slack // -p)
        self.viewed = viewable and n - 2 * margin >= self.rows
        self.span = range(margin, n - margin) if self.viewed else range(n)
        # A window that is copied once for all passes: X's two ends, or all of it.
        if self.viewed:
            self._rest = self._copy(np.r_[:margin, n - margin : n], self._scratch())
        elif n <= self.rows:
            self._rest = self._copy(slice(n), self._scratch())

    def sweep(self, kernel: Kernel[T], theta: Array) -> T:
        simple = theta.ndim == 1 and getattr(kernel, "elementwise", False)
        sweep = _sweep_as_one_kernel if simple and SPLITS_LOOPS else _sweep_compiled
        run = partial(sweep, kernel, self.block_rows, self.by_column, self.frame, theta)

        def total(share: range) -> T:
            # Reading a result waits for it, which frees the window for reuse.
            windows = self._windows(share)
            return reduce(add, (jax.tree.map(np.asarray, run(*w)) for w in windows))

        return reduce(add, share_out(total, self.span, 8 * self.block_rows))

    def _windows(self, share: range) -> Iterator[tuple]:
        if len(self.X) <= self.rows:
            yield *self._rest[:3], np.array([0, share.start, share.stop], np.int32)
        elif self.viewed:
            yield from map(self._view, chunks(share, self.rows))
            if share.start == self.span.start:
                yield self._rest
        else:
            scratch = self._scratch()
            yield from (self._copy(rows, scratch) for rows in chunks(share, self.rows))

    def _scratch(self) -> np.ndarray:
        return aligned_empty((self.rows * self.X.shape[1] + self.slack,), self.X.dtype)

    def _view(self, task: slice) -> tuple:
        p, flat = self.X.shape[1], self.X.reshape(-1)
        first = min(task.start, self.span.stop - self.rows)
        offset = flat[first * p :].ctypes.data % ALIGNMENT // flat.itemsize
        window = flat[first * p - offset :][: self.rows * p + self.slack]
        part = slice(first, first + self.rows)
        weight = None if self.weight is None else self.weight[part]
        place = np.array([offset, task.start - first, task.stop - first], np.int32)
        return window, self.y[part], weight, place

    def _copy(self, rows: slice | np.ndarray, scratch: np.ndarray) -> tuple:
        X = self.X[rows]
        count, p = X.shape
        table = scratch[: self.rows * p]
        table = table.reshape(p, -1).T if self.by_column else table.reshape(-1, p)
        table[:count] = X
        table[count : count + -count % self.block_rows] = 0

        def pad(values: np.ndarray) -> np.ndarray:
            out = aligned_empty((self.rows, *values.shape[1:]), values.dtype)
            out[:count] = values[rows]
            return out

        weight = None if self.weight is None else pad(self.weight)
        return scratch, pad(self.y), weight, np.array([0, 0, count], np.int32)


def _sweep(
    kernel: Kernel[T],
    rows: int,
    by_column: bool,
    frame: Design,
    theta: Array,
    window: Array,
    y: Array,
    weight: Array | None,
    place: Array,
) -> T:
    """Add up `kernel` over the window's rows from `first` up to `stop`."""
    offset, first, stop = place
    p = len(frame.shift)

    def term(i: Array) -> T:
        read = partial(lax.dynamic_slice_in_dim, start_index=i * rows, slice_size=rows)
        if by_column:
            X = read(window[: p * len(y)].reshape(p, -1), axis=1).T
        else:
            X = lax.dynamic_slice_in_dim(window, offset + i * rows * p, rows * p)
        index = i * rows + jnp.arange(rows, dtype=i.dtype)
        wanted = (first <= index) & (index < stop)
        share = wanted if weight is None else jnp.where(wanted, read(weight), 0)
        block = frame.block(X.reshape(rows, p), read(y), share, rows)
        return kernel(block._replace(by_column=by_column), theta)

    return add_up(term, first // rows, -(stop // -rows))


_sweep_compiled = jit(_sweep, static_argnums=(0, 1, 2))


@partial(jit_for_cpu, static_argnums=(0, 1, 2))
def _sweep_as_one_kernel(*arguments: Any) -> Any:
    return one_kernel(partial(_sweep, *arguments))
