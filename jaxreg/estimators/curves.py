"""The learning curve of an estimator: in batches where it can be, else fit by fit."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from tqdm import tqdm

from jaxreg import losses
from jaxreg.data import inputs
from jaxreg.estimators import labels
from jaxreg.estimators.base import Estimator, require_choice
from jaxreg.estimators.lasso import ElasticNet
from jaxreg.estimators.logistic import LogisticRegression
from jaxreg.estimators.preprocessing import PolynomialFeatures, StandardScaler
from jaxreg.estimators.regression import LinearRegression, Ridge
from jaxreg.estimators.svm import LinearSVC
from jaxreg.metrics import root_mean_squared_error
from jaxreg.selection import prefixes
from jaxreg.selection.nearby import MOST_PARAMETERS
from jaxreg.selection.results import LearningCurve

MOST_SIZES = 2000
FEWEST_BATCHED = 64  # fewer sizes are fitted before a batch would have compiled
BATCHED_COLUMNS = 500
EXPANSIONS = (PolynomialFeatures, preprocessing.PolynomialFeatures)
SCALERS = (StandardScaler, preprocessing.StandardScaler)


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    sizes: Any = None,
    *,
    metric: str | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> LearningCurve:
    """Fit a copy of a model or pipeline on the first m rows, for each m in `sizes`.

    Args:
        X_val, y_val: the rows to validate on. By default the rows are shuffled by
            `random_state`, and a fifth of them is held out.
        sizes: by default every size, or 2,000 spread evenly.
        metric: "RMSE", "log loss" or "error rate"; by default the first that applies.

    >>> X = np.arange(10.0)[:, None]
    >>> learning_curve(LinearRegression(), X, 2 * X[:, 0]).val_error.round(9)[1:]
    array([0., 0., 0., 0., 0., 0., 0.])
    """
    metrics: tuple[str, ...] = ("RMSE",)
    if is_classifier(estimator):
        metrics = ("log loss", "error rate")[not hasattr(estimator, "predict_proba") :]
    metric = metric or metrics[0]
    require_choice("metric", metric, metrics)
    if (X_val is None) != (y_val is None):
        raise ValueError("Pass both X_val and y_val, or neither.")
    Estimator._require_same_columns(X, X_val)
    X, X_val = (_as_rows(a) for a in (X, X_val))
    y, y_val = (a if a is None else _as_targets(a, metric) for a in (y, y_val))
    inputs.require_target(y)
    inputs.require_rows(y, X.shape[0], "y")
    if X_val is None:
        split = train_test_split(X, y, test_size=0.2, random_state=random_state)
        X, X_val, y, y_val = split
    inputs.require_rows(y_val, X_val.shape[0], "y_val")
    wanted = _as_sizes(sizes, len(y))
    sizes, places = np.unique(wanted, return_inverse=True)

    def alone(model: Any, size: int) -> list[float]:
        rows, targets = _safe_indexing(X, slice(size)), y[:size]
        if metric != "RMSE" and (targets == targets[0]).all():
            cost = prefixes.WORST_LOG_LOSS if metric == "log loss" else 1
            return [0, cost * np.mean(y_val != targets[0])]
        model.fit(rows, targets)
        return [
            _error(model, *each, metric) for each in [(rows, targets), (X_val, y_val)]
        ]

    errors, model = np.full((len(sizes), 2), np.nan), clone(estimator)
    errors[-1] = alone(model, sizes[-1])  # this one raises for bad data or parameters
    with tqdm(total=len(sizes), initial=1, unit="fit", disable=not verbose) as bar:
        for part, found in _batches(model, X, y, X_val, y_val, sizes[:-1], metric):
            errors[part] = found
            bar.update(np.isfinite(found[:, 0]).sum())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No optimum", ConvergenceWarning)
            for i in np.flatnonzero(np.isnan(errors[:-1, 0])):
                with suppress(ValueError):  # too few rows for its folds, or such
                    errors[i] = alone(clone(estimator), sizes[i])
                bar.update()
    return LearningCurve(wanted, errors[places, 0], errors[places, 1], metric)


def _as_rows(X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr()
    return X if X is None or hasattr(X, "columns") else np.asarray(X)


def _as_targets(y: Any, metric: str) -> np.ndarray:
    return (
        np.asarray(inputs.as_numbers(y, "y"))
        if metric == "RMSE"
        else labels.as_labels(y)
    )


def _as_sizes(sizes: Any, n: int) -> np.ndarray:
    if sizes is None:
        return np.linspace(1, n, min(n, MOST_SIZES)).round().astype(int)
    sizes = np.asarray(sizes)
    if not (sizes.ndim == 1 and sizes.size and sizes.dtype.kind in "iu") or not (
        1 <= sizes.min() <= sizes.max() <= n
    ):
        raise ValueError(
            f"sizes must list whole numbers from 1 to {n}, the training rows."
        )
    return sizes.astype(int)


def _error(model: Any, X: Any, y: np.ndarray, metric: str) -> float:
    if metric == "RMSE":
        return root_mean_squared_error(y, model.predict(X))
    if metric == "error rate":
        return np.mean(model.predict(X) != y)
    right = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return -np.log(
        np.maximum(right, np.exp(-prefixes.WORST_LOG_LOSS), dtype=float)
    ).mean()


def _batches(
    fitted: Any, X: Any, y: Any, X_val: Any, y_val: Any, sizes: np.ndarray, metric: str
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield errors for runs of the sizes, if this is a kind of model that batches."""
    *steps, model = (
        [step for _, step in fitted.steps] if isinstance(fitted, Pipeline) else [fitted]
    )
    scaler = steps.pop() if steps and type(steps[-1]) in SCALERS else None
    if (
        len(sizes) < FEWEST_BATCHED
        or not all(type(step) in EXPANSIONS for step in steps)
        or not hasattr(model, "coef_")
        or not _is_batched(model)
        or (scaler and scaler.with_mean and not model.fit_intercept)
        or (p := model.n_features_in_) > BATCHED_COLUMNS
        or y.ndim > 1
        or sparse.issparse(X)
    ):
        return
    for step in steps:
        X, X_val = step.transform(X), step.transform(X_val)
    X, X_val = (np.asarray(inputs.as_matrix(each)) for each in (X, X_val))
    penalty = model._penalty(1.0, p)
    # Until there are more rows than columns, only a ridge makes the fit unique.
    least = 1 if penalty.is_ridge and np.all(penalty.l2) else p + 2
    if metric != "RMSE":
        y, y_val = (each[:, None] == model.classes_ for each in (y, y_val))
        least = max(4 * p, y.argmax(axis=0).max() + 1)
        known = y_val.any(axis=1).all()
        if len(model.classes_) == 2:
            y, y_val = y[:, 1], y_val[:, 1]
        loss = losses.logistic if y.ndim == 1 else losses.softmax
        loss = losses.squared_hinge if isinstance(model, LinearSVC) else loss
        small = y[0].size * p <= MOST_PARAMETERS
        if not (known and small and penalty.is_ridge and model.fit_intercept):
            return
    if (first := int(np.searchsorted(sizes, least))) == len(sizes):
        return
    penalty = model._penalty(sizes[first:, None], p)
    shape = len(sizes) - first, p
    l2, l1 = (
        a if a is None else np.broadcast_to(np.asarray(a, float), shape)
        for a in penalty[:2]
    )
    options = (
        penalty._replace(l2=l2, l1=l1),
        model.fit_intercept,
        bool(scaler and scaler.with_std),
    )
    sweep = prefixes.Sweep(
        X[: sizes[-1]], y[: sizes[-1]], X_val, y_val, sizes[first:], *options
    )
    if metric == "RMSE":
        found = prefixes.least_squares(sweep)
    else:
        found = prefixes.classification(sweep, loss, metric == "log loss")
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        for errors in found:
            errors = np.asarray(errors)[: len(sizes) - first]
            yield slice(first, first + len(errors)), errors
            first += len(errors)


def _is_batched(model: Any) -> bool:
    """Whether its fit is the optimum of a smooth loss that weighs all rows alike."""
    if isinstance(model, LinearRegression | Ridge | ElasticNet):
        return True
    smooth = isinstance(model, LogisticRegression) or (
        isinstance(model, LinearSVC) and model.loss != "hinge" and np.inf > model.C
    )
    return smooth and model.class_weight is None and model.tol is model.max_iter is None
