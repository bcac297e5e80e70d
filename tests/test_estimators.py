import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import classification, distance, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxreg import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    LogisticRegressionCV,
    PolynomialFeatures,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
    StandardScaler,
    losses,
)

MODELS = [LinearRegression, Ridge, LogisticRegression, SGDRegressor, SGDClassifier]
MODELS += [
    Lasso,
    ElasticNet,
    LinearSVC,
    RidgeCV,
    LassoCV,
    ElasticNetCV,
    LogisticRegressionCV,
]
SHORT_GRIDS = {
    LassoCV: {"alphas": 5},
    ElasticNetCV: {"alphas": 5},
    LogisticRegressionCV: {"Cs": [0.1, 1], "cv": 2},
}
TRANSFORMERS = [StandardScaler, PolynomialFeatures]


def excused(estimator):
    if not type(estimator).__name__.startswith("SGD"):
        return {}
    checks = (
        f"check_sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse")
    )
    return dict.fromkeys(checks, "repeats reshuffle rows")


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [model(**SHORT_GRIDS.get(model, {})) for model in MODELS + TRANSFORMERS],
    expected_failed_checks=excused,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
def test_every_parameter_of_scikit_learn_is_accepted(model):
    home = svm if model is LinearSVC else linear_model
    theirs = getattr(home, model.__name__)().get_params()
    assert set(theirs) <= set(model().get_params())


@pytest.mark.parametrize("model", [LinearRegression, Ridge, Lasso])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_shapes_are_scikit_learns(model, targets, fit_intercept):
    X, y = regression(30, 3)
    y = np.resize(y, (30, *targets))
    ours = model(fit_intercept=fit_intercept).fit(X, y)
    theirs = getattr(linear_model, model.__name__)(fit_intercept=fit_intercept).fit(
        X, y
    )
    assert ours.coef_.shape == theirs.coef_.shape
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert ours.predict(X).shape == theirs.predict(X).shape


def test_ridge_takes_an_alpha_per_target():
    X, y = regression(50, 4)
    y, alphas = np.c_[y, -y, y**2], [1.0, 30.0, 1.0]
    model = Ridge(alpha=alphas).fit(X, y)
    for i, alpha in enumerate(alphas):
        fitted = model.coef_[i], model.intercept_[i]
        assert distance(X, y[:, i], fitted, losses.squared, alpha / 50) < 1e-12


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris", "digits"])
def test_real_unscaled_data_reaches_the_optimum(name, C):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = LogisticRegression(C=C).fit(X, y)
    k, n = len(model.classes_), len(X)
    residual = (model.predict_proba(X) - np.eye(k)[y])[:, k == 2 :]
    gradient = residual.T @ (X - X.mean(axis=0)) + model.coef_ / C
    size = np.abs(residual).T @ np.abs(X - X.mean(axis=0))
    assert np.linalg.norm(gradient) < 1e-4 * np.linalg.norm(size)
    assert_allclose(residual.sum(axis=0) / n, 0, atol=1e-6)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-1.0, 1.0]),
        np.array([2**53, 2**53 + 1]),
        np.array([3, 7], object),
        pd.array(["a", "b"], "category"),
        pd.array([False, True], "boolean"),
    ],
)
def test_labels_come_back_as_given(labels):
    X, y = classification(100, 3)
    index = LogisticRegression().fit(X, y).predict(X)
    model = LogisticRegression().fit(X, pd.Series(labels[y]))
    assert list(model.classes_) == list(labels)
    for rows in (X, jnp.asarray(X)):
        assert model.predict(rows).tolist() == list(labels[index])


def test_a_class_of_one_row_is_found():
    X, y = classification(5000, 3)
    y[1] = -5
    assert_array_equal(LogisticRegression().fit(X, y).classes_, [-5, 0, 1])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([1, 1, 1], "one class"),
        ([0.5, 1.0, 2.0], "continuous"),
        (["a", None, "b"], "missing"),
        (["a", np.nan, "b"], "missing"),
        (pd.Series(["a", pd.NA, "b"]), "missing"),
    ],
)
def test_bad_labels_are_named(y, cause):
    with pytest.raises(ValueError, match=cause):
        LogisticRegression().fit(np.eye(3), y)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weights_multiply_sample_weights(class_weight):
    X, y = classification(200, 3, k=3)
    weight = 1.0 + np.arange(200) % 3
    totals = np.bincount(y, weight)
    factors = totals.mean() / totals if class_weight == "balanced" else [3, 1, 0.5]
    both = weight * np.take(factors, y)
    model = LogisticRegression(class_weight=class_weight).fit(X, y, weight)
    fitted = model.coef_.T, model.intercept_
    assert (
        distance(X, np.eye(3)[y], fitted, losses.softmax, 1 / both.sum(), both) < 1e-8
    )
    assert_allclose(model.intercept_.sum(), 0, atol=1e-9)


def test_a_class_of_no_weight_has_no_probability():
    X, y = classification(200, 3, k=4)
    model = LogisticRegression().fit(X, y, y != 1)
    without = LogisticRegression().fit(X[y != 1], y[y != 1])
    assert_allclose(
        model.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, 1)
    )
    with pytest.raises(ValueError, match="two classes"):
        LogisticRegression().fit(X, y, y == 1)


def test_ways_of_stating_the_penalty_agree():
    X, y = classification(100, 3)

    def coef(**options):
        return LogisticRegression(**options).fit(X, y).coef_

    assert_array_equal(coef(C=4), coef(alpha=0.25))
    assert_array_equal(coef(C=4), coef(C=4, solver="saga", dual=True))
    assert_array_equal(coef(C=np.inf), coef(penalty=None))
    assert_array_equal(coef(C=np.inf), coef(alpha=0))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LogisticRegression(C=2, alpha=2), "conflict"),
        (LogisticRegression(None, C=2), "conflict"),
        (LogisticRegression(C=0), "C must"),
        (LogisticRegression("l1", l1_ratio=0.5), "conflict"),
        (ElasticNet(l1_ratio=2), "l1_ratio must"),
        (Lasso(penalty_factor=[1, 1, 1]), "one per feature"),
        (LinearSVC("l1", "hinge"), "needs loss="),
        (LinearSVC(multi_class="crammer_singer"), "multi_class must"),
        (LogisticRegression(tol=-1), "tol must"),
        (LogisticRegression(solver="fast"), "solver must"),
        (LogisticRegression(class_weight="even"), "class_weight must"),
        (LogisticRegression(class_weight={0: -1}), "negative"),
        (Ridge(alpha=-1), "negative"),
        (Ridge(alpha=[1, 2]), "one per target"),
        (LinearRegression(fit_intercept="no"), "fit_intercept must"),
    ],
)
def test_parameters_that_cannot_be_honoured_raise(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*classification(30, 2))


def test_warnings_name_their_cause():
    X, y = classification(100, 2)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        LogisticRegression(max_iter=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="No optimum"):
        model = LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize("k", [2, 3])
def test_warm_start_resumes(k, capsys):
    X, y = classification(100, 2, k)
    model = LogisticRegression(warm_start=True, verbose=1).fit(X, y)
    assert model.n_iter_ > 1
    assert model.fit(X, y).n_iter_ == 1
    assert "CONVERGED" in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/*.pickle")))
def test_models_saved_by_each_release_still_predict(path):
    """Each file holds X, and fitted models with the predictions that they gave."""
    X, saved = pickle.loads(path.read_bytes())
    for model, predictions in saved:
        apply = model.predict if hasattr(model, "predict") else model.transform
        assert_allclose(apply(X), predictions)
        assert pickle.loads(pickle.dumps(model)).get_params() == model.get_params()
        if hasattr(model, "rows_seen_"):  # rows that it fits exactly move it little
            assert_allclose(
                model.partial_fit(X, predictions).predict(X), predictions, atol=0.1
            )
