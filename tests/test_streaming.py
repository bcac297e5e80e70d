"""`partial_fit` of the exact regressors is the fit of all rows so far."""

import pickle

import numpy as np
import pytest
from helpers import regression
from numpy.testing import assert_allclose
from sklearn.base import clone

from jaxreg import ElasticNet, Lasso, LinearRegression, Ridge

MODELS = pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(2.0),
        Lasso(0.05),
        ElasticNet(0.05),
        Ridge(fit_intercept=False),
    ],
    ids=str,
)


@MODELS
def test_any_chunks_give_the_fit_of_all_rows(model):
    X, y = regression(400, 5)
    X[:, 0] += np.linspace(0, 50, 400)
    X[:, 1] = 1.7e9 * model.fit_intercept + 1000 * X[:, 1]
    weight, online = 1.0 + np.arange(400) % 3, clone(model)
    for start, stop in (0, 1), (1, 2), (2, 30), (30, 31), (31, 400):
        online.partial_fit(X[start:stop], y[start:stop], weight[start:stop])
        online = pickle.loads(pickle.dumps(online))
        whole = clone(model).fit(X[:stop], y[:stop], weight[:stop])
        assert_allclose(online.predict(X[:stop]), whole.predict(X[:stop]), atol=1e-6)
        assert_allclose(online.coef_, whole.coef_, atol=1e-6)


def test_collinear_columns_and_several_targets():
    X, y = regression(90, 3)
    X, y, model = np.c_[X, X[:, 0] - X[:, 1]], np.c_[y, y**2], LinearRegression()
    for part in np.split(np.arange(90), 9):
        model.partial_fit(X[part], y[part])
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-9)


def test_its_size_does_not_grow_with_the_rows():
    X, y = regression(1000, 5)
    model = Ridge().partial_fit(X, y).partial_fit(X, y)
    size = len(pickle.dumps(model))
    for _ in range(10):
        model.partial_fit(X, y)
    assert len(pickle.dumps(model)) == size < 3000


@MODELS
def test_a_bad_chunk_leaves_the_model_as_it_was(model):
    X, y = regression(30, 3)
    model = clone(model).partial_fit(X, y)
    before = pickle.dumps(model)
    for cause, chunk in [
        ("X contains NaN", (X * np.nan, y)),
        ("y contains infinity", (X, y + np.inf)),
        ("X contains NaN", (X * np.nan, y, np.zeros(30))),
        ("3 features", (X[:, :2], y)),
        ("as before", (X, np.c_[y, y])),
        ("negative", (X, y, -np.ones(30))),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*chunk)
    assert pickle.dumps(model) == before


def test_rows_given_to_fit_are_not_quietly_dropped():
    X, y = regression(30, 3)
    with pytest.raises(AttributeError, match="first rows to partial_fit"):
        Ridge().fit(X, y).partial_fit(X, y)
