"""Regression metrics, with scikit-learn's signatures.

JAX input stays on its device, and they work under `jit`, `vmap` and `grad`.
`multioutput` is "uniform_average", "raw_values" or a weight for each target.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, tracing, xp
from jaxreg.data import inputs, rowwise

__all__ = ["mean_squared_error", "r2_score", "root_mean_squared_error"]

AVERAGE = "uniform_average"


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = AVERAGE
) -> Array:
    """The mean of (y_pred - y_true)².

    >>> mean_squared_error([1, 2], [1, 5])
    4.5
    """
    return _measure(_mean_square, y_true, y_pred, sample_weight, multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = AVERAGE
) -> Array:
    """The root of each target's mean squared error.

    >>> root_mean_squared_error([0, 0], [3, -3])
    3.0
    """
    return _measure(_root_mean_square, y_true, y_pred, sample_weight, multioutput)


def r2_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = AVERAGE
) -> Array:
    """1 for a perfect fit, 0 for predicting the mean, and negative for worse.

    A constant target scores 1 if it is predicted exactly, and 0 otherwise.
    `multioutput` may also be "variance_weighted".

    >>> r2_score([1, 2, 3], [1, 2, 4])
    0.5
    """
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        multioutput = _measure(_variance, y_true, y_true, sample_weight, "raw_values")
        multioutput = multioutput + ~multioutput.any()
    return _measure(_r2, y_true, y_pred, sample_weight, multioutput)


def _measure(
    metric: Callable[..., Array], y_true: Any, y_pred: Any, weight: Any, how: Any
) -> Array:
    named = {"y_true": y_true, "y_pred": y_pred}
    named = {name: inputs.as_numbers(each, name) for name, each in named.items()}
    shapes = [each.shape for each in named.values()]
    tables = {(*shape, 1)[:2] for shape in shapes}
    if len(tables) > 1 or any(
        len(shape) not in (1, 2) or 0 in shape for shape in shapes
    ):
        raise ValueError(
            "y_true and y_pred must have the same number of rows (samples) and of "
            f"targets, at least 1, but their shapes are {shapes[0]} and {shapes[1]}."
        )
    weight = inputs.as_weights(weight, shapes[0][0])
    with np.errstate(all="ignore"):
        values = rowwise.compute(metric, *named.values(), weight)
    if not (tracing() or np.isfinite(values).all()):
        for name, each in named.items():
            inputs.require_finite(each, name)
    if isinstance(how, str) and how == "raw_values":
        return values
    if isinstance(how, str) and how != AVERAGE:
        raise ValueError(f"multioutput must be 'raw_values' or {AVERAGE!r}: {how!r}.")
    mean = rowwise.compute(_mean, values, None if isinstance(how, str) else how)
    return mean if isinstance(mean, jax.Array) else float(mean)


def _table(values: Array) -> Array:
    return xp.asarray(values, float).reshape(len(values), -1)


def _mean(values: Array, weight: Any) -> Array:
    if weight is None:
        return values.mean(axis=0)
    return xp.average(values, axis=0, weights=xp.asarray(weight))


def _mean_square(y: Array, guess: Array, weight: Array | None) -> Array:
    return _mean(xp.square(_table(guess) - _table(y)), weight)


def _root_mean_square(y: Array, guess: Array, weight: Array | None) -> Array:
    return xp.sqrt(_mean_square(y, guess, weight))


def _centred(y: Array, weight: Array | None) -> Array:
    """Measuring from one of the values makes a constant target exactly zero."""
    y = y - y[0 if weight is None else xp.argmax(weight)]
    return y - _mean(y, weight)


def _variance(y: Array, _: Array, weight: Array | None) -> Array:
    return _mean(xp.square(_centred(_table(y), weight)), weight)


def _r2(y: Array, guess: Array, weight: Array | None) -> Array:
    error, centred = _table(guess) - _table(y), _centred(_table(y), weight)
    if tracing():  # float32 squares could leave its range
        unit = jnp.abs(jax.lax.stop_gradient(centred)).max(axis=0)
        error, centred = (
            each / jnp.where(unit > 0, unit, 1) for each in (error, centred)
        )
    missed, total = _mean(xp.square(error), weight), _mean(xp.square(centred), weight)
    constant = total == 0
    return 1 - missed / xp.where(constant, xp.where(missed == 0, 1, missed), total)
