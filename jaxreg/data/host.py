"""Dense data in a NumPy array, read where it lies by all of the CPU's cores."""

import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import cycle
from typing import Self, TypeVar

import jax
import numpy as np

from jaxreg.arrays import Array, jit_for_cpu, widen
from jaxreg.data.block import Block, Step
from jaxreg.data.design import Design, total_weight
from jaxreg.data.device import DeviceDesign, product_rows
from jaxreg.data.matrix import Matrix
from jaxreg.data.threads import chunks, share_out
from jaxreg.data.windows import Windows, aligned_empty

T = TypeVar("T")

PRODUCT_ROWS = 2048  # with fewer, adding up Gram matrices rivals computing them
GATHER_BYTES = 2**22
BUFFERS = 3
SHORT_ROW = 16
REORDERED_BYTES = 2**26  # up to this size, descent reads a copy of X in C order


@dataclass(frozen=True)
class HostDesign(Design):
    """Matrix products go to BLAS, which is 2 to 4 times as fast as XLA on a CPU."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        design = super().of(X, y, weight, fit_intercept)
        centred = np.abs(design.shift * design.scale).max() < 0.75
        moderate = np.abs(np.log2(design.scale)).max() < 16
        # If so, BLAS can read X itself and not a copy.
        return design.unframed() if centred and moderate else design

    def with_rows(self, X: Array, y: Array, weight: Array | None) -> Self:
        kind = X.design if isinstance(X, Matrix) else HostDesign
        frame = self.shift, self.scale, self.fit_intercept, self.as_stored
        return kind(
            X, y, weight, total_weight(X, weight), *frame, self.stored, self.dtype
        )  # type: ignore[return-value]

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        rows = product_rows(max(floats_per_row, self.width))
        rows = rows if floats_per_row else max(rows, PRODUCT_ROWS)
        # On many short rows, Python's part of each block rivals the BLAS's.
        short = max(floats_per_row, self.width) <= SHORT_ROW
        if short and len(self.X) > 16 * rows and not self.can_widen:
            rows *= 4

        def term(part: slice) -> T:
            weight = None if self.weight is None else self.weight[part]
            return kernel(self.block(self.X[part], self.y[part], weight, rows))

        def total(share: range) -> T:
            terms = map(term, chunks(share, rows))
            return reduce(_add_into, terms, widen(next(terms)))

        return reduce(_add_into, share_out(total, range(len(self.X)), rows // 2))

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        return self._windows.sweep(kernel, theta)

    def scores(self, theta: Array) -> Array:
        scores = np.empty((len(self.X), *theta.shape[:-1]), self.dtype)
        rows = product_rows(self.width + 1)

        def fill(share: range) -> None:
            for part in chunks(share, rows):
                scores[part] = self.block(self.X[part], None, None, rows).scores(theta)

        share_out(fill, range(len(self.X)), rows)
        return scores

    def scan(self, step: Step[T], carry: T, order: Array, size: int) -> T:
        """This thread gathers the next rows while JAX's works on the last ones."""
        row_bytes = self.X.shape[1] * self.X.dtype.itemsize
        room = min(GATHER_BYTES, max(len(self.X) * row_bytes // 16, GATHER_BYTES // 8))
        rows = size * max(min(_power_of_two(room) // row_bytes // size, 2**16), 1)
        places, shape = np.arange(rows, dtype=np.int32), (rows, self.X.shape[1])
        buffers = [aligned_empty(shape, self.X.dtype) for _ in order[::rows][:BUFFERS]]
        frame = DeviceDesign.like(self, None, None, None)
        frame, step, carry, listed = jax.device_put((frame, step, carry, places))
        carries = deque([carry], maxlen=BUFFERS)
        for part, X in zip(chunks(range(len(order)), rows), cycle(buffers)):
            index = order[part]
            if len(index) < rows:
                listed = np.where(places < len(index), places, -1)
                index = np.resize(index, rows)
            y = self.y[index]
            weight = None if self.weight is None else self.weight[index]
            jax.block_until_ready(carries[0])  # whatever read this buffer is done
            self._gather(index, X)
            chunk = DeviceDesign.like(frame, X, y, weight)
            carries.append(_scan(chunk, step, carries[-1], listed, size))
        return jax.device_get(carries[-1])

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self)

    def _take_columns(self, features: Array) -> Array:
        if not self.X.flags.c_contiguous:
            return self.X[:, features]
        out = np.empty((len(self.X), len(features)), self.X.dtype)

        def gather(share: range) -> None:
            part = slice(share.start, share.stop)
            self.X[part].take(features, axis=1, out=out[part], mode="clip")

        share_out(gather, range(len(self.X)), 2**15 // (len(features) + 1) + 1)
        return out

    def _gather(self, rows: np.ndarray, out: np.ndarray) -> None:
        _gather(self._by_rows, rows, out)

    @cached_property
    def _by_rows(self) -> np.ndarray:
        return (
            np.ascontiguousarray(self.X) if self.X.nbytes <= REORDERED_BYTES else self.X
        )

    def _take(self, rows: Array) -> Array:
        return take_rows(self.X, rows)


def take_rows(X: Array, rows: np.ndarray) -> Array:
    """`X[rows]`, on every core."""
    if isinstance(X, Matrix):
        return X[rows]
    out = aligned_empty((len(rows), X.shape[1]), X.dtype)

    def gather(share: range) -> None:
        for part in chunks(share, 512):
            _gather(X, rows[part], out[part])

    share_out(gather, range(len(rows)), 2048)
    return out


def _gather(X: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    if X.flags.c_contiguous:
        X.take(rows, axis=0, out=out, mode="clip")
    elif X.flags.f_contiguous:  # read along columns, as memory runs
        out[:] = X.T.take(rows, axis=1).T
    else:
        out[:] = X[rows]


_scan = jit_for_cpu(DeviceDesign.scan, static_argnums=4)


def _power_of_two(limit: int) -> int:
    return 1 << limit.bit_length() - 1


def _add_into(total: T, term: T) -> T:
    return jax.tree.map(operator.iadd, total, term)
