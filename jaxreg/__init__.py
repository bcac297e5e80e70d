"""Linear models in JAX: scikit-learn's estimators over one pure `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxreg import losses, penalties, solvers
from jaxreg.fitting import fit
from jaxreg.gradient_check import check_gradient
from jaxreg.running import Solution

if TYPE_CHECKING:
    from jaxreg.estimators import LinearRegression, LogisticRegression, Ridge

__version__ = "0.1.0"
__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "Solution",
    "check_gradient",
    "fit",
    "losses",
    "penalties",
    "solvers",
]


def __getattr__(name: str) -> Any:
    # Estimators load on first use, because importing scikit-learn is slow.
    if name in __all__:
        return getattr(import_module("jaxreg.estimators"), name)
    raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
