"""Dense data in a NumPy array, read where it lies by all of the CPU's cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self, TypeVar

import numpy as np

from jaxreg.arrays import Array, add, widen
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.device import PRODUCT_FLOATS, block_rows
from jaxreg.data.threads import share_out
from jaxreg.data.windows import Windows, aligned_empty

T = TypeVar("T")

PRODUCT_ROWS = 1024  # with fewer, adding up Gram matrices rivals computing them


@dataclass(frozen=True)
class HostDesign(Design):
    """Matrix products go to BLAS, which is 2 to 4 times as fast as XLA on a CPU."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        design = super().of(X, y, weight, fit_intercept)
        centred = np.abs(design.shift * design.scale).max() < 0.75
        moderate = np.abs(np.log2(design.scale)).max() < 16
        if centred and moderate:  # BLAS can then read X itself, not a copy
            return replace(design, shift=0 * design.shift, scale=design.scale**0)
        return design

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        rows = block_rows(PRODUCT_FLOATS, max(floats_per_row, self.width))
        rows = min(max(rows, 0 if floats_per_row else PRODUCT_ROWS), 8192)
        as_stored = not self.shift.any() and (self.scale == 1).all()
        block = self._plain_block if as_stored else self._block

        def term(start: int) -> T:
            part = slice(start, start + rows)
            weight = None if self.weight is None else self.weight[part]
            return kernel(block(self.X[part], self.y[part], weight, rows))

        def total(starts: Sequence[int]) -> T:
            return reduce(add, map(term, starts[1:]), widen(term(starts[0])))

        return reduce(add, share_out(total, range(0, len(self.X), rows)))

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        return self._windows.sweep(kernel, theta)

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self)

    def _take(self, rows: Array) -> Array:
        out = aligned_empty((len(rows), self.X.shape[1]), self.X.dtype)

        def gather(starts: Sequence[int]) -> None:
            for part in (slice(start, start + 512) for start in starts):
                out[part] = self.X[rows[part]]

        share_out(gather, range(0, len(rows), 512))
        return out
