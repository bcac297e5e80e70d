"""P(y = 1 | x) = h = g(θᵀx), where g is the sigmoid."""

import jax
import jax.numpy as jnp
import numpy as np
from problems import ROWS, D, equal, for_all
from scipy.special import expit as g
from scipy.special import log_expit as log_g

import jaxreg
from jaxreg import losses, penalties

LAMBDA = 0.7


def sigmoid(z):
    """The probability of class 1 that the loss implies."""
    return jnp.exp(-losses.logistic(z, 1.0))


def log_likelihood(theta, X, y):
    return -losses.logistic(X @ theta, y).sum()


def penalised(theta, X, y):
    return -log_likelihood(theta, X, y) / ROWS + penalties.l2(LAMBDA / ROWS)(theta[1:])


def model_with(theta, X, y):
    model = jaxreg.LogisticRegression().fit(X[:, 1:], y)
    model.intercept_, model.coef_ = theta[:1], theta[None, 1:]
    return model


@for_all("binary")
def test_sigmoid_has_slope_g_times_one_minus_g(X, y, theta):
    z = X @ theta
    equal(sigmoid(z), g(z))
    equal(jax.vmap(jax.grad(sigmoid))(z), g(z) * (1 - g(z)))


@for_all("binary")
def test_probability_is_the_sigmoid_and_log_odds_are_linear(X, y, theta):
    model, z = model_with(theta, X, y), X @ theta
    equal(model.predict_proba(X[:, 1:]), np.c_[1 - g(z), g(z)])
    equal(model.predict_log_proba(X[:, 1:]) @ [-1, 1], z)


@for_all("binary")
def test_the_sign_of_the_score_picks_the_class(X, y, theta):
    z = X @ theta  # an exact tie goes to the first class, as in scikit-learn
    equal(model_with(theta, X, y).predict(X[:, 1:]), z > 0)


@for_all("binary")
def test_log_likelihood_sums_the_log_probabilities_of_the_labels(X, y, theta):
    z = X @ theta
    equal(log_likelihood(theta, X, y), y @ log_g(z) + (1 - y) @ log_g(-z))


@for_all("binary")
def test_loss_is_log_one_plus_exp_of_the_signed_score(X, y, theta):
    z = X @ theta
    by_hand = y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)
    equal(losses.logistic(z, y), by_hand, atol=1e-300)


@for_all("binary")
def test_gradient_is_x_transpose_times_label_minus_probability(X, y, theta):
    equal(jax.grad(log_likelihood)(theta, X, y), X.T @ (y - g(X @ theta)))


@for_all("binary")
def test_hessian_weights_the_gram_matrix_by_the_variances(X, y, theta):
    h = g(X @ theta)
    equal(jax.hessian(log_likelihood)(theta, X, y), -(X.T * h * (1 - h)) @ X)


@for_all("binary")
def test_ascent_update_has_the_shape_of_the_least_squares_one(X, y, theta):
    by_hand = theta + 0.1 * (y[0] - g(X[0] @ theta)) * X[0]
    equal(theta + 0.1 * jax.grad(log_likelihood)(theta, X[:1], y[:1]), by_hand)


@for_all("binary")
def test_penalised_gradient_leaves_the_intercept_out(X, y, theta):
    by_hand = (X.T @ (g(X @ theta) - y) + LAMBDA * D @ theta) / ROWS
    equal(jax.grad(penalised)(theta, X, y), by_hand)


@for_all("binary")
def test_c_is_one_over_lambda(X, y, theta):
    model = jaxreg.LogisticRegression(C=1 / LAMBDA).fit(X[:, 1:], y)
    equal(jax.grad(penalised)(np.r_[model.intercept_, model.coef_[0]], X, y), 0)
