"""What each model minimises, per row, in float64 and outside any library."""

import numpy as np
from scipy.sparse import issparse
from scipy.special import logsumexp


def objective(model: str, params: dict, X: np.ndarray, y: np.ndarray, fit) -> float:
    if hasattr(fit, "error"):  # many fits
        return fit.error(X, y)
    if not hasattr(fit, "coef_"):  # a transformer
        return 1.0
    coef, n = np.atleast_2d(np.asarray(fit.coef_, float)), len(y)
    parts = [X] if issparse(X) else np.array_split(X, 1 + X.size // 2**22)
    z = np.concatenate([part @ coef.T for part in parts]) + fit.intercept_
    ridge, lasso = np.sum(coef**2) / 2, np.abs(coef).sum(axis=1)
    squared = ((z - y[:, None]) ** 2).mean(axis=0).sum() / 2
    hinge = np.maximum(0, 1 - (2 * y - 1) * z[:, 0])
    penalty = (
        (lasso.sum() if params.get("l1_ratio") else ridge) / params.get("C", 1) / n
    )
    match model:
        case "LinearRegression":
            return squared
        case "Ridge":
            return squared + penalty
        case "Lasso":
            return squared + params["alpha"] * lasso.sum()
        case "ElasticNet":
            return squared + params["alpha"] * (lasso.sum() + ridge) / 2
        case "LassoPath":
            return squared + params["alphas"] @ lasso
        case "SGDRegressor":
            return squared + 1e-4 * ridge
        case "SGDClassifier":
            return hinge.mean() + 1e-4 * ridge
        case "LinearSVC":
            return (
                hinge if params.get("loss") == "hinge" else hinge**2
            ).mean() + penalty
    z = np.c_[0 * z, z] if len(coef) == 1 else z
    return (logsumexp(z, axis=1) - z[np.arange(n), y.astype(int)]).mean() + penalty
