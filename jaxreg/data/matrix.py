"""An X that is not one dense array: sparse, streamed or spread over devices."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Matrix(ABC):
    """What code outside a `Design` may ask of such an X. It has an array's sizes."""

    shape: tuple[int, int]
    dtype: np.dtype
    ndim = 2

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("This needs X as one dense array in memory.")

    @property
    @abstractmethod
    def design(self) -> Any:
        """The class of `Design` that reads it."""

    @abstractmethod
    def __getitem__(self, rows: Any) -> Any:
        """Return some rows, in memory."""

    @abstractmethod
    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        """Return the product, for every row."""

    def toarray(self) -> np.ndarray:
        return self[np.arange(len(self))]

    def first_not_finite(self) -> tuple[int, int, float] | None:
        """Its row, column and value. Kinds that are checked when made have none."""
        return None
