"""Class labels of any type, and the weights of their classes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import column_or_1d

from jaxreg.arrays import Array, jit
from jaxreg.data import inputs, placement

PROBE_ROWS, FEW_CLASSES = 128, 32


def encode(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and which rows are in each (classes x rows)."""
    labels = as_labels(y)
    inputs.require_rows(labels, n_rows, "y")
    # Comparing with the classes of a few rows is far quicker than sorting them all.
    classes = _classes(labels[:: len(labels) // PROBE_ROWS + 1])
    if len(classes) <= FEW_CLASSES:
        members = labels == classes[:, None]
        if np.count_nonzero(members) == len(labels):
            return classes, members
    classes = _classes(labels)
    # Each row has a score for each class, and a Hessian holds each pair of classes.
    size = 8 * len(classes) * (len(labels) + 32 * len(classes))
    what = f"A fit of {len(classes):,} classes on {len(labels):,} rows"
    placement.require_memory(labels, size, what, "If y is a quantity, use a regressor.")
    return classes, labels == classes[:, None]


def listed(classes: Any) -> np.ndarray:
    return _classes(as_labels(classes))


def among(classes: np.ndarray, y: Any, name: str) -> np.ndarray:
    """Return which rows are in each of the `classes`, which must cover `y`."""
    labels = as_labels(y)
    members = labels == classes[:, None]
    if np.count_nonzero(members) < len(labels):
        stray = labels[~members.any(axis=0)].tolist()[0]
        raise ValueError(
            f"{name} holds {stray!r}, which is not among the classes {classes}."
        )
    return members


def as_labels(y: Any) -> np.ndarray:
    inputs.require_target(y)
    if np.ma.is_masked(y) or (hasattr(y, "isna") and np.any(y.isna().to_numpy())):
        raise ValueError("y contains NaN (a missing label). Drop those rows.")
    labels = np.asarray(y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        _classes(np.array(list({*np.array(y, object).flat}), object))  # NaN is no text
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def _classes(labels: np.ndarray) -> np.ndarray:
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise ValueError(
            f"The labels in y cannot be sorted: some are missing, or of another type "
            f"than the rest ({error})."
        ) from error
    numbers = np.array(classes.tolist()) if classes.dtype == object else classes
    if numbers.dtype.kind == "f":
        if not np.isfinite(numbers).all():
            raise ValueError("y contains NaN or infinity. Drop those rows.")
        if (numbers % 1).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs y to hold classes; "
                "for a numeric target, use a regressor."
            )
    return classes


def class_factors(
    class_weight: Any, classes: np.ndarray, members: np.ndarray, weight: Array | None
) -> np.ndarray | None:
    """Return each class's weight, or None for ones. Two must have rows of weight."""
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two."
        )
    if class_weight is None and weight is None:
        return None
    totals = (
        members.sum(axis=1) if weight is None else np.einsum("kn,n->k", members, weight)
    )
    factors = _class_factors(class_weight, classes, totals)
    if np.count_nonzero(totals * factors) < 2:
        raise ValueError(
            "Fewer than two classes have any weight; a classifier needs two. Check "
            "sample_weight and class_weight."
        )
    return None if class_weight is None else factors


def weighted(factors: Array | None, members: np.ndarray, weight: Array | None) -> Array:
    """Multiply sample weights by those of the rows' classes. Either may be None."""
    if factors is None:
        return weight
    return np.einsum("kn,k->n", members, factors) * (1 if weight is None else weight)


def _class_factors(class_weight: Any, classes: np.ndarray, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}."
        )
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    return inputs.not_negative(factors, "class_weight")


def decode(classes: np.ndarray, index: Array) -> Array:
    """Return labels as a JAX array if `index` is one and JAX can hold them."""
    if isinstance(index, jax.Array) and classes.dtype.kind in "biuf":
        held = classes.astype(jax.dtypes.canonicalize_dtype(classes.dtype))
        if (held == classes).all():
            return _looked_up(held, index)
    return classes.take(np.asarray(index))


@jit
def _looked_up(classes: Array, index: Array) -> Array:
    """With no gather, which rows that are explicitly sharded would refuse."""
    chosen = index[:, None] == jnp.arange(len(classes))
    return (chosen * classes).sum(axis=1).astype(classes.dtype)
