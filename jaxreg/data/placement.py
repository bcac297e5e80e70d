"""Where a fit runs, and where its results go."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np

from jaxreg.arrays import Array, tracing

T = TypeVar("T")

# A CPU has fitted smaller NumPy data before a GPU would have received it.
WORTH_SENDING = 2**22


def accelerator_for(X: Array) -> Any:
    """Return the sharding or device that should fit X, or None for the CPU."""
    if isinstance(X, jax.Array):
        return None if next(iter(X.devices())).platform == "cpu" else X.sharding
    if X.size < WORTH_SENDING and _has_cpu():
        return None
    device = jax.default_device.value or jax.default_backend()
    device = jax.local_devices(backend=device)[0] if isinstance(device, str) else device
    return None if device.platform == "cpu" else device


def _has_cpu() -> bool:
    return "cpu" in (jax.config.values["jax_platforms"] or "cpu")


@contextmanager
def on_host() -> Iterator[None]:
    """Run NumPy and its compiled kernels on the CPU, in float64.

    Overflow is silent here because results are checked, and errors name the cause.
    """
    device = "cpu" if _has_cpu() else None
    with jax.enable_x64(True), jax.default_device(device), np.errstate(all="ignore"):
        yield


def float_for(X: Array) -> np.dtype:
    """The type of results: float32 for narrow floats, else what the caller can hold."""
    if X.dtype.kind not in "biu":
        return np.dtype(np.float32 if X.dtype.itemsize <= 4 else np.float64)
    if isinstance(X, jax.Array) or tracing():
        return jax.dtypes.canonicalize_dtype(np.float64)
    return np.dtype(np.float64)


def send(X: Array, y: Array, device: Any) -> tuple[jax.Array, Array]:
    """Put X on its accelerator, where y will follow it."""
    if isinstance(y, jax.Array) and y.devices() != getattr(X, "devices", set)():
        y = np.asarray(y)
    return jax.device_put(X, device), y


def beside(X: Array, results: T) -> T:
    """Return NumPy `results` as the kind of array that X is, on the same device."""
    if not isinstance(X, jax.Array):
        return results
    devices = X.devices()
    with jax.enable_x64(True):
        return jax.device_put(results, devices.pop() if len(devices) == 1 else None)
