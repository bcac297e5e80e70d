"""The lasso and the elastic net with a cross-validated `alpha`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.estimators.base import (
    mixed_penalty,
    require_choice,
    require_number,
    warn_unless_converged,
    with_budget,
)
from jaxreg.estimators.search.base import Search, as_grid
from jaxreg.fitting import constrained
from jaxreg.paths import solve_path
from jaxreg.running import Solution
from jaxreg.selection.results import CrossValidation, choose, r2, standard_error
from jaxreg.selection.tables import Folds, Table, as_if_standardised
from jaxreg.solvers import ProximalNewton


class ElasticNetCV(RegressorMixin, Search):
    """`ElasticNet` with the `alpha` and `l1_ratio` of the least cross-validated error.

    The parameters are those of scikit-learn and of `ElasticNet`, with `RidgeCV`'s
    `one_standard_error` and `standardize`. `validation_` holds the scores.

    >>> X = np.arange(20.0)[:, None]
    >>> ElasticNetCV(alphas=[0.01, 10]).fit(X, 2 * X[:, 0]).alpha_
    0.01
    """

    l1_ratio: Any
    eps: float
    alphas: Any
    max_iter: int | None
    tol: float | None
    positive: bool
    selection: str
    penalty_factor: Any

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        one_standard_error: bool = False,
        standardize: bool = False,
    ) -> None:
        self._store(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit `y`, one value per row. `groups` goes to `cv`."""
        require_choice("selection", self.selection, ("cyclic", "random"))
        ratios = as_grid(self.l1_ratio, "l1_ratio")
        matrix = inputs.as_matrix(X)
        y = inputs.as_target(y, len(matrix))
        rows = self._table(
            matrix, y if y.ndim == 1 else column_or_1d(y, warn=True), sample_weight
        )
        splits = self._splits(self.cv, X, rows.y, rows.weight, groups)
        folds = Folds.of_squares(rows, splits, self.fit_intercept)
        grids = np.array([self._grid(folds.whole, ratio) for ratio in ratios])

        def errors(pair: tuple[Table, Table]) -> list:
            paths = (
                self._path(pair[0], *each) for each in zip(ratios, grids, strict=True)
            )
            return [
                [table.squared_errors(*fits[:2])[:, 0] for table in pair]
                for fits in paths
            ]

        found = np.array(
            [errors(pair) for pair in self._progress(folds.pairs, len(splits))]
        )
        train, val = found[:, :, 0], found[:, :, 1]  # folds x ratios x alphas
        best = int(val.mean(axis=0).min(axis=1).argmin())
        alphas, error = grids[best], standard_error(val[:, best])
        scores = -train[:, best].mean(axis=0), -val[:, best].mean(axis=0)
        chosen = choose(alphas, scores[1], error, self.one_standard_error)
        skills = (
            float(r2(-each[chosen], folds.whole.variance()[0])) for each in scores
        )

        wide = matrix.shape[1] > len(matrix)  # then a few warm starts on the way pay
        steps = alphas[chosen::-10][::-1] if wide else alphas[[chosen]]
        fits = self._path(folds.whole, ratios[best], steps)
        coef, dtype = fits.coef[-1], stored_float(matrix)
        return self._keep(
            X,
            matrix,
            coef_=coef.astype(dtype),
            intercept_=dtype.type(folds.restored(coef, fits.intercept[-1])),
            alpha_=float(alphas[chosen]),
            alphas_=grids
            if len(ratios) > 1 and isinstance(self.alphas, Integral)
            else alphas,
            l1_ratio_=float(ratios[best]),
            mse_path_=np.squeeze(np.moveaxis(val, 0, -1)),
            dual_gap_=float(fits.gap[-1]),
            kkt_violation_=float(fits.violation[-1]),
            n_iter_=int(fits.n_iter[-1]),
            validation_=CrossValidation(
                alphas, *scores, error, "neg_mean_squared_error", chosen, *skills
            ),
        )

    def predict(self, X: Any) -> Array:
        """Return one prediction per row."""
        return self._scores(X)

    def _grid(self, table: Table, ratio: float) -> np.ndarray:
        if not isinstance(self.alphas, Integral):
            return np.sort(as_grid(self.alphas, "alphas"))[::-1]
        require_number("eps", self.eps, lambda eps: 0 < eps <= 1, "between 0 and 1")
        require_number("alphas", self.alphas, lambda count: count > 0, "1 or more")
        largest = self._path(table, ratio, 1).strength[0]
        return largest * np.geomspace(1, self.eps, int(self.alphas))

    def _path(self, table: Table, ratio: float, alphas: Any) -> Solution:
        penalty = mixed_penalty(1.0, ratio, self.penalty_factor, table.X.shape[1])
        penalty = as_if_standardised(
            constrained(penalty, self.positive), self._spread(table)
        )
        solver = with_budget(ProximalNewton(), self.tol, self.max_iter)
        problem = losses.squared, penalty, solver, table.weight, self.fit_intercept
        fits = solve_path(table.X, table.y, alphas, self.eps, *problem)
        warn_unless_converged(fits)
        return fits


class LassoCV(ElasticNetCV):
    """`Lasso` with the `alpha` of the least cross-validated error: see `ElasticNetCV`.

    >>> X = np.arange(20.0)[:, None]
    >>> LassoCV().fit(X, 2 * X[:, 0]).coef_.round(2)
    array([2.])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        one_standard_error: bool = False,
        standardize: bool = False,
    ) -> None:
        self._store(locals())
