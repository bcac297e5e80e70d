"""Each textbook objective is at its minimum where the matching estimator ends."""

import jax
import numpy as np
import pytest
from helpers import classification, regression
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import ElasticNet, Lasso, LinearSVC, LogisticRegression, Ridge, losses

M, LAMBDA, R = 40, 0.6, 0.3
X, NUMBERS = regression(M, 6)
LABELS = classification(M, 6)[1]


def total(z):
    return losses.squared(z, NUMBERS).sum()


def mse(z):
    return jaxreg.mean_squared_error(NUMBERS, z)


def log_loss(z):
    return losses.logistic(z, LABELS).sum()


@pytest.mark.parametrize(
    ("loss", "on_squares", "on_sizes", "model"),
    [
        (total, LAMBDA, 0, Ridge(alpha=2 * LAMBDA)),
        (total, 0, 20 * LAMBDA, Lasso(alpha=20 * LAMBDA / M)),
        (mse, 0, LAMBDA, Lasso(alpha=LAMBDA / 2)),
        (mse, (1 - R) * LAMBDA / 2, R * LAMBDA, ElasticNet(LAMBDA / 2, l1_ratio=R)),
        (mse, LAMBDA / 2, 0, Ridge(alpha=M * LAMBDA / 2)),
        (log_loss, 0, 0, LogisticRegression(C=np.inf)),
        (log_loss, LAMBDA / 2, 0, LogisticRegression(C=1 / LAMBDA)),
        (log_loss, LAMBDA / 2, 0, LogisticRegression(alpha=LAMBDA)),
    ],
)
def test_slopes_balance_the_penalty(loss, on_squares, on_sizes, model):
    model.fit(X, LABELS if loss is log_loss else NUMBERS)
    w, b = model.coef_.ravel(), model.intercept_
    slope, level = jax.grad(lambda w, b: loss(X @ w + b) + on_squares * w @ w, (0, 1))(
        w, b
    )
    assert_allclose(slope[w != 0], -on_sizes * np.sign(w[w != 0]), atol=1e-7)
    assert (np.abs(slope[w == 0]) <= on_sizes).all()
    assert_allclose(level, 0, atol=1e-7)


def test_the_perturbed_normal_equation_is_a_ridge_on_the_ones_too():
    ones = np.c_[np.ones(M), X]
    theta = np.linalg.solve(ones.T @ ones + LAMBDA * np.eye(7), ones.T @ NUMBERS)
    assert_allclose(Ridge(LAMBDA, fit_intercept=False).fit(ones, NUMBERS).coef_, theta)


def test_the_soft_margin_meets_its_dual():
    model = LinearSVC(loss="hinge", C=LAMBDA).fit(X, LABELS)
    w, signed = model.coef_[0], model.dual_coef_[0]
    primal = LAMBDA * losses.hinge(model.decision_function(X), LABELS).sum() + w @ w / 2
    dual = np.abs(signed).sum() - np.sum((signed @ model.support_vectors_) ** 2) / 2
    assert np.abs(signed).max() <= LAMBDA + 1e-10
    assert_allclose([signed.sum(), primal - dual], 0, atol=1e-8)


def test_the_elastic_net_runs_from_ridge_to_lasso():
    for ratio, end in (0, Ridge(M * LAMBDA / 2)), (1, Lasso(LAMBDA / 2)):
        for r in ratio, abs(ratio - 1e-9):
            net = ElasticNet(LAMBDA / 2, l1_ratio=r).fit(X, NUMBERS)
            assert_allclose(net.coef_, end.fit(X, NUMBERS).coef_, atol=1e-7)


def test_the_lasso_drops_useless_columns_and_ridge_shrinks_them():
    noise = np.random.default_rng(1).normal(size=(M, 4))
    both, y = np.c_[X[:, :2], noise], X[:, :2] @ [3, 2] + NUMBERS / 100
    assert list(Lasso(0.3).fit(both, y).coef_ != 0) == [True] * 2 + [False] * 4
    assert Ridge(0.3 * M).fit(both, y).coef_.all()


@pytest.mark.parametrize("model", [Ridge(10.0), Lasso(0.3)])
def test_penalised_fits_depend_on_units_unless_standardised(model):
    def gap(first, second):
        fits = [model.fit(each, NUMBERS).predict(each) for each in (first, second)]
        return np.abs(fits[0] - fits[1]).max()

    rescaled, scaler = X * np.geomspace(0.01, 100, 6), jaxreg.StandardScaler()
    assert gap(X, rescaled) > 0.1
    assert gap(scaler.fit_transform(X), scaler.fit_transform(rescaled)) < 1e-8
