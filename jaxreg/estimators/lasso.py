"""The lasso and the elastic net."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.choosing import choose_solver
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.estimators.base import (
    mixed_penalty,
    require_choice,
    require_number,
    warn_unless_converged,
    with_budget,
)
from jaxreg.estimators.streaming import SquaredLossModel
from jaxreg.fitting import constrained, solve
from jaxreg.penalties import Penalty
from jaxreg.solvers.proximal.solver import fits_on_gram


class ElasticNet(SquaredLossModel):
    """Minimises half the mean squared error plus `alpha` times a mixed penalty.

    That is l1_ratio·‖w‖₁ + (1 - l1_ratio)·‖w‖²/2. Zeros are exact.

    Args:
        penalty_factor: multiplies the penalty on each feature; 0 leaves one free.
        positive: keep the coefficients at 0 or more.
        tol: how closely each optimality condition holds, relative to the penalty.
            `kkt_violation_` reports it. None is 1e-4.
        max_iter: None takes the solver's own, which reaches the optimum.
        precompute, copy_X, random_state, selection: these only steer scikit-learn's
            algorithm, and have no effect.

    >>> ElasticNet(alpha=2.0).fit([[-1], [1]], [-2, 2]).coef_.round(6)
    array([0.5])
    """

    alpha: float
    l1_ratio: float
    fit_intercept: bool
    max_iter: int | None
    tol: float | None
    warm_start: bool
    positive: bool
    selection: str
    penalty_factor: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        copy_X: bool = True,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        self._store(locals())

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True
    ) -> Self:
        """Fit `y`: one value per row, or rows x targets, each with its own zeros."""
        return super().fit(X, y, sample_weight)

    def _fitted(self, matrix: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        require_choice("selection", self.selection, ("cyclic", "random"))
        require_number("alpha", self.alpha, lambda a: 0 <= a < np.inf, "0 or more")
        (n, p), y = matrix.shape, inputs.as_target(y, len(matrix))
        penalty = self._penalty(n, p)
        solver = choose_solver(losses.squared, penalty, matrix, (n,))
        solver = with_budget(solver, self.tol, self.max_iter)

        coef = np.zeros((*y.shape[1:], p), stored_float(matrix))
        intercept = np.zeros(y.shape[1:], coef.dtype)
        warm = self.warm_start and hasattr(self, "coef_")
        warm = warm and np.atleast_2d(self.coef_).shape == np.atleast_2d(coef).shape
        if warm:
            coef[...], intercept[...] = self.coef_, np.squeeze(self.intercept_)
        gap, violation, n_iter = (np.zeros(y.shape[1:], t) for t in (float, float, int))
        # Targets share a whole Gram matrix, but not a working set.
        together = y.ndim == 1 or penalty.is_ridge or fits_on_gram(n, p)
        for i in [...] if together else range(y.shape[1]):
            start = (coef[i].T, intercept[i]) if warm else None
            problem = losses.squared, penalty, solver, sample_weight, self.fit_intercept
            fitted = solve(matrix, y if together else y[:, i], *problem, start)
            warn_unless_converged(fitted, stacklevel=5)
            coef[i], intercept[i], n_iter[i] = (
                fitted.coef.T,
                fitted.intercept,
                fitted.n_iter,
            )
            gap[i], violation[i] = fitted.gap or 0, fitted.violation or 0
        return {
            "coef_": coef[0] if coef.shape[:-1] == (1,) else coef,
            "intercept_": intercept[()] if self.fit_intercept else 0.0,
            "n_iter_": n_iter.squeeze().tolist(),
            "dual_gap_": gap.squeeze()[()],
            "kkt_violation_": float(violation.max()),
        }

    def _penalty(self, total: Array, n_features: int) -> Penalty:
        """It is on the mean loss, so the rows' total weight plays no part."""
        penalty = mixed_penalty(
            self.alpha, self.l1_ratio, self.penalty_factor, n_features
        )
        return constrained(penalty, self.positive)

    @property
    def sparse_coef_(self) -> sparse.csr_matrix:
        return sparse.csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises half the mean squared error plus alpha·‖w‖₁: see `ElasticNet`.

    >>> Lasso(alpha=1.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(6)
    array([0.5, 0. ])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        copy_X: bool = True,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        self._store(locals())
