"""The hard margin: minimise ½‖w‖² subject to tθᵀx ≥ 1, and its Lagrangian."""

import jax
import numpy as np
import pytest
from problems import ROWS, D, equal, for_all

from jaxreg import LinearSVC, penalties

MU, SLACK = np.linspace(0.1, 2, ROWS), np.linspace(-1, 1, ROWS)


def lagrangian(theta, mu, slack, X, t):
    return penalties.l2(1.0)(theta[1:]) - mu @ (t * (X @ theta) - 1 - slack**2)


@for_all("binary")
def test_derivatives_of_the_lagrangian_are_the_kkt_conditions(X, y, theta):
    t = 2 * y - 1
    by_theta, by_mu, by_slack = jax.grad(lagrangian, (0, 1, 2))(theta, MU, SLACK, X, t)
    equal(by_theta, D @ theta - (MU * t) @ X)
    equal(by_theta[0], -MU @ t)
    equal(by_mu, -(t * (X @ theta) - 1 - SLACK**2))
    equal(by_slack, 2 * MU * SLACK)


@pytest.fixture(params=range(4))
def separated(request):
    """Rows with a gap between the classes, their signs, and the hard-margin fit."""
    rng = np.random.default_rng(request.param)
    X = rng.normal(size=(60, 3))
    scores = X @ rng.normal(size=3) + 0.3
    X, t = X[abs(scores) > 0.2], np.sign(scores[abs(scores) > 0.2])
    return X, t, LinearSVC(C=np.inf, tol=1e-14).fit(X, t)


def test_the_fit_and_its_multipliers_make_the_lagrangian_stationary(separated):
    X, t, model = separated
    mu = np.zeros(len(X))
    mu[model.support_] = model.dual_coef_[0] * t[model.support_]
    slack = np.sqrt(np.maximum(t * model.decision_function(X) - 1, 0))
    theta = np.r_[model.intercept_, model.coef_[0]]
    slopes = jax.grad(lagrangian, (0, 1, 2))(theta, mu, slack, np.c_[t * t, X], t)
    assert (mu >= 0).all()
    equal(slopes[0] / mu.sum(), 0)
    equal(slopes[1], 0)
    equal(slopes[2] * slack / mu.sum(), 0)


def test_only_rows_on_the_margin_have_multipliers(separated):
    X, t, model = separated
    on_margin = np.isclose(t * model.decision_function(X), 1, rtol=0, atol=1e-8)
    assert sorted(model.support_) == list(np.flatnonzero(on_margin))


def test_the_margin_is_the_distance_between_its_two_planes(separated):
    _, _, model = separated
    w, (q, *_, p) = model.coef_[0], model.support_vectors_
    cosine = w @ (p - q) / np.linalg.norm(w) / np.linalg.norm(p - q)
    equal(w @ (p - q), 2)
    equal(model.margin_, 2 / np.linalg.norm(w))
    equal(model.margin_, np.linalg.norm(p - q) * cosine)


def test_the_weights_are_normal_to_the_boundary(separated):
    X, t, model = separated
    # Where two segments from one class to the other cross the boundary.
    ends = X[t > 0][:2], X[t < 0][:2]
    above, below = (model.decision_function(each)[:, None] for each in ends)
    u, v = (above * ends[1] - below * ends[0]) / (above - below)
    equal(model.coef_[0] @ (u - v), 0)


def test_no_separating_plane_has_a_wider_margin(separated):
    X, t, model = separated
    normals = model.coef_ + np.random.default_rng(0).normal(size=(2000, 3))
    normals = np.r_[model.coef_, normals]
    heights = X @ normals.T / np.linalg.norm(normals, axis=1)
    widths = heights[t > 0].min(axis=0) - heights[t < 0].max(axis=0)
    equal(widths[0], model.margin_)
    assert 0 < widths[1:].max() < widths[0]
