import numpy as np
import pytest
from helpers import distance, regression, shortest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import losses, penalties


@pytest.mark.parametrize("shape", [(50, 5), (70_001, 12), (30, 80)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_ridge_with_a_strength_per_feature(fit, shape, fit_intercept):
    X, y = regression(*shape)
    rng = np.random.default_rng(1)
    weight, a = rng.integers(0, 4, len(X)) / 1.0, rng.uniform(0.01, 1, shape[1])
    a[0] = 0
    options = {"penalty": penalties.l2(a), "fit_intercept": fit_intercept}
    solution = fit(X + 5, y, sample_weight=weight, **options)
    assert solution.converged
    assert distance(X + 5, y, solution, losses.squared, a, weight, fit_intercept) < 1e-9


def test_scales_and_offsets_change_nothing(fit):
    X, y = regression(300, 5)
    X = np.round(X * 1024) / 1024  # so that the changes below are exact
    scale, offset = 2.0 ** np.array([-300, -20, 0, 30, 300]), [0, 1, 2.0**40, 0, 0]
    coef = fit(X * scale + offset, y).coef
    assert_allclose(coef * scale, shortest(X, y), rtol=1e-10)


@pytest.mark.parametrize("degree", [3, 6, 9, 12])
def test_an_exact_polynomial_is_recovered(fit, degree):
    """Its powers run from well conditioned to beyond a Gram matrix's reach."""
    powers = (np.arange(-8, 9.0)[:, None] + 4) ** np.arange(1, degree + 1)
    solution = fit(powers, powers.sum(axis=1) + 1)
    condition = np.linalg.cond(powers / np.linalg.norm(powers, axis=0))
    effect = np.linalg.norm(powers, axis=0)
    error = np.linalg.norm((solution.coef - 1) * effect) / np.linalg.norm(effect)
    assert error < 10 * condition * np.finfo(float).eps


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-8), (np.float32, 1e-4)])
def test_lost_rank_gives_the_shortest_coefficients(fit, n, dtype, tol):
    X, y = regression(n, 3)
    group = np.arange(n) % 4
    copies = [3 * X[:, 0] + 1, X[:, 1] - X[:, 2], np.eye(4)[group], np.full(n, 0.3)]
    X, y = np.column_stack([X, *copies, np.zeros(n)]), np.c_[y + group, y]
    assert_allclose(fit(X.astype(dtype), y).coef, shortest(X, y), atol=tol)


@pytest.mark.parametrize("strength", [0, 1e-20])
def test_ties_at_very_different_scales_are_broken_apart(fit, strength):
    X, y = regression(200, 3)
    coef, scale = shortest(X, y), np.array([1e15, 1, 1e-3])
    twice = np.c_[X * scale, X[:, :2] * scale[:2]]
    got = fit(twice, y, penalty=penalties.l2(strength)).coef
    assert_allclose(got, (coef / scale / [2, 2, 1])[[0, 1, 2, 0, 1]], rtol=1e-8)


def test_wide_data_gives_the_shortest_coefficients(fit):
    X, y = regression(20, 70)
    X, y = X * np.linspace(0.1, 10, 70) + 50, np.c_[y, -y]
    assert_allclose(fit(X, y).coef, shortest(X, y), atol=1e-10)
    X[5] = X[4]  # the same row with two targets: no exact fit exists
    assert_allclose(fit(X, y).coef, shortest(X, y), atol=1e-10)


def test_wide_data_is_interpolated_whatever_its_scales(fit):
    X, y = regression(20, 30)
    X *= np.geomspace(1e-9, 1e9, 30)
    solution = fit(X, y)
    assert_allclose(X @ solution.coef + solution.intercept, y, atol=1e-8)


@pytest.mark.parametrize("correlation", [0.5, 0.9999, 0.99999999])
def test_float32_gives_the_fit_of_its_values(fit, correlation):
    X, y = regression(40_000, 6, correlation=correlation)
    X = X.astype(np.float32)
    coef, expected = fit(X, y).coef, shortest(X.astype(float), y)
    assert coef.dtype == np.float32
    assert_allclose(coef, expected, atol=3e-5 * np.linalg.norm(expected))


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (3, 3), (5, 4)])
def test_tiny_problems(shape):
    X, y = regression(*shape)
    solution = jaxreg.fit(X, y)
    assert_allclose(solution.coef, shortest(X, y), atol=1e-10)
    assert_allclose(X @ solution.coef + solution.intercept, y)
