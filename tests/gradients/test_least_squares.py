"""J(θ) = ½‖Xθ - y‖²."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from problems import ROWS, equal, for_all, theta_of

import jaxreg
from jaxreg import losses


def J(theta, X, y):
    return losses.squared(X @ theta, y).sum()


def mse(theta, X, y):
    return 2 * J(theta, X, y) / len(y)


def rmse(theta, X, y):
    return jnp.sqrt(mse(theta, X, y))


def log_likelihood(theta, X, y, sigma):
    return norm.logpdf(y, X @ theta, sigma).sum()


@for_all("numbers")
def test_prediction_is_theta_dot_x(X, y, theta):
    model = jaxreg.LinearRegression().fit(X[:, 1:], X @ theta)
    equal(model.predict(X[:, 1:]), X @ theta)


@for_all("numbers")
def test_polynomial_regression_is_linear_in_the_powers(X, y, theta):
    powers = X[:, 2:3] ** np.arange(len(theta))
    equal(theta_of(jaxreg.fit(powers[:, 1:], np.polyval(theta[::-1], X[:, 2]))), theta)


@for_all("numbers")
def test_loss_is_half_the_squared_norm_of_the_residual(X, y, theta):
    residual = X @ theta - y
    equal(J(theta, X, y), residual @ residual / 2)
    equal(mse(theta, X, y), np.mean(residual**2))


@for_all("numbers")
def test_gradient_is_x_transpose_times_the_residual(X, y, theta):
    equal(jax.grad(J)(theta, X, y), X.T @ (X @ theta - y))
    equal(jax.grad(mse)(theta, X, y), 2 / ROWS * X.T @ (X @ theta - y))


@for_all("numbers")
def test_hessian_is_the_gram_matrix_so_the_loss_is_convex(X, y, theta):
    hessian = jax.hessian(J)(theta, X, y)
    equal(hessian, X.T @ X)
    assert np.linalg.eigvalsh(hessian).min() > 0


@for_all("numbers")
def test_normal_equation_minimises_the_loss_its_mean_and_its_root(X, y, theta):
    best = np.linalg.solve(X.T @ X, X.T @ y)
    equal(theta_of(jaxreg.fit(X[:, 1:], y)), best)
    for objective in (J, mse, rmse):
        equal(jax.grad(objective)(best, X, y), 0)
        assert objective(best, X, y) <= objective(theta, X, y)


@for_all("numbers")
def test_gaussian_log_likelihood_is_a_constant_minus_the_scaled_loss(X, y, theta):
    for sigma in (0.5, 3.0):
        constant = -ROWS * np.log(np.sqrt(2 * np.pi) * sigma)
        equal(log_likelihood(theta, X, y, sigma), constant - J(theta, X, y) / sigma**2)


@for_all("numbers")
def test_least_squares_is_maximum_likelihood_for_any_noise(X, y, theta):
    fitted = theta_of(jaxreg.fit(X[:, 1:], y))
    for sigma in (0.5, 3.0):
        equal(jax.grad(log_likelihood)(fitted, X, y, sigma), 0)


@for_all("numbers")
def test_batch_update_adds_each_row_times_its_error(X, y, theta):
    by_hand = theta + 0.01 * sum((t - x @ theta) * x for x, t in zip(X, y, strict=True))
    equal(theta - 0.01 * jax.grad(J)(theta, X, y), by_hand)


@for_all("numbers")
def test_stochastic_update_adds_one_row_times_its_error(X, y, theta):
    by_hand = theta + 0.01 * (y[0] - X[0] @ theta) * X[0]
    equal(theta - 0.01 * jax.grad(J)(theta, X[:1], y[:1]), by_hand)
