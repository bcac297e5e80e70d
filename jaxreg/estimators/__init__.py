"""scikit-learn's interface to `fit`. Only this package imports scikit-learn."""

from jaxreg.estimators.logistic import LogisticRegression
from jaxreg.estimators.regression import LinearRegression, Ridge

__all__ = ["LinearRegression", "LogisticRegression", "Ridge"]

# A pickle names its class by module: the public one stays when files move.
for _name in __all__:
    globals()[_name].__module__ = "jaxreg"
