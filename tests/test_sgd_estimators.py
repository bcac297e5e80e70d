import pickle
from functools import partial

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import classification, excess, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

from jaxreg import Ridge, SGDClassifier, SGDRegressor, losses

RATES = {
    "constant": lambda t: 0.02,
    "invscaling": lambda t: 0.02 / t**0.25,
    "optimal": lambda t: 1 / (50 * (t - 1) + 50**0.25),
}


@pytest.mark.parametrize("schedule", RATES)
def test_schedules_and_weights_mean_what_they_do_in_scikit_learn(schedule):
    X, y = regression(30, 2)
    X, weight, w, b = X / 3, 0.5 + np.arange(30) % 3 / 2, np.zeros(2), 0
    for t, i in enumerate(2 * list(range(30)), 1):
        slope, rate = weight[i] * (X[i] @ w + b - y[i]), RATES[schedule](t)
        alpha = 50 if schedule == "optimal" else 0.1
        w, b = w - rate * (slope * X[i] + alpha * w), b - rate * slope
    options = {"alpha": alpha, "eta0": 0.02, "shuffle": False, "tol": None}
    model = SGDRegressor(learning_rate=schedule, max_iter=2, **options)
    model.fit(X, y, sample_weight=weight)
    assert_allclose(np.r_[model.coef_, model.intercept_], [*w, b])
    online = SGDRegressor(learning_rate=schedule, **options)
    for rows in 2 * np.split(np.arange(30), [1, 12]):
        online.partial_fit(X[rows], y[rows], weight[rows])
    assert_allclose(online.coef_, w)
    assert online.t_ == model.t_ == 61


def test_the_adaptive_rate_comes_to_rest():
    X, y = regression(200, 3)
    model = SGDRegressor(learning_rate="adaptive", penalty=None, random_state=0)
    assert_allclose(model.fit(X, y).coef_, Ridge(0).fit(X, y).coef_, atol=5e-3)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_partial_fit_learns_raw_columns_across_pickles(rows, penalty):
    X, y = regression(600, 3)
    X, y = X * [1, 100, 1e5] + 1e6, y + 1e3
    model = SGDRegressor(penalty=penalty, random_state=0)
    for first in range(0, 600, rows):
        model.partial_fit(X[first : first + rows], y[first : first + rows])
        model = pickle.loads(pickle.dumps(model))
    assert 1 - model.score(X, y) < 1.05 * (1 - Ridge(0).fit(X, y).score(X, y))


def test_partial_fit_keeps_the_optimisers_state():
    X, y = regression(60, 3)
    options = {"optimizer": partial(optax.adam, 0.01), "shuffle": False, "tol": None}
    online = SGDRegressor(**options)
    for _ in range(3):
        online = pickle.loads(pickle.dumps(online.partial_fit(X, y)))
    assert_allclose(online.coef_, SGDRegressor(max_iter=3, **options).fit(X, y).coef_)


def test_partial_fit_takes_one_class_at_a_time_with_class_weights():
    X, y = classification(800, 2)
    model = SGDClassifier("log_loss", class_weight={1: 5.0}, random_state=0)
    for i in range(800):
        model.partial_fit(X[i : i + 1], y[i : i + 1], classes=[1, 0])
    fitted = model.coef_[0], model.intercept_[0]
    assert excess(X, y, fitted, losses.logistic, 0, 1.0 + 4 * y) < 0.01


def test_a_failed_partial_fit_changes_nothing():
    X, y = classification(50, 2)
    model = SGDClassifier().partial_fit(X, y, classes=[0, 1])
    before = pickle.dumps(model)
    for cause, arguments in {
        "NaN": (X * np.nan, y),
        "not among": (X, y + 1),
        "features": (X[:, :1], y),
        "were": (X, y, [0, 1, 2]),
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
@pytest.mark.parametrize(
    "loss", ["hinge", "log_loss", "squared_hinge", "modified_huber", "squared_error"]
)
def test_default_classifiers_fit_unscaled_tables_quietly(name, loss):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = SGDClassifier(loss, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    assert hasattr(model, "predict_proba") == (loss in ("log_loss", "modified_huber"))
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_log_loss_with_several_classes_is_softmax():
    X, y = classification(300, 3, k=3)
    model = SGDClassifier("log_loss", batch_size=None).fit(X, y)
    fitted = model.coef_.T, model.intercept_
    assert excess(X, np.eye(3)[y], fitted, losses.softmax, 1e-4) < 1e-12


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_early_stopping_on_given_rows(array):
    X, y = classification(300, 20)
    names = np.array(["no", "yes"])[y]
    model = SGDClassifier("log_loss", early_stopping=True, random_state=0)
    model.fit(array(X[:60]), names[:60], X_val=array(X[60:]), y_val=names[60:])
    loss = -model.predict_log_proba(X[60:])[np.arange(240), y[60:]].mean()
    assert_allclose(loss, model.history_.val_loss.min(), rtol=1e-5)
    assert len(model.history_.train_loss) == model.n_iter_


def test_its_own_split_is_stratified_and_never_trained_on():
    y = np.arange(100) < 20
    options = {"early_stopping": True, "fit_intercept": False, "random_state": 0}
    coef = SGDClassifier(**options).fit(np.eye(100), y).coef_[0]
    assert_array_equal(np.bincount(y[coef == 0]), [8, 2])


def test_warm_start_goes_on_from_the_last_fit():
    X, y = regression(50, 3)
    options = {"learning_rate": 0.01, "shuffle": False, "tol": None}
    model = SGDRegressor(warm_start=True, max_iter=1, **options).fit(X, y)
    start = model.coef_, model.intercept_
    twice = SGDRegressor(max_iter=2, **options).fit(X, y).coef_
    assert_allclose(model.fit(X, y).coef_, twice)
    assert_allclose(SGDRegressor(max_iter=1, **options).fit(X, y, *start).coef_, twice)


def test_verbose_shows_a_bar(capsys):
    SGDRegressor(verbose=1, max_iter=7, tol=None).fit(*regression(50, 3))
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"eta0": 5.0}, "diverged"),
        ({"learning_rate": "pa1"}, "learning_rate must"),
        ({"learning_rate": -1.0}, "learning_rate must"),
        ({"batch_size": 0}, "batch_size must"),
        ({"optimizer": "adam"}, "optimizer must"),
        ({"optimizer": optax.adam(0.1), "eta0": 0.1}, "own rate"),
        ({"loss": "hinge"}, "loss must"),
    ],
)
def test_settings_that_cannot_work_raise(options, cause):
    with pytest.raises(ValueError, match=cause):
        SGDRegressor(**options).fit(*regression(50, 3))


def test_validation_columns_must_match():
    X, y = regression(50, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        SGDRegressor().fit(frame, y, X_val=frame[list("cba")], y_val=y)
    with pytest.raises(ValueError, match="both"):
        SGDRegressor().fit(X, y, X_val=X)
