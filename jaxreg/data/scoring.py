"""`X @ coef + intercept` for prediction, wherever X lies."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, jit, tracing
from jaxreg.data import inputs, placement
from jaxreg.data.matrix import Matrix
from jaxreg.data.threads import chunks, share_out

BLOCK_FLOATS = 2**19


def linear_scores(X: Array, coef: np.ndarray, intercept: Array) -> Array:
    """Return the scores as the kind of array that X is. X must be finite.

    A NaN or an infinity in X always reaches the scores, so only they are checked.
    """
    if tracing():
        return _on_device(X, coef, intercept, placement.float_for(X))[0]
    if isinstance(X, jax.Array) and placement.accelerator_for(X):
        dtype = placement.float_for(X)
        with jax.enable_x64(True):
            scores, finite = _on_device(X, coef, intercept, dtype)
    else:
        if isinstance(X, Matrix):
            scores = X @ coef + intercept
        else:
            scores = _on_host(np.asarray(X), coef, intercept)
        finite = np.isfinite(scores).all()
        scores = placement.beside(X, scores.astype(placement.float_for(X), copy=False))
    if not finite:
        inputs.require_finite(X, "X")
    return scores


def _on_host(X: np.ndarray, coef: np.ndarray, intercept: Array) -> np.ndarray:
    dtype = np.result_type(placement.float_for(X), coef)
    coef = np.ascontiguousarray(coef, dtype)
    scores = np.empty((len(X), *coef.shape[1:]), dtype)
    rows = max(BLOCK_FLOATS // X.shape[1], 1)

    def fill(share: range) -> None:
        for part in chunks(share, rows):
            np.matmul(X[part].astype(dtype, copy=False), coef, out=scores[part])
            scores[part] += intercept

    with np.errstate(all="ignore"):
        share_out(fill, range(len(X)), rows)
    return scores


@partial(jit, static_argnums=3)
def _on_device(
    X: Array, coef: Array, intercept: Array, dtype: np.dtype
) -> tuple[Array, Array]:
    scores = jnp.matmul(X, coef, precision="highest") + intercept
    return scores.astype(dtype), jnp.isfinite(scores).all()
