"""MSE, RMSE and R² of the predictions Xθ."""

import jax
import numpy as np
from problems import ROWS, equal, for_all

from jaxreg import mean_squared_error, r2_score, root_mean_squared_error


@for_all("numbers")
def test_each_metric_and_its_gradient(X, y, theta):
    residual = X @ theta - y
    mse, slope, variance = residual @ residual / ROWS, 2 * residual @ X / ROWS, y.var()
    for metric, value, gradient in (
        (mean_squared_error, mse, slope),
        (root_mean_squared_error, mse**0.5, slope / (2 * mse**0.5)),
        (r2_score, 1 - mse / variance, -slope / variance),
    ):
        equal(metric(y, X @ theta), value)
        equal(jax.grad(lambda theta, f=metric: f(y, X @ theta))(theta), gradient)


@for_all("numbers")
def test_r2_is_one_when_perfect_zero_for_the_mean_and_negative_for_worse(X, y, theta):
    equal([r2_score(y, y), r2_score(y, np.full(ROWS, y.mean()))], [1, 0])
    equal(r2_score(y, 2 * y.mean() - y), -3)
