"""scikit-learn's interface to `fit`. Only this package imports scikit-learn."""

from jaxreg.estimators.curves import learning_curve
from jaxreg.estimators.lasso import ElasticNet, Lasso
from jaxreg.estimators.logistic import LogisticRegression
from jaxreg.estimators.preprocessing import PolynomialFeatures, StandardScaler
from jaxreg.estimators.regression import LinearRegression, Ridge
from jaxreg.estimators.search import (
    ElasticNetCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeCV,
)
from jaxreg.estimators.sgd import SGDClassifier, SGDRegressor
from jaxreg.estimators.svm import LinearSVC, kkt_violations

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PolynomialFeatures",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "StandardScaler",
    "kkt_violations",
    "learning_curve",
]

# A pickle names its class by module: the public one stays when files move.
for _name in __all__:
    globals()[_name].__module__ = "jaxreg"
