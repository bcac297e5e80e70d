"""Checking a loss's derivatives against formulas, or against finite differences."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array
from jaxreg.losses import Loss
from jaxreg.objective import RowLoss

FORMULA_TOL, DIFFERENCE_TOL, DIFFERENCE_STEP = 1e-10, 1e-5, 1e-6


def check_gradient(
    loss: Loss,
    gradient: Loss | None = None,
    *,
    hessian: Loss | None = None,
    z: Any = None,
    y: Any = None,
    tol: float | None = None,
) -> float:
    """Check, in float64, the derivatives that solvers will take of `loss`.

    Args:
        loss: a function of scores and targets, as for `fit`.
        gradient: your formula for each row's derivative in its scores. Without one,
            the loss's finite differences stand in.
        hessian: your formula for each row's second derivative (rows x k x k for k
            scores). Without one, that derivative need only be finite.
        z: the scores to try. By default: random ones, 0 and ±1000, leaving out
            those of the last two at which the loss itself overflows.
        y: targets that suit the loss; by default 0 and 1. With several scores per
            row, give a matrix.
        tol: the error allowed, relative to the expected value or to 1 if that is
            larger; by default 1e-10 for a formula and 1e-5 for differences.

    Returns:
        The largest such error.

    Raises:
        AssertionError: naming the score and the target where a derivative is wrong.

    >>> def poisson(z, y):
    ...     return jnp.exp(z) - y * z
    >>> check_gradient(poisson, lambda z, y: jnp.exp(z) - y, y=[0, 1, 7]) < 1e-10
    True
    """
    with jax.enable_x64(True):
        z, y = _points(loss, z, y)
        rows = RowLoss.of(loss, y)
        values, slopes = rows.values_and_slopes(z, y)
        curvatures = rows.curvatures(z, y)
        formula_tol = FORMULA_TOL if tol is None else tol
        _compare("value", values, values, 0, z, y)
        if gradient is None:
            expected, allowed = _differences(rows, z, y), tol or DIFFERENCE_TOL
        else:
            expected, allowed = gradient(z, y), formula_tol
        first = _compare("gradient", slopes, expected, allowed, z, y)
        if z.ndim == 1:
            curvatures = curvatures[:, 0, 0]
        expected = curvatures if hessian is None else hessian(z, y)
        return max(first, _compare("Hessian", curvatures, expected, formula_tol, z, y))


def _points(loss: Loss, z: Any, y: Any) -> tuple[Array, Array]:
    y = np.atleast_1d(np.asarray([0, 1] if y is None else y, float))
    if z is not None:
        z = np.atleast_1d(np.asarray(z, float))
        return jnp.asarray(z), jnp.asarray(np.resize(y, (len(z), *y.shape[1:])))
    draws = np.random.default_rng(0).normal(size=(16, *y.shape))
    far = 1000 * np.sign(draws[:1])
    z = np.concatenate([0 * far, 3 * draws, far, -far]).reshape(-1, *y.shape[1:])
    z, y = jnp.asarray(z), jnp.asarray(np.resize(y, z.shape))
    overflows = jnp.isinf(RowLoss.of(loss, y).values(z, y))
    keep = ~overflows | (jnp.arange(len(z)) < len(z) - 2 * far.shape[1])
    return z[keep], y[keep]


def _differences(rows: RowLoss, z: Array, y: Array) -> Array:
    step = DIFFERENCE_STEP * np.eye(z[0].size).reshape(-1, *z.shape[1:])
    rises = [rows.values(z + each, y) - rows.values(z - each, y) for each in step]
    return jnp.stack(rises, axis=-1).reshape(z.shape) / (2 * DIFFERENCE_STEP)


def _compare(
    what: str, got: Array, expected: Array, tol: float, z: Array, y: Array
) -> float:
    got, expected = np.asarray(got), np.broadcast_to(expected, got.shape)
    with np.errstate(invalid="ignore"):
        error = np.abs(got - expected) / np.maximum(np.abs(expected), 1)
    error = np.nan_to_num(error, nan=np.inf).reshape(len(z), -1).max(axis=1)
    row = error.argmax()
    if error[row] > tol:
        finite = np.isfinite(got[row]).all()
        fault = f"but {expected[row]} is expected" if finite else "which is not finite"
        raise AssertionError(
            f"At z = {z[row]} and y = {y[row]}, JAX gives the loss a {what} of "
            f"{got[row]}, {fault}."
        )
    return float(error[row])
