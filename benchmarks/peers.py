"""Each peer's ways of fitting a workload. The race keeps the fastest of them."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from inspect import signature

import numpy as np
from scipy.optimize import fmin_l_bfgs_b
from scipy.sparse import issparse

import jaxreg
from benchmarks.batches import CelerCV, ManyFits, Statsmodel
from benchmarks.workloads import (
    LASSO,
    LASSO_CV,
    LOGISTIC,
    LOGISTIC_CV,
    MANY,
    OLS,
    PATH,
    RIDGE,
    SVC,
)


class Path:
    """A function with the signature of `lasso_path`, as a model with many `coef_`."""

    intercept_ = 0.0

    def __init__(self, function: Callable, **options) -> None:
        self.function, self.options = function, options

    def fit(self, X, y) -> "Path":
        self.coef_ = np.asarray(self.function(X, y, **self.options)[1]).T
        return self


def ours(model: str, params: dict) -> object:
    if model == PATH:
        return Path(jaxreg.lasso_path, **params)
    return ManyFits() if model == MANY else getattr(jaxreg, model)(**params)


def scikit_learn(model: str, params: dict, X, classes: int) -> dict:
    from sklearn import linear_model, preprocessing, svm

    n, p = X.shape
    if p > n and model in (PATH, LASSO_CV):  # it takes minutes
        return {}
    if model == MANY:
        solvers = ["lbfgs", "liblinear", "newton-cholesky"]
        makers = (partial(linear_model.LogisticRegression, solver=s) for s in solvers)
        return dict(zip(solvers, map(ManyFits, makers), strict=True))
    home = next(
        each for each in (linear_model, preprocessing, svm) if hasattr(each, model)
    )
    params = {key: value for key, value in params.items() if key != "batch_size"}
    make = partial(getattr(home, model), **params)
    if model in (LASSO, "ElasticNet"):
        gram = n > p and not issparse(X)
        return {"precompute": make(precompute=True)} if gram else {"auto": make()}
    # sag and saga, and liblinear on large L2 problems, are many times slower.
    solvers = {
        RIDGE: ["cholesky", "lsqr", "sparse_cg"],
        LOGISTIC: ["lbfgs", "newton-cg", "newton-cholesky"],
        LOGISTIC_CV: ["lbfgs", "newton-cholesky"],
    }.get(model, [])
    if issparse(X) or p > max(n, 1000):  # these would form a p x p matrix
        dense = ["newton-cholesky", *["cholesky"] * issparse(X)]
        solvers = [each for each in solvers if each not in dense]
    if classes > 20:
        solvers = solvers[:2]
    if "l1_ratio" in params:
        solvers = ["newton-cd-gram"] * hasattr(make(), "alpha")
    if model == LOGISTIC and classes == 2 and (n <= 10_000 or not solvers):
        solvers.append("liblinear")
    if solvers:
        return {each: make(solver=each) for each in solvers}
    return {{OLS: "lstsq", SVC: "liblinear"}.get(model, "auto"): make()}


def glum(model: str, params: dict, X, classes: int) -> dict:
    from glum import GeneralizedLinearRegressor

    if (
        model not in (OLS, RIDGE, LOGISTIC)
        or classes > 2
        or issparse(X)
        or "C" in params
    ):
        return {}
    family = "binomial" if classes else "normal"
    alpha = 0 if model == OLS else 1 / X.shape[0]
    # Its L-BFGS passes an argument that SciPy 1.18 no longer takes.
    has_lbfgs = "iprint" in signature(fmin_l_bfgs_b).parameters and not params
    return {
        each: GeneralizedLinearRegressor(
            family=family, alpha=alpha, solver=each, **params
        )
        for each in ["auto", "lbfgs"][: 1 + has_lbfgs]
    }


def intelex(model: str, params: dict, X, classes: int) -> dict:
    from sklearnex import linear_model

    if model not in (OLS, RIDGE, LOGISTIC) or params or issparse(X):
        return {}
    return {"auto": getattr(linear_model, model)()}


def skglm(model: str, params: dict, X, classes: int) -> dict:
    from skglm import Lasso

    suits = X.shape[0] <= 10_000 or issparse(X)
    return {"auto": Lasso(**params)} if model == LASSO and suits else {}


def statsmodels(model: str, params: dict, X, classes: int) -> dict:
    return {"auto": Statsmodel(bool(classes))} if model in (OLS, LOGISTIC) else {}


def celer(model: str, params: dict, X, classes: int) -> dict:
    from celer import Lasso, celer_path

    if model == LASSO_CV and X.shape[0] < X.shape[1]:
        return {"auto": CelerCV(**params)}
    if model == PATH:
        return {"auto": Path(celer_path, pb="lasso", prune=True, **params)}
    return {"auto": Lasso(**params)} if model == LASSO and X.shape[0] <= 10_000 else {}


def pytorch(model: str, params: dict, X, classes: int) -> dict:
    from benchmarks import torch_baseline

    if model not in (OLS, RIDGE, LOGISTIC) or params:
        return {}
    if not classes:
        return {"cholesky": torch_baseline.NormalEquations(float(model == RIDGE))}
    newton = {"newton": torch_baseline.Newton()} if classes == 2 else {}
    return {"lbfgs": torch_baseline.LBFGS(classes), **newton}


def installed(device: str) -> dict[str, Callable[..., dict]]:
    peers = {"scikit-learn": ("sklearn", scikit_learn), "glum": ("glum", glum)}
    peers["intelex"] = ("sklearnex", intelex)
    peers |= {"skglm": ("skglm", skglm), "celer": ("celer", celer)}
    peers["statsmodels"] = ("statsmodels", statsmodels)
    if device == "gpu":
        peers["PyTorch"] = ("torch", pytorch)
    return {name: ways for name, (module, ways) in peers.items() if find_spec(module)}
