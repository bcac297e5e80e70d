"""What the searches share: scikit-learn's splitters and scorers."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from tqdm import tqdm

from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.kinds import is_sharded
from jaxreg.estimators.base import LinearModel, require_choice
from jaxreg.selection.tables import Split, Table


class Search(LinearModel):
    cv: Any
    fit_intercept: bool
    one_standard_error: bool
    standardize: bool
    verbose: int

    def _table(self, X: Array, y: Array, sample_weight: Any) -> Table:
        for name in ("fit_intercept", "one_standard_error", "standardize"):
            require_choice(name, getattr(self, name), (True, False))
        weight: Array = inputs.as_weights(
            1 if sample_weight is None else sample_weight, len(X)
        )
        inputs.require_finite(y, "y")
        if is_sharded(X):
            raise TypeError("Cross-validation needs X on one device.")
        if not weight.all():  # no fold would read those rows
            inputs.require_finite(X, "X")
        return Table(X, np.asarray(y), weight)

    def _splits(
        self, cv: Any, X: Any, y: Any, weight: Array, groups: Any
    ) -> list[Split]:
        """Rows of no weight are in no fold."""
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        grouping = {} if groups is None else {"groups": groups}
        every = np.arange(len(weight))
        splits = [(every[a], every[b]) for a, b in splitter.split(X, y, **grouping)]
        if not weight.all():
            splits = [(a[weight[a] > 0], b[weight[b] > 0]) for a, b in splits]
        usable = [(fit, held) for fit, held in splits if fit.size and held.size]
        if not usable:
            raise ValueError("No fold has rows to fit and rows to score. Check cv.")
        return usable

    def _progress(self, folds: Iterable, count: int) -> Iterable:
        return tqdm(folds, total=count, unit="fold", disable=not self.verbose)

    def _spread(self, table: Table) -> Array:
        return table.spread() if self.standardize else 1.0

    def _scored(
        self, scoring: Any, fits: Iterable[dict], rows: Table, y: Array
    ) -> list[float]:
        """Apply any scorer to each set of fitted attributes."""
        scorer, model = check_scoring(self, scoring), copy(self)
        model.__dict__.pop("feature_names_in_", None)
        weights = {} if (rows.weight == 1).all() else {"sample_weight": rows.weight}
        X = rows.X
        return [scorer(model._keep(None, X, **fit), X, y, **weights) for fit in fits]


def as_grid(values: Any, name: str, zero: bool = True) -> np.ndarray:
    grid = np.atleast_1d(np.asarray(inputs.as_numbers(values, name), float))
    if grid.ndim > 1 or not grid.size:
        raise ValueError(f"{name} must be a list of numbers, but it is {values!r}.")
    if not (zero or grid.all()):
        raise ValueError(f"{name} must be above 0, but it is {values!r}.")
    return inputs.not_negative(grid, name)


def name_of(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "score"
