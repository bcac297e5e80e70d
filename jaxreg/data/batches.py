"""A user's source of batches, checked as it is read."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxreg.data import inputs
from jaxreg.data.matrix import Matrix
from jaxreg.data.stream import EvenSample, Stream


class Batches:
    """Data that is too large for memory. Pass it to `fit` in place of X and y.

    Args:
        source: `(X, y)` or `(X, y, sample_weight)` batches: a function that returns
            them, or anything that can be looped over again.
        verbose: show a progress bar for each pass.

    >>> from jaxreg import LinearRegression
    >>> batches = Batches(lambda: (([[i]], [2 * i]) for i in range(5)))
    >>> LinearRegression().fit(batches).coef_.round(9)
    array([2.])
    """

    def __init__(self, source: Any, *, verbose: bool = False) -> None:
        self.source, self.verbose = source, verbose

    def __iter__(self) -> Iterator[tuple[Any, np.ndarray, Any]]:
        """Yield X as it was given, y and the weights. Empty batches are left out."""
        source = self.source() if callable(self.source) else self.source
        layout: tuple | None = None
        for batch in tqdm(source, unit="batch", disable=not self.verbose):
            if not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
                raise ValueError("Each batch must be (X, y) or (X, y, sample_weight).")
            X, y, weight = batch[0], batch[1], batch[2] if batch[2:] else None
            if not np.shape(X)[0]:
                continue
            found = np.shape(X)[1:], list(getattr(X, "columns", ())), np.shape(y)[1:]
            layout = layout or found
            if found != layout:
                raise ValueError("Every batch must have the first one's columns.")
            yield X, inputs.as_plain(y), weight
        if layout is None:
            raise ValueError(
                "The batches have no rows. A generator can be read only once."
            )

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("only a linear model's fit reads Batches. Pass each in turn.")

    def scanned(self) -> tuple[Stream, np.ndarray, np.ndarray | None, Any]:
        """Read them once. Return X as a stream, all of y, the weights, and a batch."""
        if isinstance(self.source, Iterator):
            raise ValueError(
                "This fit reads the batches several times, and a generator can be read "
                "only once. Pass a function that makes it: Batches(lambda: ...)."
            )
        ys: list[np.ndarray] = []
        weights, kept = [], EvenSample()
        for named, y, weight in self:
            X = _dense(named)
            inputs.require_finite(X, f"X, in batch {len(ys)},")
            inputs.require_rows(y, len(X), "y")
            ys.append(y.copy())  # the source may reuse its arrays
            weights.append(
                None if weight is None else inputs.for_each_row(weight, len(X)).copy()
            )
            kept.add(X)
        y, weight = np.concatenate(ys), None
        if any(each is not None for each in weights):
            filled = (1 if each is None else each for each in weights)
            weight = np.concatenate(list(map(np.full, map(len, ys), filled)))
        rows, sample = kept.joined()
        read = partial(self._reread, y, sample.dtype)
        return Stream(read, (len(y), sample.shape[1]), sample, rows), y, weight, named

    def _reread(self, y: np.ndarray, dtype: np.dtype) -> Iterator[np.ndarray]:
        stop, same = 0, True
        for X, targets, _ in self:
            start, stop = stop, stop + len(targets)
            if not (
                same := np.array_equal(targets, y[start:stop], y.dtype.kind == "f")
            ):
                break
            yield _dense(X).astype(dtype, copy=False)
        if not same or stop != len(y):
            raise ValueError(
                "The batches must give the same rows in the same order each time."
            )


def unpacked(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any, Any]:
    """Return what has the columns' names, a checked X, y and the weights."""
    if not isinstance(X, Batches):
        return X, inputs.as_matrix(X), y, sample_weight
    require_alone(y, sample_weight)
    stream, y, weight, named = X.scanned()
    return named, stream, y, weight


def require_alone(y: Any, sample_weight: Any) -> None:
    if y is not None or sample_weight is not None:
        raise ValueError("With Batches, y and sample_weight belong in each batch.")


def _dense(X: Any) -> np.ndarray:
    if isinstance(X := inputs.as_matrix(X), Matrix):
        raise TypeError(
            "Batches must be dense. Stack sparse ones: scipy.sparse.vstack."
        )
    return np.asarray(X)
