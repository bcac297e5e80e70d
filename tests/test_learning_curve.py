"""Each point of a learning curve is the error of a separate fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import classification, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import jaxreg
from jaxreg import PolynomialFeatures, StandardScaler, learning_curve


def expanded(model, degree=2):
    products = PolynomialFeatures(degree, include_bias=False)
    return make_pipeline(products, StandardScaler(), model)


def separately(model, X, y, size, error):
    with warnings.catch_warnings(action="ignore"):
        model = clone(model).fit(X[:size], y[:size])
    return error(model, X[:size], y[:size]), error(model, X[-30:], y[-30:])


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def class_error(model, X, y):
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return 1 - model.score(X, y)


@pytest.mark.parametrize(
    "model",
    [
        jaxreg.LinearRegression(),
        jaxreg.Ridge(3.0, fit_intercept=False),
        jaxreg.Lasso(0.05, positive=True),
        expanded(jaxreg.Ridge()),
        expanded(jaxreg.ElasticNet(0.1)),
        jaxreg.SGDRegressor(max_iter=3, tol=None, random_state=0),
    ],
    ids=str,
)
def test_regression_points_equal_separate_fits(model):
    X, y = regression(130, 3)
    X = X * [1, 50, 0.1] + [0, 200, 0]
    X[:40, 2] = 0.3  # constant in the first prefixes
    curve = learning_curve(model, X[:100], y[:100], X[100:], y[100:])
    assert_array_equal(curve.sizes, np.arange(1, 101))
    for size in (1, 2, 3, 4, 5, 9, 12, 40, 41, 77, 99, 100):
        found = curve.train_error[size - 1], curve.val_error[size - 1]
        assert_allclose(
            found, separately(model, X, y, size, rmse), rtol=1e-5, atol=1e-7
        )


@pytest.mark.parametrize(
    ("model", "k"),
    [
        (jaxreg.LogisticRegression(), 2),
        (make_pipeline(StandardScaler(), jaxreg.LogisticRegression(C=0.3)), 3),
        (jaxreg.LinearSVC(), 3),
        (jaxreg.LogisticRegression(l1_ratio=1), 2),
    ],
    ids=str,
)
def test_class_points_equal_separate_fits(model, k):
    X, y = classification(130, 3, k)
    y[:4] = 1
    X, y = X * [1, 5, 0.3], np.array(["a", "b", "c"])[y]
    curve = learning_curve(model, X[:100], y[:100], X[100:], y[100:])
    for size in (15, 50, 51, 99, 100):
        found = curve.train_error[size - 1], curve.val_error[size - 1]
        assert_allclose(found, separately(model, X, y, size, class_error), rtol=1e-5)
    cost = -np.log(np.finfo(float).eps) if curve.metric == "log loss" else 1
    assert_allclose(curve.val_error[:4], cost * np.mean(y[100:] != "b"))
    assert_array_equal(curve.train_error[:4], 0)


def test_by_default_a_fifth_is_held_out_and_sizes_are_spread(capsys):
    X, y = regression(50_000, 2)
    curve = learning_curve(jaxreg.Ridge(), pd.DataFrame(X), pd.Series(y), verbose=True)
    assert (len(curve.sizes), curve.sizes[0], curve.sizes[-1]) == (2000, 1, 40_000)
    assert_allclose([curve.train_error[-2], curve.val_error[-2]], 1, atol=0.02)
    assert "2000/2000" in capsys.readouterr().err


def test_sizes_keep_their_order_and_too_few_rows_for_the_folds_give_nan():
    X, y = regression(50, 2)
    curve = learning_curve(jaxreg.LassoCV(alphas=3), X, y, sizes=[30, 2, 10])
    assert_array_equal(curve.sizes, [30, 2, 10])
    assert_array_equal(np.isnan(curve.val_error), [False, True, False])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": [0, 3]}, "from 1 to 16"),
        ({"sizes": [0.5]}, "whole numbers"),
        ({"X_val": np.ones((3, 2))}, "both"),
        ({"X_val": np.full((3, 2), np.nan), "y_val": np.ones(3)}, "NaN"),
        ({"metric": "log loss"}, "metric must"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        learning_curve(jaxreg.Ridge(), *regression(20, 2), **options)


def parabola(n):
    """The noise has a standard deviation of 1."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, n)
    return x[:, None], x**2 + x + rng.normal(size=n)


def test_polynomials_fit_curves_but_overfit_and_a_penalty_reduces_that():
    """C14."""
    X, y = parabola(1025)

    def errors(model):
        curve = learning_curve(model, X[:25], y[:25], X[25:], y[25:], [25])
        return curve.train_error[0], curve.val_error[0]

    line, two, many = (
        errors(expanded(jaxreg.LinearRegression(), d)) for d in (1, 2, 15)
    )
    penalised = errors(expanded(jaxreg.Ridge(), 15))
    assert many[0] < two[0] < line[0]
    assert two[1] < line[1] / 2
    assert many[1] > 2 * penalised[1]


def test_more_rows_do_not_cure_underfitting_but_features_do():
    """C15. A line misses x², whose standard deviation is √7.2 on (-3, 3)."""
    X, y = parabola(20_000)
    line = learning_curve(jaxreg.LinearRegression(), X, y, sizes=[200, 16_000])
    curve = learning_curve(expanded(jaxreg.LinearRegression()), X, y, sizes=[200])
    assert_allclose(line.val_error, (7.2 + 1) ** 0.5, rtol=0.04)
    assert_allclose(curve.val_error, 1, rtol=0.04)
