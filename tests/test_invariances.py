"""Every estimator through each kind of awkward data, against its own clean fit."""

import copy
import pickle
import pickletools

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import classification
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import jaxreg

EXACT = [
    jaxreg.LinearRegression(),
    jaxreg.Ridge(),
    jaxreg.Lasso(0.05),
    jaxreg.ElasticNet(0.05),
    jaxreg.LogisticRegression(),
    jaxreg.LogisticRegression(l1_ratio=0.5),
    jaxreg.LinearSVC(),
    jaxreg.LinearSVC(loss="hinge"),
]
SEARCHES = [
    jaxreg.RidgeCV(),
    jaxreg.LassoCV(alphas=3, cv=2),
    jaxreg.ElasticNetCV(alphas=3, cv=2),
    jaxreg.LogisticRegressionCV(Cs=[0.01, 1], cv=2),
]
DESCENTS = [
    jaxreg.SGDRegressor(random_state=0),
    jaxreg.SGDClassifier("log_loss", random_state=0),
]
EVERY = pytest.mark.parametrize("model", EXACT + SEARCHES + DESCENTS, ids=str)
SEEDS = range(3)


def table(seed):
    """Whole numbers, which every type holds, and whose squares overflow int8."""
    X, y = classification(120, 4, seed=seed)
    return (12 * X).round(), y


def scores(model, X, y, **options):
    model = clone(model).fit(X, y, **options)
    return np.asarray(getattr(model, "decision_function", model.predict)(X))


FORMS = {
    "offsets": lambda X: X + [1.7e9, -1e6, 0, 1e3],
    "float32": lambda X: (X + 4096).astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "uint8": lambda X: (X + 128).astype(np.uint8),
    "Fortran": np.asfortranarray,
    "read-only view": lambda X: np.broadcast_to(X.repeat(2, 1)[:, ::2], X.shape),
    "frame": lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"a": "Int16"}),
    "sparse": sparse.coo_array,
    "JAX": jnp.asarray,
    "reordered": lambda X: X[:, ::-1],
}


@EVERY
@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_x_changes_no_score(model, form):
    for X, y in map(table, SEEDS):
        assert_allclose(
            scores(model, FORMS[form](X), y), scores(model, X, y), atol=1e-3
        )


@pytest.mark.parametrize(
    "model",
    [
        jaxreg.LinearRegression(),
        jaxreg.Lasso(0),
        jaxreg.LogisticRegression(C=np.inf),
        jaxreg.RidgeCV(cv=2, standardize=True),
        jaxreg.LassoCV(alphas=3, cv=2, standardize=True),
        jaxreg.LogisticRegressionCV(Cs=[0.01, 1], cv=2, standardize=True),
        jaxreg.SGDRegressor(alpha=0, random_state=0),
    ],
    ids=str,
)
def test_units_change_no_score_unless_a_penalty_has_them(model):
    for X, y in map(table, SEEDS):
        found = scores(model, X * [1e-9, 1, 1e4, 1e12], y)
        assert_allclose(found, scores(model, X, y), atol=1e-5)


@pytest.mark.parametrize("model", EXACT, ids=str)
def test_weights_repeat_rows_and_zero_drops_one(model):
    weight = np.arange(120) % 3
    for X, y in map(table, SEEDS):
        repeated = clone(model).fit(X.repeat(weight, 0), y.repeat(weight))
        X[weight == 0] = 1e9
        assert_allclose(clone(model).fit(X, y, weight).coef_, repeated.coef_, atol=1e-5)


@EVERY
def test_lost_rank_is_shared_and_constants_get_nothing(model):
    for X, y in map(table, SEEDS):
        coef = clone(model).fit(np.c_[X, X[:, 0], np.full(120, 14.7)], y).coef_.ravel()
        assert abs(coef[5]) < 1e-9
        if not isinstance(model, jaxreg.Lasso | jaxreg.LassoCV):  # any share is optimal
            assert_allclose(coef[0], coef[4], atol=1e-4)


@pytest.mark.parametrize(
    "model", [*filter(is_classifier, EXACT + SEARCHES + DESCENTS)], ids=str
)
def test_any_labels_come_back(model):
    X, y = table(0)
    index = clone(model).fit(X, y).predict(X)
    for labels in map(np.array, (["no", "yes"], [False, True], [2**53, 2**53 + 1])):
        assert_array_equal(clone(model).fit(X, labels[y]).predict(X), labels[index])
    with pytest.raises(MemoryError, match="1,000,000 classes.*GiB.*regressor"):
        clone(model).fit(np.ones((10**6, 1)), np.arange(10**6))


@EVERY
def test_bad_input_is_named_and_loses_nothing(model):
    X, y = table(0)
    model, spoiled = clone(model).fit(X, y), np.where(np.arange(120) == 7, np.nan, 1)
    before = copy.deepcopy(vars(model))
    for cause, arguments, weight in [
        ("X contains NaN", (X * spoiled[:, None], y), None),
        ("X contains NaN", (X * spoiled[:, None], y), np.isfinite(spoiled)),
        ("y contains NaN", (X, y * spoiled), None),
        ("same number of rows", (X, y[1:]), None),
        ("negative", (X, y), -np.ones(120)),
        ("empty", (X[:0], y[:0]), None),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments, sample_weight=weight)
    np.testing.assert_equal(vars(model), before)


@EVERY
def test_a_pickle_holds_plain_data_and_no_rows(model):
    X, y = table(0)
    X += np.random.default_rng(0).random(X.shape)
    model = clone(model).fit(jnp.asarray(X), jnp.asarray(y))
    vars(model).pop("support_vectors_", None)
    saved = pickle.dumps(model, protocol=3)
    names = {name for op, name, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    assert {name.split()[0].split(".")[0] for name in names} == {"jaxreg", "numpy"}
    assert not any(name.startswith("jaxreg.") for name in names)
    for dtype in "f4", "f8":
        assert not any(row.tobytes() in saved for row in X.astype("f4").astype(dtype))
