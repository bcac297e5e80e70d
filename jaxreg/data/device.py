"""Dense data inside a compiled program, on any device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, add, jit, one_kernel, tracing, widen
from jaxreg.data.block import GPU_SLAB_ROWS, Block, Step
from jaxreg.data.design import Design
from jaxreg.data.matrix import Matrix

T = TypeVar("T")

SMALL_FLOATS = 2**18  # NumPy data this small is copied into one compiled program
CACHED_FLOATS = 2**15  # a block that a CPU core reads twice from its own cache
PRODUCT_FLOATS = 2**19  # a block that keeps a CPU's matrix product busy
SUMMED_ROWS = 2**13  # a float32 sum over more rows starts to lose digits
GPU_FLOATS = 2**24  # a block that hides the cost of launching a GPU kernel


def block_rows(floats: int, floats_per_row: int) -> int:
    """The power of two, at least 16, of rows that hold about so many floats."""
    return 1 << max(floats // floats_per_row, 16).bit_length() - 1


def product_rows(floats_per_row: int) -> int:
    return min(block_rows(PRODUCT_FLOATS, floats_per_row), SUMMED_ROWS)


def add_up(term: Callable[[Array], T], first: Array, stop: Array) -> T:
    """Return the sum of `term(i)` for `i` from `first` up to `stop`."""
    term = jax.jit(term)  # traced once, for its shapes and for the loop
    index = jnp.int32(first)
    zero = widen(jax.tree.map(jnp.zeros_like, jax.eval_shape(term, index)))
    return lax.fori_loop(
        index, jnp.int32(stop), lambda i, total: add(total, widen(term(i))), zero
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DeviceDesign(Design):
    """A pytree of the data, whose sums are loops in the program that holds it."""

    @classmethod
    def like(cls, other: Design, X: Array, y: Array, weight: Array | None) -> Self:
        """These rows in the frame of any design, for kernels that need no total."""
        frame = other.shift, other.scale, other.fit_intercept, other.as_stored
        return cls(X, y, weight, None, *frame, other.stored, other.dtype, True)

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        if not tracing():
            return jax.device_get(_sum(self, kernel, floats_per_row))
        floats = max(floats_per_row, self.width)
        return self._fold(kernel, product_rows(floats), floats)

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        if not tracing():
            return jax.device_get(_sweep(self, kernel, theta))
        floats = self.width + theta.size // self.width
        # With one score a GPU standardises as it reads, so no block is ever stored.
        stored_floats = floats if theta.ndim > 1 else 0
        rows = block_rows(CACHED_FLOATS, floats)
        return self._fold(lambda block: kernel(block, theta), rows, stored_floats)

    def scores(self, theta: Array) -> Array:
        return self.block(self.X, self.y, None, len(self.X)).scores(theta)

    def scan(self, step: Step[T], carry: T, order: Array, size: int) -> T:
        simple = self.y.ndim == 1 and getattr(step, "elementwise", False)
        loop = partial(self._scan, step, carry, order, size)
        return one_kernel(loop) if self.on_cpu and simple else loop()

    def _scan(self, step: Step[T], carry: T, order: Array, size: int) -> T:
        count = (order >= 0).sum()
        order = jnp.pad(order, (0, -len(order) % size), constant_values=-1)

        def batch(i: Array, carry: T) -> T:
            rows = lax.dynamic_slice_in_dim(order, i * size, size)
            listed, rows = rows >= 0, jnp.maximum(rows, 0)
            weight = listed if self.weight is None else listed * self.weight[rows]
            block = self.block(self.X[rows], self.y[rows], weight, size)
            return step(carry, block, jnp.minimum(count - i * size, size))

        return lax.fori_loop(0, -(count // -size), batch, carry)

    @classmethod
    def padded(cls, other: Design) -> Self:
        """Copy small NumPy data into one of a few shapes, each compiled once."""
        n = len(other.X)
        rows = 1 << max(n - 1, 127).bit_length()
        if rows > 512 and n <= rows * 3 // 4:
            rows = rows * 3 // 4

        def pad(values: Array, shape: tuple[int, ...]) -> np.ndarray:
            out = np.zeros((rows, *shape[1:]))
            out[:n] = values
            return out

        X = other.X.toarray() if isinstance(other.X, Matrix) else other.X
        X, y = pad(X, X.shape), pad(other.y, other.y.shape)
        weight = pad(1.0 if other.weight is None else other.weight, ())
        frame = other.shift, other.scale, other.fit_intercept, other.as_stored
        return cls(X, y, weight, other.total_weight, *frame, X.dtype, X.dtype, True)

    def _fold(self, kernel: Callable[[Block], T], cpu_rows: int, floats: int) -> T:
        n = len(self.X)
        if n <= product_rows(max(floats, self.width)):
            return self._in_blocks(kernel, n)
        gpu_rows = n
        if floats:
            turns = max(1, min(n * floats // GPU_FLOATS, 8 * floats // self.width))
            slabs = min(n // turns // GPU_SLAB_ROWS + 1, n // GPU_SLAB_ROWS)
            gpu_rows = slabs * GPU_SLAB_ROWS or -(n // -turns)
        return lax.platform_dependent(
            cpu=partial(self._in_blocks, kernel, cpu_rows),
            default=partial(self._in_blocks, kernel, gpu_rows),
        )

    def _in_blocks(self, kernel: Callable[[Block], T], rows: int) -> T:
        n = len(self.X)
        if rows >= n:
            return widen(kernel(self.block(self.X, self.y, self.weight, n)))

        def term(i: Array) -> T:
            # The last block steps back to stay whole; rows it repeats weigh nothing.
            start = jnp.minimum(i * rows, n - rows)
            read = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=rows)
            new = start + jnp.arange(rows) >= i * rows
            weight = new if self.weight is None else new * read(self.weight)
            return kernel(self.block(read(self.X), read(self.y), weight, rows))

        return add_up(term, 0, -(n // -rows))


_sum = jit(DeviceDesign.sum, static_argnums=(1, 2))
_sweep = jit(DeviceDesign.sweep, static_argnums=1)
