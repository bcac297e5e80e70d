"""Running a compiled kernel over a NumPy array of any length, without copying it.

JAX shares memory with a C-contiguous array that starts on a 64-byte boundary, and
compiles once for each shape. So X is shown to it through flat windows of one size,
each starting a little before its first row. What cannot be viewed this way (the
rows at both ends, or any other memory order) is copied, one window at a time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, add
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.device import CACHED_FLOATS, DeviceDesign, add_up, block_rows
from jaxreg.data.threads import share_out

T = TypeVar("T")

ALIGNMENT = 64
VIEW_BYTES = 2**23  # large enough that calling JAX costs little beside the work
COPY_BYTES = 2**21  # small enough that a copy is still in cache when it is read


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
        self.frame = DeviceDesign(
            None, None, None, None, design.shift, design.scale,
            design.fit_intercept, design.stored, design.dtype,
        )  # fmt: skip
        self.by_column = abs(X.strides[0]) < abs(X.strides[1]) and p > 1
        viewable = X.flags.c_contiguous and X.flags.aligned
        self.block_rows = block_rows(CACHED_FLOATS, p + self.y[0].size)
        rows = (VIEW_BYTES if viewable else COPY_BYTES) // X[0].nbytes
        self.rows = max(min(rows, 2**16) // self.block_rows, 1) * self.block_rows
        self.slack = ALIGNMENT // X.itemsize
        margin = -(self.slack // -p)
        self.inner = range(margin, n - margin) if viewable else range(0)
        if len(self.inner) < self.rows:
            self.inner = range(0)
        # Even shares for two workers, unless the data is too small to share.
        count = max(-(n // -self.rows), 1 + (X.size > 4 * CACHED_FLOATS))
        count += count % 2 * (count > 1)
        span = self.inner or range(n)
        cuts = [span.start + len(span) * i // count for i in range(count + 1)]
        self.tasks = [slice(*cuts[i : i + 2]) for i in range(count)]
        self.ends = np.r_[: span.start, span.stop : n]

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        run = partial(
            _sweep, kernel, self.block_rows, self.by_column, self.frame, theta
        )

        def total(tasks: Sequence[slice]) -> T:
            windows = self._windows(tasks)
            # Reading a result waits for it, which frees the window for reuse.
            return reduce(add, (jax.tree.map(np.asarray, run(*w)) for w in windows))

        return reduce(add, share_out(total, self.tasks))

    def _windows(self, tasks: Sequence[slice]) -> Iterator[tuple]:
        size = self.rows * self.X.shape[1] + self.slack
        if self.inner:
            yield from map(self._view, tasks)
            copies = [self.ends] if tasks[0] == self.tasks[0] else []
        else:
            copies = list(tasks)
        if copies:
            scratch = aligned_empty((size,), self.X.dtype)
            yield from (self._copy(rows, scratch) for rows in copies)

    def _view(self, task: slice) -> tuple:
        p, flat = self.X.shape[1], self.X.reshape(-1)
        first = min(task.start, self.inner.stop - self.rows)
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


@partial(jax.jit, static_argnums=(0, 1, 2))
def _sweep(
    kernel: Callable[[Block, Array], T],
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
        return kernel(frame._block(X.reshape(rows, p), read(y), share, rows), theta)

    return add_up(term, first // rows, -(stop // -rows))
