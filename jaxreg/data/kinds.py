"""Which `Design` reads which data, and on what device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import Array
from jaxreg.data import placement
from jaxreg.data.design import Design
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign, take_rows
from jaxreg.data.matrix import Matrix
from jaxreg.data.sharded import Spread, mesh_of
from jaxreg.data.sparse import SparseMatrix
from jaxreg.data.stream import Stream


def kind_of(X: Array) -> type[Design]:
    if isinstance(X, Matrix):
        return X.design
    return HostDesign if isinstance(X, np.ndarray) else DeviceDesign


def is_sharded(X: Array) -> bool:
    return isinstance(X, Spread) or mesh_of(X) is not None


def is_whole(X: Array) -> bool:
    """Whether X is one dense array on one device."""
    return not isinstance(X, Matrix) and mesh_of(X) is None


def routed(X: Array, may_send: bool) -> tuple[Array, Any]:
    """Return X, and the device for a solver to run on: None for NumPy.

    NumPy steers the fit of sparse or oversized data, whose passes a GPU may still take.
    """
    if isinstance(X, SparseMatrix):
        return replace(X, device=placement.accelerator_for(X.raw.data, may_send)), None
    if isinstance(X, Matrix):
        return X, None
    device = placement.accelerator_for(X, may_send)
    if isinstance(X, np.ndarray) and device and not placement.has_room(device, X):
        return Stream.to_device(X, device), None
    return X, device


@contextmanager
def opened(
    X: Array, y: Array, weight: Array | None, fit_intercept: bool = True
) -> Iterator[Design]:
    """Read X outside a trace, on one device."""
    if is_sharded(X):
        X = rows_of(X, np.arange(len(X)))
    X, device = routed(X, may_send=False)
    with placement.scope(on_host=device is None):
        X, y = placement.place(X, y, device)
        yield kind_of(X).of(X, y, weight, fit_intercept)


def rows_of(X: Array, rows: Any) -> Array:
    """Return some rows of any X, in NumPy or SciPy."""
    if isinstance(X, np.ndarray):
        return X[rows] if isinstance(rows, slice) else take_rows(X, rows)
    with jax.enable_x64(True):
        found = (X if mesh_of(X) is None else Spread(X, np.arange(len(X))))[rows]
    return found if isinstance(found, Matrix) else np.asarray(found)


def dense_rows(X: Array, rows: Any) -> np.ndarray:
    found = rows_of(X, rows)
    return found.toarray() if isinstance(found, SparseMatrix) else found
