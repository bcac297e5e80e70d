"""L1 and elastic-net fits against their optimality conditions."""

import jax
import numpy as np
import pytest
from helpers import classification, huber, poisson, regression, shortest, violation
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import jaxreg
from jaxreg import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
    losses,
    penalties,
)
from jaxreg.solvers import ProximalNewton

COLUMNS = {
    "tall": ((20_000, 12), lambda X: X),
    "wide": ((60, 2500), lambda X: X),
    "unscaled": ((200, 12), lambda X: X * np.geomspace(1e-3, 1e4, 12) + 1e5),
    "collinear": ((200, 12), lambda X: X[:, :1] + 1e-3 * X),
    "duplicated": ((200, 12), lambda X: np.c_[X, X[:, :6], -X[:, :2], 0 * X[:, 0]]),
}


def largest(X, y):
    return np.abs((y - y.mean(axis=0)).T @ X).max() / len(X)


def fitted(model):
    return np.squeeze(model.coef_.T), np.squeeze(model.intercept_)


@pytest.mark.parametrize("share", [0.3, 1e-3])
@pytest.mark.parametrize("kind", COLUMNS)
def test_defaults_meet_each_condition(kind, share):
    shape, change = COLUMNS[kind]
    X, y = regression(*shape)
    X, labels = change(X), y > np.median(y)
    a = share * largest(X, y)
    for ratio in 1.0, 0.5:
        model = ElasticNet(a, l1_ratio=ratio).fit(X, y)
        strengths = a * ratio, a * (1 - ratio)
        assert violation(X, y, fitted(model), losses.squared, *strengths) < 1e-3
        assert model.kkt_violation_ < 1e-3
    a = share * largest(X, labels)
    model = LogisticRegression(alpha=a * len(X), l1_ratio=1).fit(X, labels)
    assert violation(X, labels, fitted(model), losses.logistic, a) < 1e-3


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("name", ["squared", "softmax", "poisson", "huber"])
def test_any_smooth_loss_with_either_inner_solver(fit, name, parallel):
    X, y = classification(150, 8, k=3)
    loss = {"poisson": poisson, "huber": huber}.get(name) or getattr(losses, name)
    y, weight = np.eye(3)[y] if name == "softmax" else 2.0 * y, np.arange(150) % 3.0
    options = {"loss": loss, "solver": ProximalNewton(parallel=parallel)}
    penalty = penalties.elastic_net(0.1, 0.8)
    solution = fit(X, y, penalty=penalty, sample_weight=weight, **options)
    assert solution.converged
    assert (solution.coef == 0).any()
    assert violation(X, y, solution, loss, 0.08, 0.02, weight) < 1e-3


@pytest.mark.parametrize("shape", [(100, 10), (30, 200)])
def test_vmap_over_penalties_in_float32(shape):
    X, y = regression(*shape)
    strengths = largest(X, y) * np.array([1.1, 0.3, 0.03])
    batch = jax.vmap(lambda a: jaxreg.fit(X, y, penalty=penalties.l1(a)))(strengths)
    assert batch.converged.all()
    assert not batch.coef[0].any()
    for i, a in enumerate(strengths):
        one = batch.coef[i], batch.intercept[i]
        assert violation(X, y, one, losses.squared, a) < 1e-3


def test_the_duality_gap_bounds_the_distance_from_the_minimum():
    X, y = regression(50, 400)

    def objective(fit):
        return (
            np.mean((X @ fit.coef + fit.intercept - y) ** 2) / 2 + abs(fit.coef).sum()
        )

    solvers = ProximalNewton(max_iter=1), ProximalNewton(1e-9)
    rough, best = (jaxreg.fit(X, y, penalty=penalties.l1(1), solver=s) for s in solvers)
    assert 0 < objective(rough) - objective(best) <= rough.gap
    assert best.gap < 1e-9 * objective(best)


@pytest.mark.parametrize("shape", [(50, 5), (10, 30)])
def test_no_penalty_is_least_squares(shape):
    X, y = regression(*shape)
    assert_allclose(Lasso(alpha=0).fit(X, y).coef_, shortest(X, y))


@pytest.mark.parametrize("shape", [(80, 10), (40, 400)])
def test_factors_weights_signs_and_targets(shape):
    X, y = regression(*shape)
    factor, weight = np.arange(shape[1]) % 30 / 10, np.arange(shape[0]) % 3
    model = Lasso(0.2, penalty_factor=factor, positive=True)
    model.fit(X, np.c_[y, X[:, 3] - y], weight)
    assert model.coef_.min() == 0
    for i, target in enumerate([y, X[:, 3] - y]):
        one = model.coef_[i], model.intercept_[i]
        assert (
            violation(X, target, one, losses.squared, factor / 5, 0, weight, 1) < 1e-4
        )


def test_a_factor_of_zero_frees_a_feature():
    X, y = regression(80, 4)
    coef = Lasso(100, penalty_factor=[1, 0, 1, 1]).fit(X, y).coef_
    assert_allclose(coef, [0, *shortest(X[:, 1:2], y), 0, 0])


@pytest.mark.parametrize(
    ("model", "alpha"),
    [(LinearRegression(positive=True), 0), (Ridge(9, positive=1), 9)],
)
def test_positive_least_squares(model, alpha):
    X, y = regression(80, 8)
    rows = np.r_[X - X.mean(axis=0), alpha**0.5 * np.eye(8)]
    expected = nnls(rows, np.r_[y - y.mean(), np.zeros(8)])[0]
    assert_allclose(model.fit(X, y).coef_, expected, rtol=1e-7)


def test_a_warm_start_has_little_left_to_do():
    X, y = regression(50, 600)
    model = Lasso(0.1, warm_start=True).fit(X, y)
    assert model.n_iter_ > 2
    assert model.fit(X, y).n_iter_ <= 1


@pytest.mark.parametrize("shape", [(100, 8), (30, 300)])
@pytest.mark.parametrize("loss", [losses.squared, losses.logistic])
def test_a_path_starts_at_the_least_strength_that_zeroes_all(shape, loss):
    X, y = classification(*shape)
    fits = jaxreg.path(X, y, 8, eps=0.01, loss=loss)
    assert_allclose(fits.strength, largest(X, y) * np.geomspace(1, 0.01, 8), rtol=1e-5)
    assert_array_equal(fits.coef[:2].any(axis=1), [False, True])
    for *one, a in zip(fits.coef, fits.intercept, fits.strength, strict=True):
        assert violation(X, y, one, loss, a) < 1e-3


def test_a_path_under_jit():
    X, y = classification(100, 8)
    path = jax.jit(lambda X: jaxreg.path(X, y, 5, eps=0.01, loss=losses.logistic).coef)
    assert_allclose(path(X), path.__wrapped__(X), atol=1e-3)


def test_paths_have_scikit_learns_layout_and_no_intercept():
    X, y = regression(60, 5)
    alphas, coefs, gaps = jaxreg.enet_path(X, y, alphas=[0.01, 1.0, 0.1], l1_ratio=0.7)
    assert_array_equal(alphas, [1.0, 0.1, 0.01])
    assert gaps.max() < 1e-7
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        model = ElasticNet(alpha, l1_ratio=0.7, fit_intercept=False).fit(X, y)
        assert_allclose(coef, model.coef_, atol=1e-7)
    assert_allclose(jaxreg.lasso_path(X, y)[0][0], np.abs(y @ X).max() / 60)
