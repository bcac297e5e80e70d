"""P(class k | x) = exp(θₖᵀx) / Σₗ exp(θₗᵀx). Column k of theta is θₖ."""

import jax
import numpy as np
from problems import CLASSES, equal, for_all
from scipy.special import logsumexp

import jaxreg
from jaxreg import losses


def probabilities(theta, X):
    powers = np.exp(X @ theta - (X @ theta).max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def log_likelihood(theta, X, y):
    return -losses.softmax(X @ theta, y).sum()


@for_all("one-hot")
def test_probabilities_are_normalised_exponentials(X, y, theta):
    model = jaxreg.LogisticRegression().fit(X[:, 1:], y.argmax(axis=1))
    model.intercept_, model.coef_ = theta[0], theta[1:].T
    equal(model.predict_proba(X[:, 1:]), probabilities(theta, X))


@for_all("one-hot")
def test_likelihood_multiplies_the_probabilities_of_the_labels(X, y, theta):
    by_hand = np.prod(probabilities(theta, X) ** y)
    equal(np.exp(log_likelihood(theta, X, y)), by_hand, atol=1e-300)


@for_all("one-hot")
def test_log_likelihood_counts_the_log_sum_once_per_row(X, y, theta):
    z = X @ theta
    equal(log_likelihood(theta, X, y), np.sum((y * z).sum(1) - logsumexp(z, axis=1)))


@for_all("one-hot")
def test_gradient_is_label_minus_probability_times_x(X, y, theta):
    p = probabilities(theta, X)
    equal(jax.grad(log_likelihood)(theta, X[:1], y[:1]), np.outer(X[0], y[0] - p[0]))
    equal(jax.grad(log_likelihood)(theta, X, y), X.T @ (y - p))


@for_all("one-hot")
def test_gradient_is_the_same_for_probabilities_as_labels(X, y, theta):
    soft = 0.7 * y + 0.3 / CLASSES
    by_hand = X.T @ (soft - probabilities(theta, X))
    equal(jax.grad(log_likelihood)(theta, X, soft), by_hand)


@for_all("one-hot")
def test_hessian_weights_the_gram_matrix_by_the_covariances(X, y, theta):
    p = probabilities(theta, X)
    covariance = p[:, :, None] * (np.eye(CLASSES) - p[:, None, :])
    by_hand = -np.einsum("ia,ikl,ib->akbl", X, covariance, X)
    equal(jax.hessian(log_likelihood)(theta, X, y), by_hand)


@for_all("one-hot")
def test_two_classes_are_logistic_in_the_difference_of_their_vectors(X, y, theta):
    def logistic(theta):
        return -losses.logistic(X @ (theta[:, 1] - theta[:, 0]), y[:, 0]).sum()

    theta, two = theta[:, :2], np.c_[1 - y[:, 0], y[:, 0]]
    equal(log_likelihood(theta, X, two), logistic(theta))
    equal(jax.grad(log_likelihood)(theta, X, two), jax.grad(logistic)(theta))
