"""Derivatives through a fit, against finite differences of fits made in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import classification, poisson, regression
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import losses, penalties
from jaxreg.solvers import Newton, ProximalNewton

PENALTIES = {
    "l2": penalties.l2,
    "l1": penalties.l1,
    "mixed": lambda a: penalties.elastic_net(a, 0.5),
}


@pytest.mark.parametrize(
    ("loss", "kind", "shape"),
    [
        (losses.squared, "l2", (40, 4)),
        (losses.squared, "l1", (40, 4)),
        (losses.squared, "mixed", (12, 2100)),
        (losses.logistic, "l2", (12, 30)),
        (losses.logistic, "mixed", (40, 4)),
        (losses.softmax, "l2", (40, 4)),
        (poisson, "l1", (40, 4)),
    ],
)
def test_gradients_in_every_input_match_finite_differences(loss, kind, shape):
    rng = np.random.default_rng(0)
    X, labels = classification(*shape, k=3)
    y = 0.1 + 0.7 * np.eye(3)[labels]
    y = y if loss is losses.softmax else y[:, 0]
    inputs = X + 100, y, 0.5 + rng.random(len(X)), rng.uniform(0.02, 0.1, shape[1])
    probe = rng.normal(size=(shape[1], *y.shape[1:]))
    solver = Newton(1e-12) if kind == "l2" else ProximalNewton(1e-9)

    def outcome(X, y, weight, a):
        options = {"loss": loss, "penalty": PENALTIES[kind](a), "solver": solver}
        fit = jaxreg.fit(X, y, sample_weight=weight, **options)
        return (probe * fit.coef).sum() + fit.intercept.reshape(-1)[0] / 100

    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(outcome, range(4)))
        gradients = jax.device_get(gradient(*inputs))
    for i, value in enumerate(inputs):
        step = 1e-6 * rng.normal(size=value.shape)
        step -= step.mean(axis=-1, keepdims=True) * (value is y)
        up, down = (
            outcome(*inputs[:i], value + move, *inputs[i + 1 :])
            for move in (step, -step)
        )
        assert_allclose(np.vdot(gradients[i], step), (up - down) / 2, rtol=1e-4)


def test_ridge_has_the_first_and_second_derivatives_of_its_formula():
    X, y = regression(50, 3)
    hessian, moment = X.T @ X / 50 + 0.5 * np.eye(3), X.T @ y / 50
    inverse = np.linalg.inv(hessian)

    def coef(a):
        return jaxreg.fit(X, y, penalty=penalties.l2(a), fit_intercept=False).coef

    assert_allclose(jax.jacobian(coef)(0.5), -inverse @ inverse @ moment, rtol=1e-4)
    second = jax.grad(jax.grad(lambda a: coef(a)[0]))(0.5)
    assert_allclose(second, (2 * inverse @ inverse @ inverse @ moment)[0], rtol=1e-3)


def test_a_row_of_no_weight_has_its_influence():
    """For a mean, that is the row's distance from it over the total weight."""
    y, weight = jnp.array([1.0, 3.0, 10.0]), jnp.array([1.0, 1.0, 0.0])

    def mean(weight):
        ones = jnp.ones((3, 1))
        return jaxreg.fit(ones, y, sample_weight=weight, fit_intercept=False).coef[0]

    assert_allclose(jax.grad(mean)(weight), (y - 2) / 2, rtol=1e-5)


def test_the_hinge_refuses_a_gradient():
    X, y = classification(30, 2)

    def coef(a):
        return jaxreg.fit(X, y, loss=losses.hinge, penalty=penalties.l2(a)).coef[0]

    with pytest.raises(TypeError, match="kink"):
        jax.grad(coef)(0.1)
