"""Workloads of more than one `fit`, as models that the race can time and judge."""

from collections.abc import Callable

import jax
import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import KFold

import jaxreg
from jaxreg import losses, penalties

CURVE_ROWS, FIT_ROWS = 2000, 200


def error_of(model, X: np.ndarray, y: np.ndarray) -> float:
    """The RMSE or log loss, with none of a metric function's overhead."""
    if is_classifier(model):
        return -np.log(model.predict_proba(X)[np.arange(len(y)), y] + 1e-300).mean()
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


class Search:
    """A cross-validated model, judged on the last eleventh of the rows, unseen."""

    def __init__(self, model) -> None:
        self.model = model

    def fit(self, X, y) -> "Search":
        self.seen = len(X) * 10 // 11
        self.model.fit(X[: self.seen], y[: self.seen])
        return self

    def error(self, X, y) -> float:
        vars(self.model).pop("feature_names_in_", None)  # this X is an array
        return float(error_of(self.model, X[self.seen :], y[self.seen :]))


class CelerCV(BaseEstimator):
    """celer's own `LassoCV` fails on scikit-learn 1.9, so this runs its paths."""

    def __init__(self, eps: float) -> None:
        self.eps = eps

    def fit(self, X, y) -> "CelerCV":
        from celer import Lasso, celer_path

        shares = np.geomspace(1, self.eps, 100, dtype=X.dtype)
        alphas, errors = np.abs((y - y.mean()) @ X).max() / len(y) * shares, 0
        for fit, held in KFold(5).split(X):
            A, b = X - X[fit].mean(axis=0), y - y[fit].mean()
            path = celer_path(
                A[fit], b[fit], "lasso", alphas=alphas, tol=1e-4, prune=True
            )
            errors += np.square(A[held] @ path[1] - b[held, None]).mean(axis=0)
        self.best = Lasso(alphas[np.argmin(errors)]).fit(X, y)
        return self

    def predict(self, X) -> np.ndarray:
        return self.best.predict(X)


class Summarised:
    def __init__(self, model) -> None:
        self.model = model

    def fit_summary(self, X, y) -> str:
        self.coef_, self.intercept_ = self.model.fit(X, y).coef_, self.model.intercept_
        return str(self.model.summary(X, y))


class Statsmodel:
    def __init__(self, classifies: bool) -> None:
        self.classifies = classifies

    def fit_summary(self, X, y) -> str:
        import statsmodels.api as sm

        X = sm.add_constant(np.asarray(X))
        fit = sm.Logit(y, X).fit(disp=False) if self.classifies else sm.OLS(y, X).fit()
        self.intercept_, self.coef_ = fit.params[0], fit.params[1:]
        return str(fit.summary())


class Curve:
    """Every prefix of the first 2,000 rows, validated on the rest."""

    def __init__(self, model, in_a_loop: bool) -> None:
        self.model, self.in_a_loop = model, in_a_loop

    def fit(self, X, y) -> "Curve":
        n = min(CURVE_ROWS, len(X) * 4 // 5)
        if not self.in_a_loop:
            curve = jaxreg.learning_curve(self.model, X[:n], y[:n], X[n:], y[n:])
            self.errors = curve.val_error
            return self
        self.errors = []
        for size in range(10, n + 1):  # before that, a class may be missing
            error_of(self.model.fit(X[:size], y[:size]), X[:size], y[:size])
            self.errors.append(error_of(self.model, X[n:], y[n:]))
        return self

    def error(self, X, y) -> float:
        return float(np.mean(self.errors[-300:]))


class ManyFits:
    """A logistic fit to each 200 rows: by a loop over `make()`, or under `vmap`."""

    def __init__(self, make: Callable | None = None) -> None:
        self.make = make

    def fit(self, X, y) -> "ManyFits":
        X, y = X.reshape(-1, FIT_ROWS, X.shape[1]), y.reshape(-1, FIT_ROWS)
        if self.make:
            fits = [self.make().fit(*each) for each in zip(X, y, strict=True)]
            self.coef = np.array([np.append(f.coef_, f.intercept_) for f in fits])
        else:
            with jax.enable_x64(X.dtype == np.float64):
                self.coef = np.column_stack(_fit_each(X, y))
        return self

    def error(self, X, y) -> float:
        theta = np.repeat(self.coef.astype(float), FIT_ROWS, axis=0)
        z = (X * theta[:, :-1]).sum(axis=1) + theta[:, -1]
        ridge = (theta[:, :-1] ** 2).sum(axis=1) / 2 / FIT_ROWS
        return float(np.mean(np.logaddexp(0, z) - y * z + ridge))


@jax.jit
@jax.vmap
def _fit_each(X, y):
    penalty = penalties.l2(1 / FIT_ROWS)
    return jaxreg.fit(X, y, loss=losses.logistic, penalty=penalty)[:2]
