"""Dense, sparse, streamed and sharded data give the same fits."""

import re
import tracemalloc
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import classification, violation
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import jaxreg
from jaxreg import (
    Batches,
    ElasticNet,
    Lasso,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    Ridge,
    losses,
    penalties,
)
from jaxreg.data import inputs, stream
from jaxreg.data.sparse import SparseMatrix


@pytest.fixture(autouse=True)
def stay_sparse(monkeypatch):
    monkeypatch.setattr(inputs, "SMALL_FLOATS", 0)
    monkeypatch.setattr(stream, "SENT_FLOATS", 2000)


def table(k=2, n=600):
    X, y = classification(n, 8, k)
    X[:, 1:] *= np.abs(X[:, 1:]) > 0.8
    X[:, 0] += 1e4
    return X, y, np.random.default_rng(0).integers(0, 3, n) / 2


def in_batches(*arrays):
    parts = [np.split(each, [1, 1, 250]) for each in arrays]
    return (Batches(list(zip(*parts, strict=True))),)


def sharded(X, axis_type=jax.sharding.AxisType.Auto):
    mesh = jax.make_mesh((4,), ("rows",), (axis_type,), devices=jax.devices("cpu"))
    with jax.enable_x64(True):
        return jax.device_put(X, jax.NamedSharding(mesh, jax.P("rows")))


def sparse_on_device(X):
    return replace(SparseMatrix.of(sparse.csr_array(X)), device=jax.devices()[0])


KINDS = {
    "sparse": lambda X, *rest: (sparse.csr_array(X), *rest),
    "streamed": in_batches,
    "spread": jaxreg.spread,
}
MODELS = [
    (LinearRegression(), 2),
    (Ridge(3.0), 2),
    (Lasso(0.01), 2),
    (ElasticNet(0.01, fit_intercept=False), 2),
    (LogisticRegression(), 2),
    (LogisticRegression(), 3),
    (LogisticRegression(C=0.1, l1_ratio=1), 2),
    (LinearSVC(), 2),
    (LinearSVC(loss="hinge"), 2),
]


def scores(model, X):
    return X @ model.coef_.T + model.intercept_


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("model", "k"), MODELS, ids=str)
def test_every_kind_of_data_gives_the_dense_fit(model, k, kind):
    X, y, weight = table(k, 601)
    dense = clone(model).fit(X, y, weight)
    other = clone(model).fit(*KINDS[kind](X, y, weight))
    assert_allclose(scores(other, X), scores(dense, X), atol=2e-4)
    assert_array_equal(other.coef_ == 0, dense.coef_ == 0)


@pytest.mark.parametrize("loss", [losses.squared, losses.logistic])
def test_data_that_is_sent_to_a_device_in_parts(loss, monkeypatch):
    X, y, weight = table()
    fit = partial(jaxreg.fit, y=y, loss=loss, sample_weight=weight)
    dense = fit(X)
    monkeypatch.setattr("jaxreg.running.routed", lambda X, may_send: (X, None))
    sent = stream.Stream.to_device(X, jax.devices()[0])
    assert_allclose(fit(sent).coef, dense.coef, atol=1e-6)
    triplets = fit(sparse_on_device(X), solver=jaxreg.solvers.LBFGS(1e-7))
    assert_allclose(triplets.coef, dense.coef, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        jaxreg.RidgeCV(),
        jaxreg.RidgeCV(cv=3, standardize=True),
        jaxreg.LassoCV(alphas=5),
        jaxreg.LogisticRegressionCV(Cs=[0.01, 1], cv=2),
        jaxreg.SGDRegressor(random_state=0),
        jaxreg.SGDClassifier("log_loss", random_state=0, early_stopping=True),
    ],
    ids=str,
)
def test_searches_and_descent_on_sparse_data(model):
    X, y, _ = table()
    dense, other = clone(model).fit(X, y), clone(model).fit(sparse.csc_matrix(X), y)
    assert_allclose(scores(other, X), scores(dense, X), atol=1e-4)
    assert_allclose(other.predict(sparse.coo_array(X)), other.predict(X), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_path_on_every_kind(kind):
    X, y, _ = table()
    fits = jaxreg.path(*KINDS[kind](X, y), strengths=4)
    assert_allclose(fits.coef, jaxreg.path(X, y, 4).coef, atol=1e-6)


def test_descent_on_batches_comes_close_to_the_optimum():
    X, y, _ = table()
    model = jaxreg.SGDRegressor(random_state=0).fit(*in_batches(X, y))
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok", "bsr"])
def test_any_sparse_format_is_read_and_left_as_it_was(form):
    X, y, _ = table(n=60)
    halves = np.c_[X, X][:, ::-1] / 2  # unsorted, and each entry twice
    columns, ends = np.tile(np.arange(16)[::-1] % 8, 60), np.arange(61) * 16
    untidy = sparse.csr_array((halves.ravel(), columns, ends), X.shape)
    given = untidy.asformat(form)
    assert_allclose(Ridge().fit(given, y).coef_, Ridge().fit(X, y).coef_, atol=1e-9)
    if form == "csr":
        assert_array_equal(given.indices, np.tile(np.arange(16)[::-1] % 8, 60))


def wide(n, p, entries):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=entries / n / p, format="csr", rng=rng)
    return X, X @ rng.normal(size=p) + rng.normal(size=n) > 0


@pytest.mark.parametrize(
    ("model", "loss", "l1", "l2"),
    [
        (Ridge(), losses.squared, 0, 1),
        (LogisticRegression(), losses.logistic, 0, 1),
        (Lasso(1 / 40_000), losses.squared, 1, 0),
    ],
)
def test_a_wide_sparse_fit_is_optimal_and_small(model, loss, l1, l2):
    X, y = wide(40_000, 40_000, 200_000)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    w, z = model.coef_.ravel(), scores(model, X).ravel()
    slopes = (z if loss is losses.squared else 1 / (1 + np.exp(-z))) - y
    gradient = slopes @ X + l2 * w
    miss = np.where(w == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(w)))
    assert miss.max() < 1e-3
    assert abs(slopes.mean()) < 1e-6


def test_wide_sparse_least_squares_is_the_shortest_fit():
    X, y = wide(300, 3000, 9000)
    dense = LinearRegression().fit(X.toarray(), y).coef_
    assert_allclose(LinearRegression().fit(X, y).coef_, dense, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_softmax_on_wide_sparse_data(l1_ratio):
    X, y = wide(1100, 1700, 5000)[0], np.arange(1100) % 3
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    fitted, strengths = (
        (model.coef_.T, model.intercept_),
        (l1_ratio / 1100, (1 - l1_ratio) / 1100),
    )
    assert (
        violation(X.toarray(), np.eye(3)[y], fitted, losses.softmax, *strengths) < 1e-3
    )
    assert abs(model.intercept_.sum()) < 1e-12


def test_spread_keeps_the_names_of_columns():
    X, y, _ = table()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = Ridge().fit(*jaxreg.spread(frame, y))
    assert_allclose(model.predict(jaxreg.spread(frame, y)[0]), model.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_the_hinge_on_wide_sparse_data():
    X, y = wide(300, 3000, 9000)
    model, dense = (LinearSVC(loss="hinge").fit(each, y) for each in (X, X.toarray()))
    assert_allclose(scores(model, X), scores(dense, X), atol=2e-3)


def test_a_memory_map_is_read_in_place(tmp_path):
    X, y = classification(400_000, 50)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for model in Ridge(), LogisticRegression():
        expected = model.fit(X, y).predict(X)
        tracemalloc.start()
        found = model.fit(mapped, y).predict(mapped)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 2
        assert_allclose(found, expected, atol=1e-9)


def test_sources_that_cannot_be_read_again_are_refused():
    X, y, _ = table()
    assert_allclose(Ridge().fit(Batches(iter([(X, y)]))).coef_, Ridge().fit(X, y).coef_)
    with pytest.raises(ValueError, match="generator"):
        LogisticRegression().fit(Batches(iter([(X, y)])))
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="same order"):
        LogisticRegression().fit(Batches(lambda: [(X, rng.permutation(y))]))
    with pytest.raises(ValueError, match="in batch 1, contains NaN"):
        LogisticRegression().fit(Batches([(X, y), (X * np.nan, y)]))
    with pytest.raises(ValueError, match="first one's columns"):
        Ridge().fit(Batches([(X, y), (X[:, 1:], y)]))


@pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
def test_sharded_rows_are_fitted_where_they_lie(axis_type):
    X, y, _ = table()
    placed = sharded(X, getattr(jax.sharding.AxisType, axis_type))
    model = LogisticRegression(C=0.1, l1_ratio=1).fit(placed, y)
    fitted = model.coef_[0], model.intercept_[0]
    assert violation(X, y, fitted, losses.logistic, 10 / len(X)) < 1e-3
    assert_allclose(model.predict_proba(placed), model.predict_proba(X), atol=1e-6)
    assert_array_equal(model.predict(placed), model.predict(X))


@pytest.mark.parametrize(
    ("loss", "axis_type"), [(losses.squared, "Auto"), (losses.logistic, "Explicit")]
)
def test_only_sums_over_features_cross_between_devices(loss, axis_type):
    X, y, _ = table(n=40_000)
    X = sharded(X.astype(np.float32), getattr(jax.sharding.AxisType, axis_type))
    fit = jax.jit(partial(jaxreg.fit, loss=loss, penalty=penalties.l2(0.1)))
    program = fit.lower(X, y).compile().as_text()
    assert not re.search("all-gather|all-to-all|collective-permute", program)
    sums = re.findall(r"= (.*) all-reduce\(", program)
    sizes = re.findall(r"\d+", " ".join(re.findall(r"\[[\d,]*\]", " ".join(sums))))
    assert 0 < max(map(int, sizes)) <= 3 + 9
