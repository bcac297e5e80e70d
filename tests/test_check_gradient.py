import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import huber, poisson

from jaxreg import check_gradient, losses


@pytest.mark.parametrize("loss", [losses.squared, losses.logistic, poisson, huber])
def test_right_losses_match_their_differences(loss):
    assert check_gradient(loss) < 1e-5


def test_formulas_for_several_scores():
    def gradient(z, y):
        return jax.nn.softmax(z) - y

    def hessian(z, y):
        p = jax.nn.softmax(z)
        return p[:, :, None] * (jnp.eye(3) - p[:, None, :])

    assert (
        check_gradient(losses.softmax, gradient, hessian=hessian, y=np.eye(3)) < 1e-10
    )


def test_a_wrong_formula_is_named():
    with pytest.raises(AssertionError, match="gradient"):
        check_gradient(poisson, lambda z, y: jnp.exp(z) - y + 1e-8)
    with pytest.raises(AssertionError, match="Hessian"):
        check_gradient(losses.squared, hessian=lambda z, y: 2.0)


def test_a_false_kink_at_zero_is_found():
    def loss(z, y):
        return jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-jnp.abs(z))) - y * z

    with pytest.raises(AssertionError, match="At z = 0.0"):
        check_gradient(loss)


def test_a_derivative_that_overflows_is_found():
    def loss(z, y):
        return jnp.where(z > 30, z, jnp.log1p(jnp.exp(z))) - y * z

    with pytest.raises(AssertionError, match="1000.*not finite"):
        check_gradient(loss)


def test_given_points_are_used():
    assert check_gradient(lambda z, y: jnp.log(z) * y, z=[0.5, 2], y=3) < 1e-5
