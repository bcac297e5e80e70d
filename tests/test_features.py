from itertools import combinations, combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import jaxreg
from jaxreg import PolynomialFeatures, StandardScaler, features, r2_score

ROUTES = {
    "numpy": lambda f, X: f(X),
    "jax": lambda f, X: f(jnp.asarray(X)),
    "jit": lambda f, X: jax.jit(f)(X),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("n", [50, 100_000])
def test_standardising_survives_offsets_and_constants(route, n):
    X = regression(n, 4)[0] * [1e-12, 1, 30, 0] + [0, 1e4, 0, 0.1]
    X = X.astype(np.float32)
    Z = ROUTES[route](features.standardize, X)
    assert Z.dtype == np.float32
    assert isinstance(Z, jax.Array) == (route != "numpy")
    exact = X[:, :3].astype(float)
    # A trace without x64 cannot hold a mean of 1e4 to better than 5e-4.
    atol = 1e-3 if route == "jit" else 2e-6
    assert_allclose(Z[:, :3], (exact - exact.mean(0)) / exact.std(0), atol=atol)
    assert_array_equal(Z[:, 3], 0)


def test_the_scaler_skips_nan_and_adds_up_chunks():
    X = regression(90, 3)[0] + 1e9
    X[:40, 0] = X[50, 1] = np.nan
    weight = np.arange(90) % 3
    model = StandardScaler()
    for rows in np.split(np.arange(90), [30, 33]):
        model.partial_fit(X[rows], sample_weight=weight[rows])
    repeated = np.repeat(X, weight, axis=0) - 1e9
    assert_allclose(model.mean_ - 1e9, np.nanmean(repeated, axis=0), atol=1e-6)
    assert_allclose(model.var_, np.nanvar(repeated, axis=0), rtol=1e-6)
    assert_array_equal(model.n_samples_seen_, np.isfinite(repeated).sum(axis=0))
    assert_allclose(model.inverse_transform(model.transform(X)), X, rtol=1e-15)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("degree", [(0, 0), (0, 3), (2, 5)])
def test_products_come_in_order(route, interaction_only, degree):
    X = regression(3000, 4)[0]
    choose = combinations if interaction_only else combinations_with_replacement
    degrees = sorted({0, *range(degree[0], degree[1] + 1)})
    terms = [list(term) for each in degrees for term in choose(range(4), each)]
    model = PolynomialFeatures(degree, interaction_only=interaction_only).fit(X)
    expected = np.stack([X[:, term].prod(axis=1) for term in terms], axis=1)
    assert_allclose(ROUTES[route](model.transform, X), expected, rtol=1e-6)
    assert_array_equal(
        model.powers_, [np.bincount(t, minlength=4) if t else [0] * 4 for t in terms]
    )
    assert model.n_output_features_ == len(terms)


@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_integer_powers_do_not_wrap(array):
    assert features.polynomial(array([[100]], np.int8), 3)[0, 3] == 10**6


def test_a_huge_expansion_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"10 x 46,897,636,623,981 needs .* GiB"):
        PolynomialFeatures(10).fit_transform(np.ones((10, 100)))


def test_a_pipeline_keeps_feature_names():
    X, _ = regression(50, 2)
    frame, y = pd.DataFrame(X, columns=["a", "b"]), X[:, 0] * X[:, 1]
    steps = PolynomialFeatures(include_bias=False), StandardScaler()
    model = make_pipeline(*steps, jaxreg.LinearRegression())
    model.set_output(transform="pandas").fit(frame, y)
    assert list(model[-1].feature_names_in_) == ["a", "b", "a^2", "a b", "b^2"]
    assert_allclose(model.predict(frame), y)


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_metrics_take_weights_targets_and_any_units(array):
    y, guess = np.array([[1, 0], [2, 0], [4, 8]]), np.array([[1, 1], [2, 0], [5, 8]])
    options = {"sample_weight": [2, 1, 1], "multioutput": "raw_values"}
    assert_allclose(jaxreg.mean_squared_error(array(y), guess, **options), [0.25, 0.5])
    tiny = array(y * 1e-30), array(guess * 1e-30)
    assert_allclose(r2_score(*tiny, **options), [5 / 6, 23 / 24], rtol=1e-6)
    options["multioutput"] = "variance_weighted"
    assert_allclose(r2_score(array(y), guess, **options), 1 - 0.75 / 13.5, rtol=1e-6)
    flat = array(np.full(30, 0.1))
    assert (r2_score(flat, flat), r2_score(flat, flat + 1)) == (1, 0)
    assert (
        jaxreg.mean_squared_error(*(array(np.uint8([v])) for v in (200, 0))) == 40_000
    )


def test_metrics_name_bad_input():
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        r2_score([1, 2], [1, np.nan])
    with pytest.raises(ValueError, match="same number of rows"):
        r2_score([1, 2], [1])
