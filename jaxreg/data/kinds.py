"""Which `Design` reads which data."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from jaxreg.arrays import Array
from jaxreg.data import placement
from jaxreg.data.design import Design
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign


def kind_of(X: Array) -> type[Design]:
    return HostDesign if isinstance(X, np.ndarray) else DeviceDesign


@contextmanager
def opened(X: Array, y: Array, weight: Array | None) -> Iterator[Design]:
    """Read X where it lies, outside a trace, as a design with an intercept."""
    device = placement.accelerator_for(X, may_send=False)
    with placement.scope(on_host=device is None):
        X, y = placement.place(X, y, device)
        yield kind_of(X).of(X, y, weight, True)
