"""Solvers differentiate each row's loss and add up blocks. That must change nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DERIVATIVES, classification
from problems import equal

from jaxreg import losses, penalties
from jaxreg.curvature import Exact
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign
from jaxreg.objective import Objective, RowLoss

A = 0.3


def derivatives(kind, loss, X, y, weight, coef):
    """The gradient in the coefficients, and the Newton step, in the user's units."""
    data = kind.of(X, y, weight, fit_intercept=False)
    objective = Objective(data, penalties.l2(A), RowLoss.of(loss, y))
    theta = coef.T / data.scale
    gradient = objective.at(theta).gradient
    step = Exact.at(objective, theta, 0.0).solve(gradient)
    return gradient / data.scale, step * data.scale


@pytest.mark.parametrize("loss", [losses.squared, losses.logistic, losses.softmax])
@pytest.mark.parametrize("compiled", [False, True], ids=["host", "device"])
def test_blockwise_gradient_and_newton_step(loss, compiled):
    X, labels = classification(70_001, 9, k=3)
    X *= np.geomspace(0.01, 100, 9)
    y = np.eye(3)[labels] if loss is losses.softmax else labels % 2.0
    rng = np.random.default_rng(0)
    weight, coef = rng.random(len(X)), rng.normal(size=(9, *y.shape[1:])) / 100
    coef -= coef.mean(axis=-1, keepdims=True)

    if compiled:
        run = jax.jit(derivatives, static_argnums=(0, 1))
        gradient, step = run(DeviceDesign, loss, jnp.asarray(X), y, weight, coef)
    else:
        gradient, step = derivatives(HostDesign, loss, X, y, weight, coef)

    slopes, curvatures = DERIVATIVES[loss](X @ coef, y)
    share, k = weight / weight.sum(), y[0].size
    equal(gradient, (share * slopes.T) @ X + A * coef.T)
    moves = X @ np.reshape(step, (k, -1)).T
    bends = np.einsum("ikl,il->ki", curvatures.reshape(-1, k, k), moves)
    equal(((share * bends) @ X).reshape(step.shape) + A * step, gradient)
