"""What the estimators share: their scores, their parameters and how a fit is kept."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg import penalties
from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.scoring import linear_scores
from jaxreg.data.sharded import Spread
from jaxreg.fitting import without_idle_kink
from jaxreg.inference import Inference, Likelihood, infer
from jaxreg.running import Solution
from jaxreg.solvers import Status
from jaxreg.solvers.result import Fallback

WARNINGS = {
    Status.MAX_ITER: "The fit stopped after {n_iter} iterations, short of the optimum. "
    "Raise max_iter.",
    Status.STALLED: "The fit stopped after {n_iter} iterations, because rounding hides "
    "any further progress. Add a penalty, or drop nearly collinear columns.",
    Status.NO_OPTIMUM: "No optimum exists: a plane separates the classes, wholly or in "
    "part, so with no penalty the coefficients grow without limit. Set a finite C.",
}


class Estimator(BaseEstimator):
    """Remembers the columns of a fit, and holds later input to them."""

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update({k: v for k, v in arguments.items() if v is not self})

    @staticmethod
    def _require_same_columns(X: Any, X_val: Any) -> None:
        names = [list(each.columns) for each in (X, X_val) if hasattr(each, "columns")]
        if len(names) == 2 and names[0] != names[1]:
            raise ValueError("X_val must have the columns of X, in the same order.")

    def _as_seen_in_fit(self, X: Any, names: bool = True) -> Array:
        check_is_fitted(self)
        matrix = inputs.as_matrix(X)
        if names:
            named = _header(X) if hasattr(_header(X), "columns") else matrix
            validate_data(self, named, reset=False, skip_check_array=True)
        return matrix

    def _keep(self, X: Any, matrix: Array, **fitted: Any) -> Self:
        """Store a fit. It comes last, so a failed call leaves the model as it was.

        If X is None, the names of the columns stay as they are.
        """
        if hasattr(_header(X), "columns"):
            validate_data(self, _header(X), skip_check_array=True)
        elif X is not None:  # that call would add a tenth to the time of a small fit
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted, n_features_in_=matrix.shape[1])
        return self


def _header(X: Any) -> Any:
    """What holds the names of the columns, if they have any."""
    return X.header if isinstance(X, Spread) else X


class LinearModel(Estimator):
    """A model whose scores are `X @ coef_.T + intercept_`."""

    coef_: np.ndarray
    intercept_: Any

    def summary(
        self,
        X: Any,
        y: Any,
        cov_type: str = "classical",
        *,
        groups: Any = None,
        sample_weight: Any = None,
        repeats: bool | None = None,
        level: float = 0.95,
    ) -> Inference:
        """Test the coefficients of an unpenalised model, given the rows of its fit.

        Args:
            cov_type: "classical", "HC0" to "HC3", or "cluster" with `groups`.
            groups: a label for each row; errors may be correlated within a group.
            sample_weight: those of the fit.
            repeats: whether weights count repeats of rows, or are their precisions.
                By default, whole numbers are repeats.
            level: of the confidence intervals.

        >>> from jaxreg import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> LinearRegression().fit(X, y).summary(X, y).std_error.round(3)
        array([0.529, 0.283])
        """
        matrix = self._as_seen_in_fit(X)
        require_number("level", level, lambda level: 0 < level < 1, "between 0 and 1")
        weight = inputs.as_weights(sample_weight, len(matrix))
        fit = self._likelihood(matrix, y, weight)
        names = getattr(self, "feature_names_in_", None)
        return infer(matrix, fit, weight, repeats, cov_type, groups, names, level)

    def _likelihood(self, X: Array, y: Any, weight: Array | None) -> Likelihood:
        """The fit as a maximum of a likelihood, which few kinds of fit are."""
        raise ValueError(
            f"{self!r} has no valid p-values: a penalty, a constraint or an early stop "
            "biases the coefficients. Use LinearRegression() or "
            "LogisticRegression(C=np.inf), on other rows than those that chose the "
            "features."
        )

    def _scores(self, X: Any) -> Array:
        matrix = self._as_seen_in_fit(X)
        return linear_scores(matrix, self._coef_columns(), self.intercept_)

    def _coef_columns(self) -> np.ndarray:
        return self.coef_.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def total_weight(weight: Array | None, n_rows: int) -> float:
    """It converts scikit-learn's strength on a summed loss to `fit`'s on the mean."""
    return n_rows if weight is None else weight.sum()


def mixed_penalty(
    strength: float, l1_ratio: float, factors: Any, n_features: int
) -> penalties.Penalty:
    """An elastic net with a factor for each feature; a ridge if it has no L1 part."""
    require_number("l1_ratio", l1_ratio, lambda r: 0 <= r <= 1, "between 0 and 1")
    if factors is not None:
        strength = strength * inputs.as_strength(factors, n_features, "penalty_factor")
    if not l1_ratio:
        return penalties.l2(strength)
    return without_idle_kink(penalties.elastic_net(strength, l1_ratio))


def with_budget(solver: Any, tol: float | None, max_iter: int | None) -> Any:
    """Apply those of an estimator's limits that are set. A closed form has none."""
    if isinstance(solver, Fallback):
        return solver._replace(sure=with_budget(solver.sure, tol, max_iter))
    budget = {"tol": tol, "max_iter": max_iter}
    budget = {k: v for k, v in budget.items() if v is not None and hasattr(solver, k)}
    return replace(solver, **budget) if budget else solver


def warn_unless_converged(solution: Solution, stacklevel: int = 3) -> None:
    if not solution.converged.all():
        status, n_iter = Status(solution.status.max()), solution.n_iter.max()
        message = WARNINGS[status].format(n_iter=n_iter)
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def require_choice(name: str, value: Any, choices: tuple) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but it is {value!r}.")


def require_number(
    name: str, value: Any, fits: Callable[[Any], bool], kind: str
) -> None:
    if not (isinstance(value, Real) and fits(value)):
        raise ValueError(f"{name} must be {kind}, but it is {value!r}.")
