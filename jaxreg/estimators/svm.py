"""The linear support vector machine, and its geometry."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.choosing import choose_solver
from jaxreg.data import inputs
from jaxreg.data.batches import unpacked
from jaxreg.data.design import stored_float
from jaxreg.data.kinds import dense_rows, rows_of
from jaxreg.data.scoring import linear_scores
from jaxreg.data.sparse import SparseMatrix
from jaxreg.estimators import labels
from jaxreg.estimators.base import (
    mixed_penalty,
    require_choice,
    require_number,
    total_weight,
    warn_unless_converged,
    with_budget,
)
from jaxreg.estimators.classifier import LinearClassifier
from jaxreg.fitting import solve
from jaxreg.penalties import Penalty
from jaxreg.running import Solution
from jaxreg.solvers import InteriorPoint, Status

GEOMETRY = ("support_", "support_vectors_", "dual_coef_", "n_support_")


class LinearSVC(LinearClassifier):
    """Minimises C times the summed hinge loss, or its square, plus ‖w‖²/2 or ‖w‖₁.

    The intercept is free, so the hinge fit is that of `SVC(kernel="linear")`. With more
    than two classes, each is fitted against the rest. `margin_` is 2/‖w‖. With two
    classes and the L2 penalty, `support_`, `support_vectors_`, `n_support_` and
    `dual_coef_` are as in `SVC`.

    Args:
        C: the weight of the loss; `np.inf` is the hard margin.
        tol, max_iter: the solver's; None takes its own, which reach the optimum.
        dual, intercept_scaling, random_state: these only steer liblinear, and have
            no effect.

    >>> model = LinearSVC(C=np.inf).fit([[0], [1], [5], [9]], [0, 0, 1, 1])
    >>> float(model.margin_.round(6)), model.support_
    (4.0, array([1, 2]))
    """

    penalty: str
    loss: str
    tol: float | None
    C: float
    multi_class: str
    fit_intercept: bool
    class_weight: dict | str | None
    verbose: int
    max_iter: int | None
    support_: np.ndarray
    dual_coef_: np.ndarray

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: Any = "auto",
        tol: float | None = None,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit labels `y`, of any type that can be sorted."""
        self._check_parameters()
        X, matrix, y, sample_weight = unpacked(X, y, sample_weight)
        classes, members = labels.encode(y, len(matrix))
        problems = self._problems(classes, members, sample_weight)
        fits = [self._fit_one(matrix, *problem) for problem in problems]
        for fit in fits:
            warn_unless_converged(fit)
        coef, dtype = np.array([fit.coef for fit in fits]), stored_float(matrix)
        with np.errstate(divide="ignore"):
            margin = 2 / np.linalg.norm(coef, axis=1).squeeze()
        geometry = {}
        if len(fits) == 1 and self.penalty == "l2":
            geometry = self._geometry(matrix, *problems[0], fits[0])
        self._keep(
            X,
            matrix,
            classes_=classes,
            coef_=coef.astype(dtype),
            intercept_=np.array([fit.intercept for fit in fits], dtype),
            n_iter_=max(int(fit.n_iter) for fit in fits),
            margin_=margin,
            **geometry,
        )
        for name in set(GEOMETRY) - set(geometry):
            self.__dict__.pop(name, None)
        return self

    def _check_parameters(self) -> None:
        require_choice("penalty", self.penalty, ("l2", "l1"))
        require_choice("loss", self.loss, ("squared_hinge", "hinge"))
        require_choice("multi_class", self.multi_class, ("ovr",))
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        require_number("C", self.C, lambda C: C > 0, "a number above 0")
        if self.penalty == "l1" and (self.loss == "hinge" or np.inf == self.C):
            raise ValueError("penalty='l1' needs loss='squared_hinge' and a finite C.")

    def _problems(
        self, classes: np.ndarray, members: np.ndarray, sample_weight: Any
    ) -> list[tuple[np.ndarray, Array | None]]:
        """Each fit's targets and weights. As in liblinear, "the rest" has weight 1."""
        weight = inputs.as_weights(sample_weight, members.shape[1])
        factors = labels.class_factors(self.class_weight, classes, members, weight)
        if len(classes) == 2:
            return [(members[1], labels.weighted(factors, members, weight))]
        if factors is None:
            return [(own, weight) for own in members]
        weight = 1 if weight is None else weight
        pairs = zip(members, factors, strict=True)
        return [(own, weight * np.where(own, factor, 1)) for own, factor in pairs]

    def _fit_one(self, X: Array, y: np.ndarray, weight: Array | None) -> Solution:
        hard = np.inf == self.C
        loss = losses.hinge if hard else getattr(losses, self.loss)
        penalty = self._penalty(total_weight(weight, len(X)), X.shape[1])
        solver = (
            InteriorPoint(hard=True)
            if hard
            else choose_solver(loss, penalty, X, y.shape)
        )
        solver = with_budget(solver, self.tol, self.max_iter)
        fitted = solve(X, y, loss, penalty, solver, weight, self.fit_intercept)
        if self.verbose:
            print(f"{solver}: {Status(fitted.status).name}, {fitted.n_iter} iterations")
        if fitted.multipliers is None:
            return fitted
        return fitted._replace(multipliers=fitted.multipliers / penalty.l2)

    def _penalty(self, total: Array, n_features: int) -> Penalty:
        strength = 1.0 if np.inf == self.C else 1 / self.C / total
        return mixed_penalty(strength, float(self.penalty == "l1"), None, n_features)

    def _geometry(
        self, X: Array, y: np.ndarray, weight: Array | None, fit: Solution
    ) -> dict[str, np.ndarray]:
        sign, multipliers = np.where(y, 1.0, -1.0), fit.multipliers
        if multipliers is None:  # the squared hinge's are its slopes
            coef = fit.coef.astype(stored_float(X))
            shortfall = 1 - sign * np.asarray(linear_scores(X, coef, fit.intercept))
            multipliers = 2 * self.C * shortfall * (1 if weight is None else weight)
        by_class = [np.flatnonzero((multipliers > 0) & (y == side)) for side in (0, 1)]
        support = np.concatenate(by_class)
        rows = rows_of(X, support)
        rows = rows.raw if isinstance(rows, SparseMatrix) else rows
        return {
            "support_": support,
            "support_vectors_": rows.astype(stored_float(X), copy=False),
            "n_support_": np.array([len(each) for each in by_class]),
            "dual_coef_": (sign * multipliers)[None, support],
        }


class KKT(NamedTuple):
    """How far a fit is from each condition, relative to its size; 0 at the optimum."""

    stationarity: float  # w = Σ μ·t·x
    balance: float  # Σ μ·t = 0
    primal_feasibility: float  # with a hard margin, no row lies inside it
    dual_feasibility: float  # μ ≥ 0, and for the soft hinge μ ≤ C
    complementary_slackness: float  # μ goes with each row's distance from the margin


def kkt_violations(model: LinearSVC, X: Any, y: Any, sample_weight: Any = None) -> KKT:
    """Check a two-class `LinearSVC` against the rows that it was fitted to.

    >>> X, y = [[0], [1], [5], [2]], [0, 1, 1, 0]
    >>> max(kkt_violations(LinearSVC(loss="hinge").fit(X, y), X, y)) < 1e-8
    True
    """
    margins = np.asarray(model.decision_function(X), float)
    if not hasattr(model, "dual_coef_"):
        raise ValueError("Only a fit of two classes with penalty='l2' has multipliers.")
    members = labels.among(model.classes_, y, "y")
    inputs.require_rows(members.T, len(margins), "y")
    [(positive, weight)] = model._problems(model.classes_, members, sample_weight)
    sign, weight = (
        np.where(positive, 1, -1),
        np.ones(len(margins)) * (1 if weight is None else weight),
    )
    shortfall = np.where(weight > 0, 1 - sign * margins, 0)
    signed, w = model.dual_coef_[0], model.coef_[0]
    mu = np.zeros(len(margins))
    mu[model.support_] = signed * sign[model.support_]
    total = np.abs(mu).sum() or 1.0

    rows = dense_rows(inputs.as_matrix(X), model.support_).astype(float)
    rows -= rows[:1] * model.fit_intercept  # Σ μ·t = 0 makes any origin as good
    sizes = np.abs(signed) @ np.abs(rows) + np.abs(w).max()
    inside, outside = np.maximum(shortfall, 0), np.maximum(-shortfall, 0)
    hard, excess = np.inf == model.C, -mu
    if hard:
        slackness = mu @ np.abs(shortfall)
    elif model.loss == "hinge":
        slackness = mu @ outside + (model.C * weight - mu) @ inside
        excess = np.maximum(excess, mu - model.C * weight)
    else:
        slackness = np.abs(mu - 2 * model.C * weight * inside).sum()
    return KKT(
        float((np.abs(w - signed @ rows) / np.where(sizes > 0, sizes, 1)).max()),
        float(abs(signed.sum()) / total * model.fit_intercept),
        float(inside.max() * hard),
        float(max(excess.max(), 0) / (np.abs(mu).max() or 1)),
        float(abs(slackness) / total),
    )
