"""Penalties on ‖w‖₁, with sign(0) = 0, and the smooth stand-in for |x|."""

import jax
import numpy as np
import pytest
from problems import ROWS, D, equal, for_all
from scipy.special import expit

from jaxreg import losses, mean_squared_error, penalties

LAMBDA, RATIO = 0.7, 0.3


@for_all("numbers")
def test_lasso_adds_lambda_times_the_absolute_values(X, y, theta):
    value = losses.squared(X @ theta, y).sum() + penalties.l1(LAMBDA)(theta[1:])
    equal(value, ((X @ theta - y) ** 2).sum() / 2 + LAMBDA * np.abs(theta[1:]).sum())


@for_all("numbers")
def test_lasso_subgradient_takes_the_sign_of_zero_as_zero(X, y, theta):
    def objective(theta):
        return mean_squared_error(y, X @ theta) + penalties.l1(LAMBDA)(theta[1:])

    theta[2] = 0
    expected = 2 / ROWS * X.T @ (X @ theta - y) + LAMBDA * D @ np.sign(theta)
    equal(jax.grad(objective)(theta), expected)


@for_all("numbers")
def test_elastic_net_mixes_the_two_penalties(X, y, theta):
    penalty, w = penalties.elastic_net(LAMBDA, RATIO), np.r_[theta, 0]
    equal(penalty(w), LAMBDA * (RATIO * np.abs(w).sum() + (1 - RATIO) * w @ w / 2))
    equal(jax.grad(penalty)(w), LAMBDA * (RATIO * np.sign(w) + (1 - RATIO) * w))
    equal(jax.hessian(penalty)(w), LAMBDA * (1 - RATIO) * np.eye(len(w)))


@for_all("numbers")
def test_soft_threshold_minimises_distance_plus_penalty(X, y, theta):
    w = penalties.soft_threshold(theta, LAMBDA)
    equal((theta - w)[w != 0], LAMBDA * np.sign(w[w != 0]))
    assert (np.abs(theta[w == 0]) <= LAMBDA).all()


@pytest.mark.parametrize("a", [1.0, 30.0, 1e6])
def test_smooth_absolute_value_and_its_two_derivatives(a):
    x = np.r_[0, np.outer([-1, 1], [0.1 / a, 3 / a, 0.5, 1000]).ravel()]
    s = penalties.smooth_l1(1.0, a)
    equal(jax.vmap(s)(x), np.logaddexp(np.log(2), np.logaddexp(a * x, -a * x)) / a)
    equal(jax.grad(s)(x), np.tanh(a * x / 2))
    equal(np.diag(jax.hessian(s)(x)) / a, 2 * expit(a * x) * expit(-a * x))


@pytest.mark.parametrize("a", [1.0, 1e2, 1e4, 1e6])
def test_smooth_absolute_value_tends_to_the_real_one(a):
    x, s = np.array([-2, -0.01, 0, 0.01, 2]), penalties.smooth_l1(1.0, a)
    gap = jax.vmap(s)(x) - np.abs(x)
    assert (gap >= -1e-15).all()
    assert (gap <= np.log(4) / a + 1e-15).all()
    assert (
        np.abs(jax.grad(s)(x) - np.sign(x)) <= 2 * np.exp(-a * np.abs(x)) + 1e-15
    ).all()
