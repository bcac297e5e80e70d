"""Ridge regression with a cross-validated `alpha`."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.model_selection import LeaveOneOut

from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.estimators.base import require_choice
from jaxreg.estimators.search.base import Search, as_grid, name_of
from jaxreg.selection.results import CrossValidation, choose, r2, standard_error
from jaxreg.selection.ridge import leave_one_out, ridge_fits
from jaxreg.selection.tables import Folds, Table

NEGATIVE_MSE = "neg_mean_squared_error"
MOST_REFITS = 5000


class Scores(NamedTuple):
    """Each is alphas x targets, or alphas x 1 from a scorer of all targets."""

    train: np.ndarray
    val: np.ndarray
    error: np.ndarray
    train_mse: np.ndarray
    val_mse: np.ndarray


class RidgeCV(MultiOutputMixin, RegressorMixin, Search):
    """`Ridge` with the best of `alphas`, by exact leave-one-out or by `cv`.

    The parameters are scikit-learn's; `gcv_mode` has no effect. `validation_` holds the
    scores, and says whether the model overfits.

    Args:
        one_standard_error: take the largest alpha within one of the best score.
        standardize: penalise as if each fold's columns were scaled by its own rows.

    >>> RidgeCV(alphas=[0.01, 100]).fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_
    0.01
    """

    alphas: Any
    scoring: Any
    gcv_mode: str | None
    store_cv_results: bool
    alpha_per_target: bool

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        one_standard_error: bool = False,
        standardize: bool = False,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit `y`: one value per row, or rows x targets. `groups` goes to `cv`."""
        require_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        alphas = as_grid(self.alphas, "alphas", zero=self.cv is not None)
        matrix = inputs.as_matrix(X)
        rows = self._table(matrix, inputs.as_target(y, len(matrix)), sample_weight)
        if np.count_nonzero(rows.weight) < 2:
            raise ValueError("Cross-validation needs two rows, but there is 1 sample.")
        if self.store_cv_results and (self.cv is not None or self.standardize):
            raise ValueError("store_cv_results needs cv=None and standardize=False.")
        scoring = self.scoring or (NEGATIVE_MSE if self.cv is None else "r2")
        splits: list = []
        extra: dict = {}
        if self.cv is not None or self.standardize:
            splits = self._splits(
                self._splitter(len(matrix)), X, y, rows.weight, groups
            )
        folds = Folds.of_squares(rows, splits, self.fit_intercept)
        if splits:
            scores = self._by_folds(rows, splits, folds, alphas, scoring)
            fits = ridge_fits(
                folds.whole, alphas, self._spread(folds.whole), self.fit_intercept
            )
        else:
            fits, scores, extra = self._by_leaving_out(rows, folds, alphas, scoring)

        k, cautious = fits[1].shape[1], self.one_standard_error
        train, val, error = (each.mean(axis=1) for each in scores[:3])
        alpha: Any
        best: Any
        chosen = choose(alphas, val, error, cautious)
        places, alpha, best = (
            np.full(k, chosen),
            float(alphas[chosen]),
            float(val[chosen]),
        )
        if self.alpha_per_target and k > 1:
            each = zip(scores.val.T, scores.error.T, strict=True)
            places = np.array([choose(alphas, *pair, cautious) for pair in each])
            alpha, best = alphas[places], scores.val[places, range(k)]
        coef, intercept = fits[0][places, :, range(k)], fits[1][places, range(k)]
        intercept = folds.restored(coef.T, intercept).reshape(rows.y.shape[1:])
        variance = folds.whole.variance()
        skills = (
            float(r2(mse[places, range(k)], variance).mean()) for mse in scores[3:]
        )
        dtype = stored_float(matrix)
        self._keep(
            X,
            matrix,
            coef_=(coef[0] if k == 1 else coef).astype(dtype),
            intercept_=intercept.astype(dtype)[()] if self.fit_intercept else 0.0,
            alpha_=alpha,
            best_score_=best,
            validation_=CrossValidation(
                alphas, train, val, error, name_of(scoring), chosen, *skills
            ),
            **extra,
        )
        if not extra:
            self.__dict__.pop("cv_results_", None)
        return self

    def predict(self, X: Any) -> Array:
        """Return one prediction per row, or per row and target."""
        return self._scores(X)

    def _splitter(self, n: int) -> Any:
        if self.cv is None and n > MOST_REFITS:
            raise ValueError(
                f"With standardize=True, leaving one row out takes {n:,} separate "
                "fits. Set cv, to 5 for example."
            )
        return LeaveOneOut() if self.cv is None else self.cv

    def _by_folds(
        self, rows: Table, splits: list, folds: Folds, alphas: np.ndarray, scoring: Any
    ) -> Scores:
        found = []
        for split, pair in self._progress(
            zip(splits, folds.pairs, strict=True), len(splits)
        ):
            fits = ridge_fits(
                pair[0], alphas, self._spread(pair[0]), self.fit_intercept
            )
            errors = [table.squared_errors(*fits) for table in pair]
            if scoring == NEGATIVE_MSE:
                scores = [-error for error in errors]
            elif scoring == "r2":
                scores = [
                    r2(e, table.variance())
                    for e, table in zip(errors, pair, strict=True)
                ]
            else:
                fits = fits[0], folds.restored(*fits)
                scores = [
                    self._by_scorer(scoring, rows.take(part), *fits) for part in split
                ]
            found.append([*scores, *errors])
        train, val, *errors = (np.array(each) for each in zip(*found, strict=True))
        means = (each.mean(axis=0) for each in errors)
        return Scores(train.mean(axis=0), val.mean(axis=0), standard_error(val), *means)

    def _by_leaving_out(
        self, rows: Table, folds: Folds, alphas: np.ndarray, scoring: Any
    ) -> tuple[tuple, Scores, dict]:
        keep = self.store_cv_results or scoring != NEGATIVE_MSE
        coef, intercept, found = leave_one_out(
            rows, folds, alphas, self.fit_intercept, keep
        )
        n, total = np.count_nonzero(rows.weight), rows.weight.sum()
        train, val, fourth = (each / total for each in found[:3])
        error = np.sqrt(np.maximum(fourth - val**2, 0) / (n - 1))
        scores = Scores(-train, -val, error, train, val)
        if not keep:
            return (coef, intercept), scores, {}
        y = rows.y.reshape(len(rows.y), 1, -1)
        results = rows.weight[:, None, None] * found.residuals**2
        if scoring != NEGATIVE_MSE:
            if self.one_standard_error:
                raise ValueError(
                    "one_standard_error with this scoring needs folds. Set cv."
                )
            results, k = y - found.residuals, y.shape[2]
            # To a model that repeats its input, the predictions are the rows.
            held = [
                self._by_scorer(
                    scoring, rows._replace(X=each), np.eye(k)[None], np.zeros((1, k))
                )
                for each in results.swapaxes(0, 1)
            ]
            fitted = self._by_scorer(
                scoring, rows, coef, folds.restored(coef, intercept)
            )
            scores = Scores(fitted, np.concatenate(held), 0 * fitted, train, val)
        results = results.swapaxes(1, 2).reshape(*rows.y.shape, -1)
        return (
            (coef, intercept),
            scores,
            {"cv_results_": results} if self.store_cv_results else {},
        )

    def _by_scorer(
        self, scoring: Any, rows: Table, coef: Array, intercept: Array
    ) -> Array:
        def fits(targets: Any) -> Iterator[dict]:
            for w, b in zip(coef, intercept, strict=True):
                yield {"coef_": w[:, targets].T, "intercept_": b[targets]}

        y = rows.y.reshape(len(rows.y), -1)
        apart = self.alpha_per_target or y.shape[1] == 1
        groups = range(y.shape[1]) if apart else [slice(None)]
        return np.transpose(
            [self._scored(scoring, fits(i), rows, y[:, i]) for i in groups]
        )
