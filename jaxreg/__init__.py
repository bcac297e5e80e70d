"""Linear models in JAX: scikit-learn's estimators over one pure `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxreg import features, losses, metrics, penalties, plots, solvers
from jaxreg.data.batches import Batches
from jaxreg.data.spreading import spread
from jaxreg.fitting import fit
from jaxreg.gradient_check import check_gradient
from jaxreg.inference import Inference
from jaxreg.metrics import mean_squared_error, r2_score, root_mean_squared_error
from jaxreg.paths import enet_path, lasso_path, path
from jaxreg.running import Solution
from jaxreg.selection.results import CrossValidation, LearningCurve
from jaxreg.solvers.result import History

if TYPE_CHECKING:
    from jaxreg.estimators import (
        ElasticNet,
        ElasticNetCV,
        Lasso,
        LassoCV,
        LinearRegression,
        LinearSVC,
        LogisticRegression,
        LogisticRegressionCV,
        PolynomialFeatures,
        Ridge,
        RidgeCV,
        SGDClassifier,
        SGDRegressor,
        StandardScaler,
        kkt_violations,
        learning_curve,
    )

__version__ = "0.1.0"
__all__ = [
    "Batches",
    "CrossValidation",
    "ElasticNet",
    "ElasticNetCV",
    "History",
    "Inference",
    "Lasso",
    "LassoCV",
    "LearningCurve",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PolynomialFeatures",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "Solution",
    "StandardScaler",
    "check_gradient",
    "enet_path",
    "features",
    "fit",
    "kkt_violations",
    "lasso_path",
    "learning_curve",
    "losses",
    "mean_squared_error",
    "metrics",
    "path",
    "penalties",
    "plots",
    "r2_score",
    "root_mean_squared_error",
    "solvers",
    "spread",
]


def __getattr__(name: str) -> Any:
    # Estimators load on first use, because importing scikit-learn is slow.
    if name in __all__:
        return getattr(import_module("jaxreg.estimators"), name)
    raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
