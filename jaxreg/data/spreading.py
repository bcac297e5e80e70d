"""Putting NumPy rows on every device, of one process or of many."""

import io
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.data import inputs
from jaxreg.data.sharded import Spread


def spread(X: Any, y: Any, sample_weight: Any = None) -> tuple:
    """Share any number of rows out over all devices, as the arguments of a `fit`.

    After `jax.distributed.initialize`, every process calls this with its own rows. X
    stays on each one's devices, and all get the y and the weights of all, in the order
    of the processes. Bad input on one process raises a `ValueError` on each.

    >>> from jaxreg import LinearRegression
    >>> LinearRegression().fit(*spread([[0], [1], [2]], [1, 3, 5])).coef_.round(5)
    array([2.])
    """
    header = X[:0] if hasattr(X, "columns") else None
    try:
        names = np.array(list(map(str, getattr(X, "columns", ()))), str)
        X = np.asarray(inputs.as_matrix(X))
        inputs.require_finite(X, "X")
        inputs.require_rows(y := inputs.as_plain(y), len(X), "y")
        own = {"y": y, "row": X[:0], "names": names}
        if sample_weight is not None:
            own["weight"] = inputs.for_each_row(sample_weight, len(X))
    except (TypeError, ValueError) as error:
        own = {"error": np.array(f"On process {jax.process_index()}: {error}")}
    parts = _exchanged(own)
    for part in parts:
        if "error" in part:
            raise ValueError(part["error"].item())
    if len({_layout(part) for part in parts}) > 1:
        raise ValueError("Every process must bring the same columns and kind of y.")

    dtype = np.result_type(*(part["row"] for part in parts))
    X = _placed(X.astype(dtype, copy=False), [len(part["y"]) for part in parts])
    X = replace(X, header=header)
    y = np.concatenate([part["y"] for part in parts])
    if not any("weight" in part for part in parts):
        return X, y
    weights = [part.get("weight", np.ones(len(part["y"]))) for part in parts]
    return X, y, np.concatenate(weights)


def _layout(part: dict) -> tuple:
    y = part["y"]
    return part["row"].shape, *part["names"], y.shape[1:], y.dtype.kind in "SU"


def _exchanged(arrays: dict) -> list[dict]:
    """Return every process's arrays, whose shapes and types may differ."""
    np.savez(buffer := io.BytesIO(), **arrays)
    own = np.frombuffer(buffer.getvalue(), np.uint8)
    with jax.enable_x64(True):
        sizes = multihost_utils.process_allgather(np.int64(len(own)))
        rows = multihost_utils.process_allgather(
            np.pad(own, (0, sizes.max() - len(own)))
        )
    pairs = zip(rows, sizes, strict=True)
    return [dict(np.load(io.BytesIO(row[:size].tobytes()))) for row, size in pairs]


def _placed(X: np.ndarray, counts: list[int]) -> Spread:
    groups = [jax.local_devices(i) for i in range(len(counts))]
    share = max(-(n // -len(group)) for n, group in zip(counts, groups, strict=True))
    starts = share * np.cumsum([0, *map(len, groups)])
    sharding = NamedSharding(
        Mesh(np.concatenate(groups), "rows"), PartitionSpec("rows")
    )

    def shard(index: Any) -> np.ndarray:
        rows = X[(index[0].start or 0) - starts[jax.process_index()] :][:share]
        return (
            rows
            if len(rows) == share
            else np.pad(rows, ((0, share - len(rows)), (0, 0)))
        )

    with jax.enable_x64(True):
        array = jax.make_array_from_callback((starts[-1], X.shape[1]), sharding, shard)
    return Spread(
        array, np.concatenate(list(map(np.arange, starts, starts[:-1] + counts)))
    )
