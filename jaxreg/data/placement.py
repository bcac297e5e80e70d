"""Where a fit runs, and where its results go."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import jax
import numpy as np
import psutil

from jaxreg.arrays import Array, tracing, widest_float
from jaxreg.data.design import stored_float
from jaxreg.data.matrix import Matrix
from jaxreg.data.sharded import mesh_of

T = TypeVar("T")

# A CPU has fitted smaller NumPy data before a GPU would have received it.
WORTH_SENDING = 2**22
SURELY_FREE = 2**27  # bytes; asking takes longer than a small transform


def accelerator_for(X: Array, may_send: bool = True) -> Any:
    """Return the sharding or device that should fit X, or None for the CPU."""
    if isinstance(X, jax.Array):
        on_host = next(iter(X.devices())).platform == "cpu" and mesh_of(X) is None
        return None if on_host else X.sharding
    if (X.size < WORTH_SENDING or not may_send) and _has_cpu():
        return None
    device = jax.default_device.value or jax.default_backend()
    device = jax.local_devices(backend=device)[0] if isinstance(device, str) else device
    return None if device.platform == "cpu" else device


def has_room(device: Any, X: np.ndarray) -> bool:
    """Whether the device can hold X, and as much again for a fit's own use."""
    return 2 * X.nbytes <= (device.memory_stats() or {}).get("bytes_limit", np.inf)


def _has_cpu() -> bool:
    return "cpu" in (jax.config.jax_platforms or "cpu")  # type: ignore[attr-defined]


@contextmanager
def scope(on_host: bool) -> Iterator[None]:
    """Allow float64 in this thread, and keep the host's compiled kernels on the CPU.

    Overflow is silent here because results are checked, and errors name the cause.
    """
    device = "cpu" if on_host else jax.default_device.value
    # A GPU would round to TF32.
    precision = nullcontext() if on_host else jax.default_matmul_precision("highest")
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        np.errstate(all="ignore"),
        precision,
    ):
        yield


def require_memory(X: Array, size: int, what: str, remedy: str) -> None:
    """Refuse a result of `size` bytes beside X, if it is more than there is."""
    if size < SURELY_FREE:
        return
    device = next(iter(X.devices())) if _is_placed(X) else None
    limit = ((device and device.memory_stats()) or {}).get("bytes_limit")
    limit = limit or psutil.virtual_memory().total
    if size > limit and not (tracing() and jax.default_backend() != "cpu"):
        raise MemoryError(
            f"{what} needs {size // 2**30:,} GiB, and there are {limit // 2**30:,}. "
            + remedy
        )


def _is_placed(X: Array) -> bool:
    return isinstance(X, jax.Array) and not isinstance(X, jax.core.Tracer)


def float_for(X: Array) -> np.dtype:
    """The type of results. For integers in JAX, it is the widest the caller can use."""
    in_jax = isinstance(X, jax.Array) and X.dtype.kind in "biu"
    return widest_float() if in_jax else stored_float(X)


def place(X: Array, y: Array, device: Any) -> tuple[Array, Array]:
    """Put X on `device`, where y will follow it, or view both as NumPy for None."""
    if device is None:
        return X if isinstance(X, Matrix) else np.asarray(X), np.asarray(y)
    if not isinstance(X, jax.Array):
        X = jax.device_put(X, device)
    apart = isinstance(y, jax.Array) and y.devices() != X.devices()
    return X, np.asarray(y) if apart else y


def beside(X: Array, results: T) -> T:
    """Return NumPy `results` as the kind of array that X is, on the same device."""
    if not isinstance(X, jax.Array):
        return results
    devices = X.devices()
    with jax.enable_x64(True):
        return jax.device_put(results, devices.pop() if len(devices) == 1 else None)
