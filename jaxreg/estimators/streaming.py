"""Exact fits of the squared loss, from rows that come a chunk at a time."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.data import inputs, placement
from jaxreg.data.batches import Batches, require_alone
from jaxreg.data.design import stored_float
from jaxreg.data.summary import Summary
from jaxreg.estimators.base import LinearModel
from jaxreg.inference import Likelihood


class SquaredLossModel(MultiOutputMixin, RegressorMixin, LinearModel):
    fit_intercept: bool
    positive: bool
    rows_seen_: dict  # of the rows of `partial_fit`; users' pickles hold its keys

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `y`, one value per row or rows x targets; or read `Batches` once."""
        if isinstance(X, Batches):
            require_alone(y, sample_weight)
            seen = None
            for named, y, weight in X:
                matrix = inputs.as_matrix(named)
                seen = _added(seen, matrix, y, weight)
            fitted, X = self._fit_summary(seen), named
        else:
            matrix = inputs.as_matrix(X)
            fitted = self._fitted(matrix, y, sample_weight)
        self._keep(X, matrix, **fitted).__dict__.pop("rows_seen_", None)
        return self

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """`partial_fit(X, y, sample_weight=None)` gives the fit of all rows so far.

        It keeps a features x features summary of them, which `fit` does not.
        """
        if hasattr(self, "coef_") and not hasattr(self, "rows_seen_"):
            raise AttributeError(
                "partial_fit cannot add to fit, which keeps nothing of its rows. Pass "
                "the first rows to partial_fit too."
            )
        return self._partial_fit

    def predict(self, X: Any) -> Array:
        """Return one prediction per row, or per row and target."""
        return self._scores(X)

    def _likelihood(self, X: Array, y: Any, weight: Array | None) -> Likelihood:
        if np.any(getattr(self, "alpha", 0)) or self.positive:
            return super()._likelihood(X, y, weight)
        y = np.asarray(inputs.as_target(y, len(X)), float)
        if y.size > len(y) or self.coef_.size > X.shape[1]:
            raise ValueError("summary takes one target. Fit a model to each.")
        intercept = np.squeeze(self.intercept_) if self.fit_intercept else None
        return Likelihood(losses.squared, y.ravel(), self.coef_.ravel(), intercept)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        before = getattr(self, "rows_seen_", None)
        matrix = self._as_seen_in_fit(X) if before else inputs.as_matrix(X)
        seen = _added(before, matrix, y, sample_weight)
        return self._keep(
            None if before else X, matrix, **self._fit_summary(seen), rows_seen_=seen
        )

    def _fitted(self, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        """Return the fitted attributes."""
        raise NotImplementedError

    def _fit_summary(self, seen: dict | None) -> dict[str, Any]:
        if seen is None:
            raise ValueError("Every sample weight is zero: give some row a weight.")
        summary, stored = Summary(seen["origin"], seen["root"]), np.dtype(seen["dtype"])
        p = len(summary.origin) - int(np.prod(seen["targets"]))
        if not np.all(getattr(self, "alpha", 0)):
            summary = summary.without_rounding(p, stored)
        origin = summary.origin * bool(self.fit_intercept)
        rows, weight = summary.rows(origin)
        model = copy(self)
        model.__dict__.pop("coef_", None)  # it is no start for these rows
        fitted = model._fitted(
            rows[:, :p], rows[:, p:].reshape(-1, *seen["targets"]), weight
        )
        level = origin[p:].reshape(seen["targets"]) - fitted["coef_"] @ origin[:p]
        intercept = (
            (fitted["intercept_"] + level).astype(stored) if self.fit_intercept else 0.0
        )
        return fitted | {
            "coef_": fitted["coef_"].astype(stored),
            "intercept_": intercept,
        }


def _added(seen: dict | None, X: Array, y: Any, sample_weight: Any) -> dict | None:
    """Return what is known of the rows so far, as plain data."""
    y = inputs.as_target(y, len(X))
    if seen and y.shape[1:] != seen["targets"]:
        raise ValueError(
            f"y must have the shape (rows, *{seen['targets']}), as before."
        )
    if sample_weight is not None and not np.any(sample_weight):
        inputs.for_each_row(sample_weight, len(X))
        inputs.require_finite(X, "X")
        inputs.require_finite(y, "y")
        return seen
    what = f"A summary of {X.shape[1]:,} columns"
    placement.require_memory(X, 32 * X.shape[1] ** 2, what, "Use SGDRegressor.")
    summary = Summary.of(X, y, inputs.as_weights(sample_weight, len(X)))
    dtype = stored_float(X)
    if seen:
        summary = Summary(seen["origin"], seen["root"]).merged(summary)
        dtype = np.result_type(dtype, seen["dtype"])
    return {**summary._asdict(), "targets": y.shape[1:], "dtype": dtype.name}
