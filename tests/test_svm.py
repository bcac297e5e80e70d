import jax
import numpy as np
import pytest
from helpers import classification, features
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC

import jaxreg
from jaxreg import LinearSVC, kkt_violations, losses, penalties


def separable(n, p, seed=0):
    X, rng = features(n, p, seed)
    return X, X @ rng.normal(size=p) > 0.2


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("shape", [(200, 5), (6000, 8), (40, 300)])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_weighted_fits_meet_the_kkt_conditions(loss, shape, C):
    X, y = classification(*shape)
    weight = np.arange(len(X)) % 3
    model = LinearSVC(loss=loss, C=C, class_weight={0: 2.0}).fit(X + 100, y, weight)
    assert max(kkt_violations(model, X + 100, y, weight)) < 1e-4


def test_the_kkt_report_sees_a_wrong_fit():
    X, y = classification(100, 3)
    model = LinearSVC(loss="hinge").fit(X, y)
    model.coef_ = model.coef_ * 1.5
    report = kkt_violations(model, X, y)
    assert min(report.stationarity, report.complementary_slackness) > 1e-3
    assert report.balance < 1e-9


def test_the_hinge_has_the_attributes_of_svc():
    X, y = classification(120, 4)
    ours = LinearSVC(loss="hinge", C=0.5).fit(X, y)
    theirs = SVC(kernel="linear", C=0.5, tol=1e-9).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    for name in "coef_", "intercept_", "dual_coef_", "support_vectors_", "n_support_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4)


@pytest.mark.parametrize("shape", [(100, 3), (20_000, 10), (30, 100)])
def test_the_hard_margin_leaves_no_row_inside(shape):
    X, y = separable(*shape)
    assert max(kkt_violations(LinearSVC(C=np.inf).fit(X, y), X, y)) < 1e-6


def test_the_hard_margin_on_real_unscaled_columns():
    X, y = load_breast_cancer(return_X_y=True)
    assert max(kkt_violations(LinearSVC(C=np.inf).fit(X, y), X, y)) < 1e-6


@pytest.mark.parametrize("shape", [(100, 3), (5000, 10), (30, 100)])
def test_overlapping_classes_have_no_hard_margin(shape):
    X, y = separable(*shape)
    with pytest.raises(ValueError, match="overlap"):
        LinearSVC(C=np.inf).fit(np.r_[X, X[:1]], np.r_[y, ~y[:1]])


def test_several_classes_are_each_against_the_rest():
    X, y = classification(150, 4, k=3)
    model = LinearSVC(loss="hinge").fit(X, y)
    for label, coef in enumerate(model.coef_):
        assert_allclose(coef, LinearSVC(loss="hinge").fit(X, y == label).coef_[0])
    assert model.margin_.shape == (3,)


def test_the_l1_penalty_balances_the_squared_hinge():
    X, y = classification(200, 10)
    model, t = LinearSVC("l1", C=0.02).fit(X, y), 2 * y - 1
    w = model.coef_[0]
    pull = 0.04 * (t * np.maximum(1 - t * model.decision_function(X), 0)) @ X
    assert 0 < np.count_nonzero(w) < 10
    assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=1e-3)
    assert np.abs(pull[w == 0]).max() <= 1


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_fit_takes_both_losses_under_vmap(loss):
    X, y = classification(100, 4)

    def coef(C):
        penalty = penalties.l2(1 / (100 * C))
        return jaxreg.fit(X, y, loss=getattr(losses, loss), penalty=penalty).coef

    expected = [LinearSVC(loss=loss, C=C).fit(X, y).coef_[0] for C in (0.1, 10)]
    assert_allclose(jax.vmap(coef)(np.array([0.1, 10])), expected, atol=1e-3)
