"""Each peer's ways of fitting a workload. The race keeps the fastest of them."""

from collections.abc import Callable
from importlib.util import find_spec
from inspect import signature

from scipy.optimize import fmin_l_bfgs_b

from benchmarks.workloads import LOGISTIC, OLS, RIDGE


def scikit_learn(model: str, shape: tuple[int, int], classes: int) -> dict:
    from sklearn import linear_model

    # sag and saga, and liblinear on large data, are many times slower than these.
    solvers = {
        RIDGE: ["cholesky", "lsqr", "sparse_cg"],
        LOGISTIC: ["lbfgs", "newton-cg", "newton-cholesky"],
    }.get(model)
    if classes == 2 and shape[0] <= 10_000:
        solvers.append("liblinear")
    make = getattr(linear_model, model)
    return (
        {each: make(solver=each) for each in solvers} if solvers else {"lstsq": make()}
    )


def glum(model: str, shape: tuple[int, int], classes: int) -> dict:
    from glum import GeneralizedLinearRegressor

    if classes > 2:
        return {}
    family = "binomial" if classes else "normal"
    alpha = 0 if model == OLS else 1 / shape[0]
    # Its L-BFGS passes an argument that SciPy 1.18 no longer takes.
    takes_iprint = "iprint" in signature(fmin_l_bfgs_b).parameters
    return {
        each: GeneralizedLinearRegressor(family=family, alpha=alpha, solver=each)
        for each in ["auto", "lbfgs"][: 1 + takes_iprint]
    }


def intelex(model: str, shape: tuple[int, int], classes: int) -> dict:
    from sklearnex import linear_model

    return {"auto": getattr(linear_model, model)()}


def pytorch(model: str, shape: tuple[int, int], classes: int) -> dict:
    from benchmarks import torch_baseline

    if not classes:
        return {"cholesky": torch_baseline.NormalEquations(float(model == RIDGE))}
    newton = {"newton": torch_baseline.Newton()} if classes == 2 else {}
    return {"lbfgs": torch_baseline.LBFGS(classes), **newton}


def installed(device: str) -> dict[str, Callable[..., dict]]:
    peers = {"scikit-learn": ("sklearn", scikit_learn), "glum": ("glum", glum)}
    peers["intelex"] = ("sklearnex", intelex)
    if device == "gpu":
        peers["PyTorch"] = ("torch", pytorch)
    return {name: ways for name, (module, ways) in peers.items() if find_spec(module)}
