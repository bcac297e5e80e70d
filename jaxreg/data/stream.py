"""Data that is read a batch at a time, again for each pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from typing import Any, Self, TypeVar

import jax
import numpy as np

from jaxreg.arrays import Array, add
from jaxreg.data.block import Block, Step
from jaxreg.data.design import Design, spread_rows
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign
from jaxreg.data.matrix import Matrix
from jaxreg.data.threads import chunks

T = TypeVar("T")

KEPT_FLOATS = 2**22
SENT_FLOATS = 2**26


class EvenSample:
    """Every so many rows of a stream, thinned out as it grows."""

    def __init__(self) -> None:
        self.parts: list[tuple[np.ndarray, np.ndarray]] = []
        self.stride, self.seen = 1, 0

    def add(self, X: np.ndarray) -> None:
        rows = np.arange(-self.seen % self.stride, len(X), self.stride)
        self.parts.append((self.seen + rows, X[rows]))
        self.seen += len(X)
        while self.seen // self.stride > max(KEPT_FLOATS // X.shape[1], 1):
            self.stride *= 2
            rows, kept = self.joined()
            wanted = rows % self.stride == 0
            self.parts = [(rows[wanted], kept[wanted])]

    def joined(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the rows, and their values."""
        rows, values = zip(*self.parts, strict=True)
        return np.concatenate(rows), np.concatenate(values)


@dataclass(frozen=True)
class Stream(Matrix):
    """Batches of X, with some of their rows kept to stand in for a random sample."""

    read: Callable[[], Iterator[np.ndarray]]
    shape: tuple[int, int]
    kept: np.ndarray
    kept_rows: np.ndarray
    device: Any = None  # if set, the batches are sent there

    @classmethod
    def to_device(cls, X: np.ndarray, device: Any) -> Self:
        """An array that is too large for the device to hold at once."""
        rows = spread_rows(len(X), None, min(KEPT_FLOATS // X.shape[1] + 1, len(X)))
        parts = list(chunks(range(len(X)), SENT_FLOATS // X.shape[1] + 1))
        return cls(lambda: (X[part] for part in parts), X.shape, X[rows], rows, device)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.kept.dtype

    @property
    def design(self) -> type["StreamDesign"]:
        return StreamDesign

    def batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        stop = 0
        for X in self.read():
            yield slice(stop, stop := stop + len(X)), X

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        out, order = np.empty((len(rows), self.shape[1]), self.dtype), np.argsort(rows)
        rows = rows[order]
        for part, X in self.batches():
            within = slice(*np.searchsorted(rows, [part.start, part.stop]))
            out[order[within]] = X[rows[within] - part.start]
        return out

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        return np.concatenate([X @ coef for X in self.read()])


@dataclass(frozen=True)
class StreamDesign(HostDesign):
    """Each batch is a design of its own, in one frame. y and the weights are whole."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        kept = HostDesign.of(X.kept, y, _kept_weight(X, weight), fit_intercept)
        return kept.with_rows(X, y, weight)  # type: ignore[return-value]

    def sample_size(self, wanted: int) -> int:
        return min(super().sample_size(wanted), len(self.X.kept))

    def sample(self, count: int) -> Self:
        X = self.X
        kept = self.with_rows(X.kept, self.y[X.kept_rows], _kept_weight(X, self.weight))
        return kept.sample(min(count, len(X.kept)))

    def sum(self, kernel: Callable[[Block], T], floats_per_row: int = 0) -> T:
        return reduce(add, (part.sum(kernel, floats_per_row) for part in self._parts()))

    def sweep(self, kernel: Callable[[Block, Array], T], theta: Array) -> T:
        return reduce(add, (part.sweep(kernel, theta) for part in self._parts()))

    def scores(self, theta: Array) -> Array:
        return np.concatenate([part.scores(theta) for part in self._parts()])

    def scan(self, step: Step[T], carry: T, order: Array, size: int) -> T:
        """The batches come as they are read; only the rows of each are reordered."""
        rank = np.full(len(self.y), -1)
        rank[order] = np.arange(len(order))
        for rows, X in self.X.batches():
            within = np.argsort(rank[rows])[np.count_nonzero(rank[rows] < 0) :]
            if len(within):
                carry = self._part(rows, X).scan(step, carry, within, size)
        return carry

    def _part(self, rows: slice, X: np.ndarray) -> Design:
        weight = None if self.weight is None else self.weight[rows]
        return self.with_rows(X, self.y[rows], weight)

    def _parts(self) -> Iterator[Design]:
        parts = (self._part(*batch) for batch in self.X.batches())
        if self.X.device is None:
            yield from parts
            return
        placed = (
            DeviceDesign.like(self, each.X, each.y, each.weight) for each in parts
        )
        sent = (
            jax.device_put(replace(each, on_cpu=False), self.X.device)
            for each in placed
        )
        with jax.default_matmul_precision("highest"):
            # The next batch is on its way while the device works on this one.
            yield from (part for part, _ in pairwise(chain(sent, [self])))

    def _take_columns(self, features: Array) -> Array:
        X = self.X
        return replace(
            X,
            read=lambda: (batch[:, features] for batch in X.read()),
            shape=(len(X), len(features)),
            kept=X.kept[:, features],
        )


def _kept_weight(X: Stream, weight: Array | None) -> Array | None:
    kept = None if weight is None else weight[X.kept_rows]
    return kept if kept is not None and kept.any() else None
