"""CΣ max(0, 1 - tθᵀx) + ½‖w‖², where t = 2y - 1."""

import jax
import numpy as np
from problems import D, equal, for_all

from jaxreg import losses, penalties

C = 2.5


def soft_margin(theta, X, y, loss=losses.hinge):
    return C * loss(X @ theta, y).sum() + penalties.l2(1.0)(theta[1:])


@for_all("binary")
def test_each_class_has_its_own_hinge(X, y, theta):
    z, w = X @ theta, theta[1:]
    costs = y * np.maximum(0, 1 - z) + (1 - y) * np.maximum(0, 1 + z)
    equal(soft_margin(theta, X, y), C * costs.sum() + w @ w / 2)


@for_all("binary")
def test_subgradient_sums_over_rows_inside_the_margin(X, y, theta):
    t = 2 * y - 1
    inside = t * (X @ theta) < 1
    equal(jax.grad(soft_margin)(theta, X, y), D @ theta - C * (t * inside) @ X)


def test_a_row_on_the_margin_has_no_slope():
    for loss in losses.hinge, losses.squared_hinge:
        equal([jax.grad(loss)(1.0, 1.0), jax.grad(loss)(-1.0, 0.0)], 0)


@for_all("binary")
def test_squared_hinge_has_a_gradient_and_a_hessian(X, y, theta):
    t, arguments = 2 * y - 1, (theta, X, y, losses.squared_hinge)
    gap = np.maximum(0, 1 - t * (X @ theta))
    equal(jax.grad(soft_margin)(*arguments), D @ theta - 2 * C * (t * gap) @ X)
    equal(jax.hessian(soft_margin)(*arguments), D + 2 * C * (X.T * (gap > 0)) @ X)


@for_all("binary")
def test_slopes_of_the_other_losses_for_descent(X, y, theta):
    z, t = X @ theta, 2 * y - 1
    beyond = np.sign(z - y) * np.maximum(np.abs(z - y) - 0.3, 0)
    for loss, slope in {
        losses.modified_huber: -2 * t * np.clip(1 - t * z, 0, 2),
        losses.perceptron: -t * (t * z <= 0),
        losses.huber(0.3): np.clip(z - y, -0.3, 0.3),
        losses.epsilon_insensitive(0.3): np.sign(beyond),
        losses.epsilon_insensitive(0.3, squared=True): 2 * beyond,
    }.items():
        equal(jax.vmap(jax.grad(loss))(z, y), slope)
