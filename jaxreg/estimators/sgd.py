"""Regression and classification by gradient descent."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from jaxreg import losses
from jaxreg.arrays import Array, xp
from jaxreg.data import inputs
from jaxreg.data.batches import unpacked
from jaxreg.data.rowwise import compute
from jaxreg.estimators import labels
from jaxreg.estimators.base import require_choice
from jaxreg.estimators.classifier import (
    LinearClassifier,
    log_probabilities,
    probabilities,
)
from jaxreg.estimators.sgd_base import REGRESSION_LOSSES, SGDModel

CLASSIFICATION_LOSSES = {loss.__name__: loss for loss in losses.MARGIN_LOSSES}
CLASSIFICATION_LOSSES["log_loss"] = losses.logistic


class SGDRegressor(RegressorMixin, SGDModel):
    """Regression by batch, mini-batch or stochastic gradient descent.

    It minimises the mean loss plus `alpha` times the penalty. The parameters are
    scikit-learn's, with these changes and additions.

    Args:
        learning_rate: "auto" needs no scaled columns and no tuning; with an `eta0`
            it means "invscaling". Also a number or an optax schedule.
        max_iter: None is 1,000 epochs, or 10,000 of the full batch.
        tol: the relative fall in the objective that counts as progress.
        batch_size: a number of rows, or None for all. "auto" is 1 with a rate of your
            own, and otherwise grows with the rows.
        optimizer: an optax optimiser, or a function of no arguments that makes one.
        keep_path: keep each epoch's coefficients in `history_`.

    >>> X = np.linspace(1e6, 2e6, 200)[:, None]
    >>> SGDRegressor(random_state=0).fit(X, X[:, 0] / 1e5).predict([[3e6]]).round(2)
    array([30.])
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | str | None = "auto",
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: Any = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | str | None = "auto",
        optimizer: Any = None,
        keep_path: bool = False,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit `y`. The loss on `X_val` is recorded, and drives `early_stopping`."""
        X, matrix, y, sample_weight = unpacked(X, y, sample_weight)
        y, weight, loss = self._problem(matrix, y, sample_weight)
        validation = None
        if X_val is not None or y_val is not None:
            self._require_same_columns(X, X_val)
            validation = X_val, y_val if y_val is None else _vector(y_val), None
        elif self.early_stopping:
            weight, validation = self._hold_out(matrix, y, weight)
        start = self._start(coef_init, intercept_init, matrix.shape[1], ())
        fitted = self._descend(matrix, y, weight, loss, start, validation)
        return self._keep(X, matrix, **fitted | {"coef_": fitted["coef_"][0]})

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows, going on from the last call."""
        start = (self.coef_, self.intercept_[0]) if hasattr(self, "coef_") else None
        matrix = self._as_seen_in_fit(X) if start else inputs.as_matrix(X)
        problem = self._problem(matrix, y, sample_weight)
        fitted = self._descend(matrix, *problem, start, online=True)
        fitted["coef_"] = fitted["coef_"][0]
        return self._keep(None if start else X, matrix, **fitted)

    def predict(self, X: Any) -> Array:
        """Return one prediction per row."""
        return self._scores(X)

    def _problem(
        self, X: Array, y: Any, weight: Any
    ) -> tuple[Array, Array, losses.Loss]:
        require_choice("loss", self.loss, tuple(REGRESSION_LOSSES))
        y = _vector(inputs.as_target(y, len(X)))
        return y, inputs.as_weights(weight, len(X)), self._regression_loss()


def _vector(y: Any) -> Array:
    return y if np.ndim(y) == 1 else column_or_1d(y, warn=True)


class SGDClassifier(LinearClassifier, SGDModel):
    """Classification by gradient descent, with the parameters of `SGDRegressor`.

    With several classes "log_loss" is softmax, and other losses fit each class
    against the rest. `class_weight` multiplies the weight of a class's rows.

    >>> model = SGDClassifier(random_state=0).fit([[0], [1], [4], [5]], list("aabb"))
    >>> model.predict([[6]])
    array(['b'], dtype='<U1')
    """

    class_weight: dict | str | None

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | str | None = "auto",
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: Any = "auto",
        eta0: float | None = None,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | str | None = "auto",
        optimizer: Any = None,
        keep_path: bool = False,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit `y`. The loss on `X_val` is recorded, and drives `early_stopping`."""
        X, matrix, y, sample_weight = unpacked(X, y, sample_weight)
        classes, members = labels.encode(y, len(matrix))
        weight = inputs.as_weights(sample_weight, len(matrix))
        factors = labels.class_factors(self.class_weight, classes, members, weight)
        weight = labels.weighted(factors, members, weight)
        target, loss, validation = self._target(members), self._loss(classes), None
        if X_val is not None or y_val is not None:
            self._require_same_columns(X, X_val)
            held = labels.among(classes, y_val, "y_val")
            validation = X_val, self._target(held), labels.weighted(factors, held, None)
        elif self.early_stopping:
            strata = members.argmax(axis=0)
            weight, validation = self._hold_out(matrix, target, weight, strata)
        start = self._start(
            coef_init, intercept_init, matrix.shape[1], target.shape[1:]
        )
        fitted = self._descend(matrix, target, weight, loss, start, validation)
        return self._keep(X, matrix, classes_=classes, **fitted)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run one epoch on these rows. The first call needs all of the `classes`."""
        known = hasattr(self, "coef_")
        matrix = self._as_seen_in_fit(X) if known else inputs.as_matrix(X)
        if classes is None and not known:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = self.classes_ if classes is None else labels.listed(classes)
        if known and not np.array_equal(classes, self.classes_):
            raise ValueError(f"classes are {classes}, but were {self.classes_} before.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees "
                "only some rows. Pass a dict, as from compute_class_weight."
            )
        members = labels.among(classes, y, "y")
        inputs.require_rows(members.T, len(matrix), "y")
        factors = labels.class_factors(
            self.class_weight, classes, np.eye(len(classes), dtype=bool), None
        )
        weight = labels.weighted(
            factors, members, inputs.as_weights(sample_weight, len(matrix))
        )
        target, start = self._target(members), None
        if known:
            start = self._coef_columns(), self.intercept_.reshape(target.shape[1:])
        fitted = self._descend(
            matrix, target, weight, self._loss(classes), start, online=True
        )
        return self._keep(None if known else X, matrix, classes_=classes, **fitted)

    def _has_probabilities(self) -> bool:
        if self.loss not in ("log_loss", "modified_huber"):
            raise AttributeError(
                "Only 'log_loss' and 'modified_huber' give probabilities."
            )
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return rows x classes of probabilities, in the order of `classes_`."""
        function = probabilities if self.loss == "log_loss" else _clipped
        return compute(function, self._scores(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logs of the probabilities."""
        function = log_probabilities if self.loss == "log_loss" else _log_clipped
        return compute(function, self._scores(X))

    def _loss(self, classes: np.ndarray) -> losses.Loss:
        require_choice("loss", self.loss, (*CLASSIFICATION_LOSSES, *REGRESSION_LOSSES))
        if self.loss in REGRESSION_LOSSES:
            return self._regression_loss()
        softmax = self.loss == "log_loss" and len(classes) > 2
        return losses.softmax if softmax else CLASSIFICATION_LOSSES[self.loss]

    def _target(self, members: np.ndarray) -> np.ndarray:
        target = members[1] if len(members) == 2 else np.ascontiguousarray(members.T)
        return (
            2 * target.astype(np.int8) - 1 if self.loss in REGRESSION_LOSSES else target
        )


def _clipped(scores: Array) -> Array:
    """The probabilities that the modified Huber loss estimates."""
    scores = xp.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores
    shares = scores.clip(-1, 1) + 1
    shares = shares + (shares.sum(axis=1, keepdims=True) == 0)
    return shares / shares.sum(axis=1, keepdims=True)


def _log_clipped(scores: Array) -> Array:
    with np.errstate(divide="ignore"):
        return xp.log(_clipped(scores))
