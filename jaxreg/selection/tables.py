"""The rows of each fold, and their fits along a path."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import jax
import numpy as np

from jaxreg import features
from jaxreg.arrays import Array
from jaxreg.data.scoring import linear_scores
from jaxreg.data.summary import Summary
from jaxreg.penalties import Penalty

SUMMARY_COLUMNS = 2000

Split = tuple[np.ndarray, np.ndarray]  # the rows to fit, and the rows to score


class Table(NamedTuple):
    """Weighted rows. A fold is the same X with other weights, so nothing is copied."""

    X: Array
    y: np.ndarray
    weight: np.ndarray

    def only(self, rows: np.ndarray) -> "Table":
        counts = np.bincount(rows, minlength=len(self.y))
        return self._replace(weight=self.weight * counts)

    def take(self, rows: np.ndarray) -> "Table":
        """These rows alone: a view if they are in a run, or else a copy."""
        part = slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
        with jax.enable_x64(True):
            return Table(*(each[part] for each in self))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weight, values, 1) / self.weight.sum()

    def scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Return rows x fits x scores, for a stack of fits."""
        columns = np.moveaxis(coef, 1, 0).reshape(self.X.shape[1], -1)
        scores = np.asarray(linear_scores(self.X, columns, intercept.ravel()), float)
        return scores.reshape(len(scores), len(coef), -1)

    def squared_errors(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Return the mean for each fit and target."""
        y = self.y.reshape(len(self.y), 1, -1)
        return self.mean(np.square(self.scores(coef, intercept) - y))

    def variance(self) -> np.ndarray:
        """Return that of each target."""
        return features.moments(self.y.reshape(len(self.y), -1), self.weight).variance

    def spread(self) -> np.ndarray:
        return features.spread(features.moments(self.X, self.weight))


def as_if_standardised(penalty: Penalty, spread: Array) -> Penalty:
    """The penalty on raw columns that equals `penalty` on columns over `spread`."""
    l1 = None if penalty.is_ridge else penalty.l1 * spread
    return penalty._replace(l2=penalty.l2 * spread**2, l1=l1)


class Folds(NamedTuple):
    """Tables that stand in for the whole data and for each fold, less an origin."""

    whole: Table
    pairs: Iterator[tuple[Table, Table]]
    x_origin: Array = None
    y_origin: Array = None

    @classmethod
    def of_rows(cls, whole: Table, splits: list[Split]) -> "Folds":
        return cls(whole, ((whole.only(fit), whole.take(held)) for fit, held in splits))

    @classmethod
    def of_squares(cls, whole: Table, splits: list[Split], centre: bool) -> "Folds":
        """For the squared loss, shrink tall data to a row for each column."""
        n, p = whole.X.shape
        if p > min(n, SUMMARY_COLUMNS):
            return cls.of_rows(whole, splits)
        everything, pairs = _summaries(whole, splits)
        origin = everything.origin * centre

        def table(summary: Summary) -> Table:
            rows, weight = summary.rows(origin)
            return Table(
                rows[:, :p], rows[:, p:].reshape(-1, *whole.y.shape[1:]), weight
            )

        tables = ((table(fit), table(held)) for fit, held in pairs)
        return cls(
            table(everything), tables, origin[:p], origin[p:].reshape(whole.y.shape[1:])
        )

    def restored(self, coef: np.ndarray, intercept: Array) -> Array:
        """Return the intercepts of fits, for the data as it was given."""
        if self.x_origin is None:
            return intercept
        return intercept + (self.y_origin - self.x_origin @ coef)


def _summaries(
    whole: Table, splits: list[Split]
) -> tuple[Summary, Iterator[tuple[Summary, Summary]]]:
    def summary(rows: Table) -> Summary:
        uniform = (rows.weight == 1).all()
        return Summary.of(rows.X, rows.y, None if uniform else rows.weight)

    held = [summary(whole.take(rows)) for _, rows in splits]
    if not is_partition(whole, splits):
        fits = (summary(whole.take(rows)) for rows, _ in splits)
        return summary(whole), zip(fits, held, strict=True)
    # Each fold fits the others' rows, so X is read once.
    before: list = [None, *accumulate(held, Summary.merged)]
    after = [*reversed([*accumulate(held[:0:-1], Summary.merged)]), None]
    sides = zip(before, after, strict=False)
    fits = (reduce(Summary.merged, filter(None, each)) for each in sides)
    return before[-1], zip(fits, held, strict=True)


def is_partition(whole: Table, splits: list[Split]) -> bool:
    def covers(parts: list | tuple) -> bool:
        counts = np.bincount(np.concatenate(parts), minlength=len(whole.y))
        return np.array_equal(counts, whole.weight > 0)

    return (
        bool(splits)
        and covers([held for _, held in splits])
        and all(map(covers, splits))
    )
