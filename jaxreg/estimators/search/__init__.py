"""Estimators that choose their penalty by cross-validation."""

from jaxreg.estimators.search.lasso import ElasticNetCV, LassoCV
from jaxreg.estimators.search.logistic import LogisticRegressionCV
from jaxreg.estimators.search.ridge import RidgeCV

__all__ = ["ElasticNetCV", "LassoCV", "LogisticRegressionCV", "RidgeCV"]
