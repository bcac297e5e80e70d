"""Least squares and ridge regression."""

from typing import Any

import numpy as np

from jaxreg import losses, penalties
from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.estimators.base import (
    require_choice,
    total_weight,
    warn_unless_converged,
)
from jaxreg.estimators.streaming import SquaredLossModel
from jaxreg.fitting import constrained, solve

RIDGE_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class _LeastSquares(SquaredLossModel):
    def _penalty(
        self, total: Array, n_features: int, alpha: Any = None
    ) -> penalties.Penalty:
        alpha = np.squeeze(getattr(self, "alpha", 0.0)) if alpha is None else alpha
        return constrained(penalties.l2(alpha / total), self.positive)

    def _solve(
        self, X: Array, y: Any, sample_weight: Any, alpha: Any
    ) -> tuple[np.ndarray, Any]:
        """Return `coef_` and `intercept_`, for one `alpha` or one per target."""
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        y = inputs.as_target(y, len(X))
        weight = inputs.as_weights(sample_weight, len(X))
        alphas = np.asarray(inputs.as_numbers(alpha, "alpha"), float).ravel()
        if alphas.shape not in ((1,), y.shape[1:]):
            raise ValueError(
                f"alpha must be a number or one per target, but it has {alphas.size} "
                f"values and the shape of y is {y.shape}."
            )
        inputs.not_negative(alphas, "alpha")

        dtype = stored_float(X)
        coef = np.empty((*y.shape[1:], X.shape[1]), dtype)
        intercept = np.empty(y.shape[1:], dtype)
        for value in set(alphas.tolist()):
            targets = ... if alphas.size == 1 else np.flatnonzero(alphas == value)
            part = y if alphas.size == 1 else y[:, targets]
            penalty = self._penalty(total_weight(weight, len(X)), X.shape[1], value)
            fitted = solve(
                X, part, losses.squared, penalty, None, weight, self.fit_intercept
            )
            warn_unless_converged(fitted, stacklevel=5)
            coef[targets], intercept[targets] = fitted.coef.T, fitted.intercept
        return coef, intercept[()] if self.fit_intercept else 0.0


class LinearRegression(_LeastSquares):
    """Least squares. Of coefficients that fit equally well, it gives the shortest.

    The parameters are scikit-learn's. `copy_X`, `tol` and `n_jobs` only steer its
    algorithms, and have no effect: X is never changed, and the answer is exact.

    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(9)
    array([21.])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _fitted(self, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        coef, intercept = self._solve(X, y, sample_weight, 0.0)
        return {"coef_": coef, "intercept_": intercept}


class Ridge(_LeastSquares):
    """Least squares with a penalty: it minimises ‖y - Xw - b‖² + alpha·‖w‖².

    The parameters are scikit-learn's; `alpha` is a number or one per target. `copy_X`,
    `max_iter`, `tol`, `solver` and `random_state` only steer its algorithms, and have
    no effect: X is never changed, and the answer is exact.

    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(9)
    array([1.])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _fitted(self, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        require_choice("solver", self.solver, RIDGE_SOLVERS)
        coef, intercept = self._solve(X, y, sample_weight, self.alpha)
        if coef.shape[:-1] == (1,):  # scikit-learn's Ridge flattens a single target
            coef = coef[0]
        n_iter = np.ones(coef.shape[:-1] or 1, int)
        return {
            "coef_": coef,
            "intercept_": intercept,
            "solver_": "cholesky",
            "n_iter_": n_iter,
        }
