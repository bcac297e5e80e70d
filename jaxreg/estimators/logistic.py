"""Logistic and softmax regression."""

from typing import Any, Self

import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.choosing import choose_solver
from jaxreg.data import inputs
from jaxreg.data.batches import unpacked
from jaxreg.data.design import stored_float
from jaxreg.data.rowwise import compute
from jaxreg.estimators import labels
from jaxreg.estimators.base import (
    mixed_penalty,
    require_choice,
    require_number,
    total_weight,
    warn_unless_converged,
    with_budget,
)
from jaxreg.estimators.classifier import (
    LinearClassifier,
    log_probabilities,
    probabilities,
)
from jaxreg.fitting import solve
from jaxreg.inference import Likelihood
from jaxreg.penalties import Penalty
from jaxreg.solvers import LBFGS, Newton, ProximalNewton, Status

ABSENT = -(2.0**100)  # the intercept of a class with no weight
SOLVER_NAMES: dict[type, str] = {
    Newton: "newton-cholesky",
    LBFGS: "lbfgs",
    ProximalNewton: "newton-cd-gram",
}
SOLVERS = (
    *("auto", "lbfgs", "liblinear", "sag", "saga"),
    *("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"),
)


def log_loss_problem(
    members: np.ndarray, weight: Array | None
) -> tuple[losses.Loss, np.ndarray, np.ndarray]:
    """Return the loss, its targets, and which rows of `coef_` they are for."""
    if len(members) == 2:
        return losses.logistic, members[1], np.full(1, True)
    present = np.full(len(members), True)
    if weight is not None:
        present = (members & (weight > 0)).any(axis=1)
    return losses.softmax, np.ascontiguousarray(members[present].T), present


def for_every_class(
    coef: Array, intercept: Array, present: np.ndarray, dtype: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return `coef_` and `intercept_`. A class of no weight has a probability of 0."""
    coef_ = np.zeros((len(present), len(coef)), dtype)
    intercept_ = np.full(len(present), ABSENT, dtype)
    if len(present) > 1:  # a common part changes no probability
        intercept = intercept - intercept.mean()
    coef_[present], intercept_[present] = coef.T, intercept
    return coef_, intercept_


class LogLossClassifier(LinearClassifier):
    def predict_proba(self, X: Any) -> Array:
        """Return rows x classes of probabilities, in the order of `classes_`."""
        return compute(probabilities, self._scores(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logs of the probabilities, finite even where those round to 0."""
        return compute(log_probabilities, self._scores(X))


class LogisticRegression(LogLossClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    It minimises the summed log loss plus alpha = 1/C times the penalty
    l1_ratio·‖w‖₁ + (1 - l1_ratio)·‖w‖²/2.

    Args:
        penalty: "l1" sets `l1_ratio` to 1, and None means no penalty.
        C: the inverse strength of the penalty; `np.inf` for none.
        alpha: the strength itself, in place of `C`.
        l1_ratio: the share of the L1 penalty, which gives exact zeros.
        penalty_factor: multiplies the penalty on each feature; 0 leaves one free.
        tol, max_iter: the solver's; None takes its own, which reach the optimum.
        class_weight: None, "balanced" or a dict by label; it multiplies sample weights.
        verbose: print the solver and its outcome.
        warm_start: begin from the previous fit.
        dual, intercept_scaling, random_state, solver, n_jobs: these only steer
            scikit-learn's algorithms, and have no effect. jaxreg picks by shape.

    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[3]]), model.predict_proba([[1.5]]).round(6)
    (array(['b'], dtype='<U1'), array([[0.5, 0.5]]))
    """

    penalty: str | None
    C: float
    alpha: float | None
    l1_ratio: float | None
    tol: float | None
    fit_intercept: bool
    class_weight: dict | str | None
    solver: str
    max_iter: int | None
    verbose: int
    warm_start: bool
    penalty_factor: Any

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_factor: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit labels `y`, of any type that can be sorted."""
        require_choice("solver", self.solver, SOLVERS)
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        X, matrix, y, sample_weight = unpacked(X, y, sample_weight)
        n, p = matrix.shape
        classes, members = labels.encode(y, n)
        weight = inputs.as_weights(sample_weight, n)
        factors = labels.class_factors(self.class_weight, classes, members, weight)
        weight = labels.weighted(factors, members, weight)

        loss, target, present = log_loss_problem(members, weight)
        penalty = self._penalty(total_weight(weight, n), p)
        solver = choose_solver(loss, penalty, matrix, target.shape)
        solver = with_budget(solver, self.tol, self.max_iter)
        start = self._start(classes, present, p)
        fitted = solve(
            matrix, target, loss, penalty, solver, weight, self.fit_intercept, start
        )
        if self.verbose:
            print(f"{solver}: {Status(fitted.status).name}, {fitted.n_iter} iterations")
        warn_unless_converged(fitted)

        coef, intercept = for_every_class(
            fitted.coef, fitted.intercept, present, stored_float(matrix)
        )
        return self._keep(
            X,
            matrix,
            classes_=classes,
            coef_=coef,
            intercept_=intercept,
            kkt_violation_=fitted.violation and float(fitted.violation),
            n_iter_=fitted.n_iter.reshape(1),
            solver_=SOLVER_NAMES[type(solver)],
        )

    def _penalty(self, total: Array, n_features: int) -> Penalty:
        alpha, ratio = self._strength()
        return mixed_penalty(alpha / total, ratio, self.penalty_factor, n_features)

    def _likelihood(self, X: Array, y: Any, weight: Array | None) -> Likelihood:
        penalty = self._penalty(1, X.shape[1])
        if np.any(penalty.l2) or not penalty.is_ridge:
            return super()._likelihood(X, y, weight)
        members = labels.among(self.classes_, y, "y")
        inputs.require_rows(members.T, len(X), "y")
        loss, target, present = log_loss_problem(members, weight)
        coef, intercept = self.coef_[present].T, self.intercept_[present]
        if loss is losses.logistic:
            coef, intercept = coef[:, 0], intercept[0]
        factors = labels.class_factors(
            self.class_weight, self.classes_, members, weight
        )
        return Likelihood(
            loss,
            target,
            coef,
            intercept if self.fit_intercept else None,
            None if loss is losses.logistic else self.classes_[present],
            labels.weighted(factors, members, None),
        )

    def _strength(self) -> tuple[float, float]:
        """Reconcile the three ways that scikit-learn has had of stating a penalty."""
        require_choice("penalty", self.penalty, ("l2", None, "l1", "elasticnet"))
        require_number("C", self.C, lambda C: C > 0, "a number above 0")
        alpha = 1 / self.C
        if self.alpha is not None:
            require_number("alpha", self.alpha, lambda a: 0 <= a < np.inf, "0 or more")
            if self.C != 1 and not np.isclose(alpha, self.alpha, atol=0):
                raise ValueError(
                    f"C={self.C} and alpha={self.alpha} conflict, since alpha means "
                    "1/C. Set only one."
                )
            alpha = self.alpha
        if self.penalty is None:
            if alpha and (self.C != 1 or self.alpha is not None):
                raise ValueError(
                    "penalty=None conflicts with C or alpha. Set only one."
                )
            return 0.0, 0.0
        ratio = self.l1_ratio or 0.0
        if self.penalty == "l1" and ratio not in (0, 1):
            raise ValueError(
                f"penalty='l1' conflicts with l1_ratio={ratio}. Set only one."
            )
        return alpha, 1.0 if self.penalty == "l1" else ratio

    def _start(self, classes: Array, present: Array, n_features: int) -> tuple | None:
        """The previous fit, if it is wanted and has the same classes and columns."""
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        same = np.array_equal(classes, self.classes_) and present.all()
        if not same or self.coef_.shape[1] != n_features or ABSENT in self.intercept_:
            return None
        coef = self._coef_columns()
        return coef, self.intercept_.reshape(coef.shape[1:])
