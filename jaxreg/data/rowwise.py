"""Applying a function of `xp` to arrays wherever they lie."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import Array, jit, tracing
from jaxreg.data import placement
from jaxreg.data.threads import chunks, share_out

BLOCK_FLOATS = 2**16  # a block and its temporaries stay in a core's own cache


def compute(function: Callable[..., Any], *arrays: Any) -> Any:
    """Call `function` in NumPy, or compiled on the device if any array is JAX's."""
    on_device = [each for each in arrays if isinstance(each, jax.Array)]
    if tracing() or not on_device:
        return function(*arrays)
    wide = any(each.dtype == np.float64 for each in on_device)
    with jax.enable_x64(jax.enable_x64.value or wide):
        return _compiled(function, *arrays)


_compiled = jit(lambda function, *arrays: function(*arrays), static_argnums=0)


def transform(function: Callable[..., Array], X: Array, width: int, *args: Any) -> Any:
    """Return `function(X, *args)`, which has `width` floats for each row of X.

    NumPy input goes block by block on every core, so no temporary is as large as X.
    """
    if tracing() or isinstance(X, jax.Array):
        return compute(function, X, *args)
    rows = max(BLOCK_FLOATS // width, 16)
    if len(X) <= rows:
        return np.ascontiguousarray(function(X, *args))
    out = np.empty((len(X), width), placement.float_for(X))

    def fill(share: range) -> None:
        for part in chunks(share, rows):
            out[part] = function(X[part], *args)

    share_out(fill, range(len(X)), 4 * rows)
    return out
