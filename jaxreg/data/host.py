"""Dense data in a NumPy array, read where it lies by all of the CPU's cores."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self, TypeVar

import jax
import numpy as np

from jaxreg.arrays import Array, widen
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.device import product_rows
from jaxreg.data.threads import chunks, share_out
from jaxreg.data.windows import Windows, aligned_empty

T = TypeVar("T")

PRODUCT_ROWS = 2048  # with fewer, adding up Gram matrices rivals computing them


@dataclass(frozen=True)
class HostDesign(Design):
    """Matrix products go to BLAS, which is 2 to 4 times as fast as XLA on a CPU."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        design = super().of(X, y, weight, fit_intercept)
        centred = np.abs(design.shift * design.scale).max() < 0.75
        moderate = np.abs(np.log2(design.scale)).max() < 16
        if centred and moderate:  # BLAS can then read X itself, not a copy
            shift, scale = np.zeros_like(design.shift), np.ones_like(design.scale)
            return replace(design, shift=shift, scale=scale, as_stored=True)
        return design

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        rows = product_rows(max(floats_per_row, self.width))
        rows = rows if floats_per_row else max(rows, PRODUCT_ROWS)

        def term(part: slice) -> T:
            weight = None if self.weight is None else self.weight[part]
            return kernel(self.block(self.X[part], self.y[part], weight, rows))

        def total(share: range) -> T:
            terms = map(term, chunks(share, rows))
            return reduce(_add_into, terms, widen(next(terms)))

        return reduce(_add_into, share_out(total, range(len(self.X)), rows // 2))

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        return self._windows.sweep(kernel, theta)

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self)

    def _take(self, rows: Array) -> Array:
        out = aligned_empty((len(rows), self.X.shape[1]), self.X.dtype)

        def gather(share: range) -> None:
            for part in chunks(share, 512):
                if self.X.flags.f_contiguous:  # read along columns, as memory runs
                    out[part] = self.X.T.take(rows[part], axis=1).T
                else:
                    out[part] = self.X[rows[part]]

        share_out(gather, range(len(rows)), 2048)
        return out


def _add_into(total: T, term: T) -> T:
    return jax.tree.map(operator.iadd, total, term)
