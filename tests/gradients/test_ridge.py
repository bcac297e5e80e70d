"""J(θ) + λ‖w‖², where w is θ without the intercept. That penalty is l2(2λ)."""

import jax
import numpy as np
from jax.scipy.stats import norm
from problems import COLUMNS, ROWS, D, equal, for_all, theta_of

import jaxreg
from jaxreg import losses, penalties

LAMBDA = 0.7


def ridge(theta, X, y):
    return losses.squared(X @ theta, y).sum() + penalties.l2(2 * LAMBDA)(theta[1:])


def fitted(X, y, strength):
    return theta_of(jaxreg.fit(X[:, 1:], y, penalty=penalties.l2(2 * strength / ROWS)))


@for_all("numbers")
def test_penalty_adds_lambda_times_the_squared_norm(X, y, theta):
    residual, w = X @ theta - y, theta[1:]
    equal(ridge(theta, X, y), residual @ residual / 2 + LAMBDA * w @ w)


@for_all("numbers")
def test_gradient_and_hessian_leave_the_intercept_out(X, y, theta):
    equal(jax.grad(ridge)(theta, X, y), X.T @ (X @ theta - y) + 2 * LAMBDA * D @ theta)
    equal(jax.hessian(ridge)(theta, X, y), X.T @ X + 2 * LAMBDA * D)


@for_all("numbers")
def test_each_feature_can_have_its_own_strength(X, y, theta):
    a = np.arange(COLUMNS) / 2
    equal(jax.grad(penalties.l2(a))(theta), a * theta)


@for_all("numbers")
def test_closed_form_adds_twice_lambda_to_the_diagonal(X, y, theta):
    best = np.linalg.solve(X.T @ X + 2 * LAMBDA * D, X.T @ y)
    equal(jax.grad(ridge)(best, X, y), 0)
    equal(fitted(X, y, LAMBDA), best)
    model = jaxreg.Ridge(alpha=2 * LAMBDA).fit(X[:, 1:], y)
    equal(np.r_[model.intercept_, model.coef_], best)


@for_all("numbers")
def test_perturbed_normal_equation_penalises_the_intercept_too(X, y, theta):
    def objective(theta):
        return losses.squared(X @ theta, y).sum() + penalties.l2(LAMBDA)(theta)

    best = np.linalg.solve(X.T @ X + LAMBDA * np.eye(COLUMNS), X.T @ y)
    equal(jax.grad(objective)(best), 0)
    equal(jaxreg.Ridge(alpha=LAMBDA, fit_intercept=False).fit(X, y).coef_, best)


@for_all("numbers")
def test_perturbed_normal_equation_is_solvable_when_the_gram_is_singular(X, y, theta):
    X = np.c_[X, X[:, 1]]
    assert np.linalg.matrix_rank(X.T @ X) < X.shape[1]
    coef = jaxreg.Ridge(alpha=LAMBDA, fit_intercept=False).fit(X, y).coef_
    equal((X.T @ X + LAMBDA * np.eye(X.shape[1])) @ coef, X.T @ y)


@for_all("numbers")
def test_ridge_is_the_posterior_mode_under_a_gaussian_prior(X, y, theta):
    def log_posterior(theta, sigma=1.5):
        prior = norm.logpdf(theta[1:], 0, sigma / np.sqrt(2 * LAMBDA))
        return norm.logpdf(y, X @ theta, sigma).sum() + prior.sum()

    equal(jax.grad(log_posterior)(fitted(X, y, LAMBDA)), 0)


@for_all("numbers")
def test_no_penalty_is_least_squares(X, y, theta):
    equal(fitted(X, y, 0), np.linalg.solve(X.T @ X, X.T @ y))
