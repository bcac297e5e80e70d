"""Data as users hold it gives the same fit, and bad data gives its cause."""

import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import classification
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import jaxreg
from jaxreg import LinearRegression, LogisticRegression, Ridge, losses, penalties

MODELS = pytest.mark.parametrize("model", [LinearRegression, Ridge, LogisticRegression])


def shifted_by(offset):
    def move(X):
        raw = np.empty(X.nbytes + 128, np.uint8)
        start = -raw.ctypes.data % 64 + offset
        moved = raw[start : start + X.nbytes].view(X.dtype).reshape(X.shape)
        moved[:] = X
        return moved

    return move


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "aligned": shifted_by(0),
    "unaligned": shifted_by(56),
    "odd address": shifted_by(3),
    "int8": lambda X: X.astype(np.int8),
    "int64": lambda X: X.astype(np.int64),
    "float16": lambda X: X.astype(np.float16),
    "frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32"}),
    "jax": jnp.asarray,
    "bfloat16": lambda X: jnp.asarray(X, jnp.bfloat16),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [300, 200_003])
@pytest.mark.parametrize("model", [Ridge, LogisticRegression])
def test_any_form_of_the_same_values(model, n, form):
    X, y = classification(n, 7)
    X = np.round(20 * X)
    other, before = FORMS[form](X), X.copy()
    clean, fitted = model().fit(X, y), model().fit(other, y)
    tol = 1e-10 if fitted.coef_.dtype == np.float64 else 1e-5
    assert_allclose(fitted.coef_, clean.coef_, atol=tol * np.abs(clean.coef_).max())
    scores = (
        fitted.predict(other) if model is Ridge else fitted.decision_function(other)
    )
    assert_allclose(scores, (X @ clean.coef_.T + clean.intercept_).ravel(), atol=1e-4)
    assert_array_equal(np.asarray(other, float), before)


@pytest.mark.parametrize("model", [Ridge, LogisticRegression])
@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_float32_near_the_ends_of_its_range(model, size):
    X, y = classification(60_000, 6)
    expected = model(alpha=0).fit(X, y).coef_
    coef = model(alpha=0).fit(jnp.asarray(X * size, jnp.float32), y).coef_
    assert_allclose(coef * size, expected, atol=1e-4)


@MODELS
def test_whole_weights_repeat_rows(model):
    X, y = classification(200, 4, k=3)
    weight = np.arange(200) % 4
    repeated = model().fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(model().fit(X, y, weight).coef_, repeated.coef_, atol=1e-9)


def test_jax_input_gives_jax_results_on_its_device():
    X, y = classification(200, 4)
    X, y = jnp.asarray(X), jnp.asarray(y)
    solution = jaxreg.fit(X, y, loss=losses.logistic)
    model, ridge = LogisticRegression().fit(X, y), Ridge().fit(X, y)
    methods = model.predict, model.predict_proba, model.predict_log_proba, ridge.predict
    for result in (*solution[:4], *(method(X) for method in methods)):
        assert result.devices() == X.devices()
    for method in methods:
        assert_allclose(method(X), method(np.asarray(X)), atol=1e-5)
        assert_allclose(jax.jit(method)(X), method(X), atol=1e-5)
    assert isinstance(model.coef_, np.ndarray)
    assert model.score(X, y) == model.score(np.asarray(X), np.asarray(y))


def spoil(values, bad):
    values = np.array(values, float)
    values.flat[values.size // 2] = bad
    return values


@MODELS
@pytest.mark.parametrize("shape", [(60, 3), (80_000, 4), (10, 30)])
def test_bad_input_is_named_and_leaves_the_model_as_it_was(model, shape):
    X, y = classification(*shape)
    ones = np.ones(len(X))
    fitted = model().fit(X[:, :2], y)
    before = copy.deepcopy(vars(fitted))
    for cause, arguments in [
        (f"X contains NaN.*row {len(X) // 2}", (spoil(X, np.nan), y)),
        ("X contains NaN", (jnp.asarray(spoil(X, np.nan)), y)),
        ("X contains NaN", (spoil(X, np.nan), y, spoil(ones, 0))),
        ("X contains infinity", (spoil(X, -np.inf), y)),
        ("y contains NaN", (X, spoil(y, np.nan))),
        ("y contains NaN", (X, spoil(y, np.nan), spoil(ones, 0))),
        ("same number of rows", (X, y[1:])),
        ("same number of rows", (X, y, ones[1:])),
        ("empty", (X[:0], y[:0])),
        ("must be 2-D", (X[:, 0], y)),
        ("negative", (X, y, spoil(ones, -1))),
        ("sample_weight contains NaN", (X, y, spoil(ones, np.nan))),
        ("weight is zero", (X, y, 0 * ones)),
        ("masked", (np.ma.masked_greater(X, 0), y)),
        ("Complex", (X + 1j, y)),
        ("dates", (X.astype(int).astype("datetime64[s]"), y)),
        ("only numbers", (pd.DataFrame(X).assign(name="a"), y)),
    ]:
        with pytest.raises(ValueError, match=cause):
            fitted.fit(*arguments)
    with pytest.raises(TypeError, match="sparse"):
        fitted.fit(X, sparse.csr_array(y[:, None]))
    np.testing.assert_equal(vars(fitted), before)


@MODELS
def test_bad_input_to_predict_is_named(model):
    X, y = classification(60, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        model().fit(frame, y).predict(frame[list("cba")])
    fitted = model().fit(X, y)
    fitted.coef_ *= 0  # a product must not skip the columns that it has no use for
    for convert in (np.asarray, jnp.asarray):
        with pytest.raises(ValueError, match="NaN"):
            fitted.predict(convert(spoil(X, np.nan)))
    with pytest.raises(ValueError, match="3 features"):
        fitted.predict(X[:, :2])


def test_misuse_of_fit_is_named():
    X, y = classification(60, 3, k=3)
    for cause, options in [
        ("between 0 and 1", {"loss": losses.logistic}),
        ("rows x classes", {"loss": losses.softmax}),
        ("one value per row", {"loss": lambda z, y: jnp.mean((z - y) ** 2)}),
        ("finite at a score of 0", {"loss": lambda z, y: jnp.log(z)}),
        ("negative", {"penalty": penalties.l2(-1)}),
        ("one per feature", {"penalty": penalties.l2([1, 2])}),
        ("closed form", {"loss": jnp.subtract, "solver": jaxreg.solvers.ClosedForm()}),
        ("penalties.l2", {"penalty": 0.1}),
        ("solvers.Newton", {"solver": "lbfgs"}),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            jaxreg.fit(X, y, **options)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("model", [Ridge, LogisticRegression])
def test_a_large_fit_needs_under_a_quarter_of_x(model, order):
    X, y = classification(400_000, 100)
    X = np.asarray(X + 100, order=order)
    model().fit(X, y)
    with threadpool_limits(2):
        tracemalloc.start()
        model().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_threads_agree_and_give_the_blas_its_threads_back():
    X, y = classification(50_000, 10)
    before, alone = threadpool_info(), LogisticRegression().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: LogisticRegression().fit(X, y), range(8)):
            assert_array_equal(model.coef_, alone.coef_)
    assert threadpool_info() == before
