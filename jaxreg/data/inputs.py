"""Turning what users pass into arrays, or into an error that names the cause.

Values are checked only when they are known: under a trace, only shapes are.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxreg.arrays import Array, tracing, xp
from jaxreg.data.device import SMALL_FLOATS
from jaxreg.data.matrix import Matrix
from jaxreg.data.sparse import SparseMatrix


def as_numbers(values: Any, name: str) -> Array:
    """Return a real NumPy or JAX array, sharing memory with `values` if possible."""
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, but must be dense. Use .toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) values. Drop or fill them.")
    if not isinstance(values, jax.Array):
        try:
            values = _from_pandas(values) if hasattr(values, "iloc") else values
            values = np.asarray(values)
            if values.dtype.kind in "OSU" or values.dtype == np.longdouble:
                values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            message = f"{name} must hold only numbers, with none missing: {error}"
            raise type(error)(message) from error
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or times. Convert them to numbers.")
    return values


def _from_pandas(table: Any) -> np.ndarray:
    # Left to itself, pandas boxes each value of a frame that mixes types.
    types = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    plain = all(isinstance(each, np.dtype) for each in types)
    if (plain and len(types) == 1) or any(each.kind in "cmM" for each in types):
        return table.to_numpy()
    return table.to_numpy(np.float64, na_value=np.nan)


def as_matrix(X: Any) -> Array:
    """Return an array, or a `Matrix`. A small sparse one is quicker as an array."""
    if sparse.issparse(X):
        as_numbers(np.zeros(0, X.dtype), "X")
        small = X.ndim != 2 or math.prod(X.shape) <= SMALL_FLOATS
        X = X.toarray() if small else SparseMatrix.of(X)
    X = X if isinstance(X, Matrix) else as_numbers(X, "X")
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D (rows x features), but its shape is {X.shape}. Reshape "
            "your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    for size, unit in zip(X.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"X is empty: it has 0 {unit} (shape={X.shape}) while a minimum of 1 "
                "is required."
            )
    return X


def as_target(y: Any, n_rows: int) -> Array:
    require_target(y)
    y = as_numbers(y, "y")
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must be a vector or a matrix, but its shape is {y.shape}.")
    require_rows(y, n_rows, "y")
    return y


def as_plain(y: Any, name: str = "y") -> np.ndarray:
    """Return targets or labels as NumPy numbers or text, which can be joined."""
    require_target(y)
    plain = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if plain.dtype == object:
        mixed = len({isinstance(each, str) for each in plain.flat}) > 1
        plain = plain if mixed else np.array(plain.tolist())
    if plain.dtype == object or np.ma.is_masked(y) or not plain.ndim:
        raise ValueError(
            f"{name} must hold a number or a text for each row, with none missing."
        )
    return plain


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError("y is sparse, but must be dense. Use .toarray().")


def require_rows(values: Array, n_rows: int, name: str) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} must have the same number of rows (samples), but X has "
            f"{n_rows} and {name} has {len(values)}."
        )


def as_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return one weight per row, or None if none were given."""
    if sample_weight is None:
        return None
    weight = for_each_row(sample_weight, n_rows)
    if not (tracing() or weight.any()):
        raise ValueError("Every sample weight is zero: give some row a weight.")
    return weight


def for_each_row(sample_weight: Any, n_rows: int) -> Array:
    """Check the weights of some rows, which unlike those of all may be all zero."""
    weight = as_numbers(sample_weight, "sample_weight")
    if weight.ndim > 1:
        raise ValueError(f"sample_weight must be 1-D, but its shape is {weight.shape}.")
    weight = xp.asarray(weight, float)
    weight = weight if weight.ndim else xp.full(n_rows, weight)
    require_rows(weight, n_rows, "sample_weight")
    return not_negative(weight, "sample_weight")


def as_strength(
    strength: Any, n_features: int, name: str = "The penalty's strength"
) -> Array:
    """Return a penalty's strength for each feature."""
    strength = xp.asarray(as_numbers(strength, name), float)
    if strength.shape not in ((), (n_features,)):
        raise ValueError(
            f"{name} must be a number or one per feature ({n_features}), but its "
            f"shape is {strength.shape}."
        )
    return xp.full(n_features, not_negative(strength, name))


def not_negative(values: Array, name: str) -> Array:
    """Return finite values that are 0 or more. A trace gets NaN in place of errors."""
    if tracing():
        return jnp.where(values < 0, np.nan, values)
    least = values.min()
    if not 0 <= least <= values.max() < np.inf:
        require_finite(values, name)
        raise ValueError(f"{name} must not be negative, but {least:g} was given.")
    return values


def require_finite(values: Array, name: str) -> None:
    """Name the first NaN or infinity in `values`, if there is one."""
    if found := _first_not_finite(values):
        *index, value = found
        kind = "NaN (a missing value)" if np.isnan(value) else "infinity"
        at = ", ".join(map("{} {}".format, ("row", "column"), index))
        raise ValueError(
            f"{name} contains {kind}{at and ' at '}{at}. Drop or replace such values."
        )


def _first_not_finite(values: Array) -> tuple | None:
    if isinstance(values, Matrix):
        return values.first_not_finite()
    finite = (jnp if isinstance(values, jax.Array) else np).isfinite(values)
    if finite.all():
        return None
    index = np.unravel_index(np.asarray(finite).argmin(), values.shape)
    return *index, np.asarray(values)[index]


def require_no_infinity(values: Array, name: str) -> None:
    """Like `require_finite`, but let NaN pass."""
    values = values.raw.data if isinstance(values, SparseMatrix) else values
    library = jnp if isinstance(values, jax.Array) else np
    if library.isinf(values).any():
        require_finite(library.where(library.isnan(values), 0, values), name)


def as_validation(X_val: Any, y_val: Any, weight: Any, X: Array, y: Array) -> tuple:
    if X_val is None or y_val is None:
        raise ValueError("Pass both X_val and y_val, or neither.")
    is_matrix = sparse.issparse(X_val) or isinstance(X_val, Matrix)
    X_val = as_matrix(X_val) if is_matrix else as_numbers(X_val, "X_val")
    y_val = as_numbers(y_val, "y_val")
    rows = X_val.shape[:1]
    if (X_val.shape, y_val.shape) != (
        rows + X.shape[1:],
        rows + y.shape[1:],
    ) or 0 in rows:
        raise ValueError(
            f"X_val and y_val must have some rows, and the columns of X {X.shape} and "
            f"y {y.shape}, but their shapes are {X_val.shape} and {y_val.shape}."
        )
    if not tracing():
        require_finite(X_val, "X_val")
        require_finite(y_val, "y_val")
    return X_val, y_val, as_weights(weight, len(X_val))


def as_start(start: Any, n_features: int, scores: tuple[int, ...]) -> tuple:
    coef, intercept = (xp.asarray(as_numbers(a, "start"), float) for a in start[:2])
    if coef.shape != (n_features, *scores) or intercept.shape not in ((), scores):
        raise ValueError(
            f"start must be (coef, intercept) of shapes {(n_features, *scores)} and "
            f"{scores}, but they are {coef.shape} and {intercept.shape}."
        )
    return coef, intercept
