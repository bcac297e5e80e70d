"""All that a squared loss needs of any number of rows, in one small triangle."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.kinds import dense_rows, opened
from jaxreg.data.threads import chunks, share_out
from jaxreg.linalg import Factor, rounding_noise

# The least eigenvalue at which a Gram matrix has the digits that a fit needs.
TRUSTED = {np.dtype(np.float32): 4e-3, np.dtype(np.float64): 1e-5}
QR_ROWS = 2048


class Summary(NamedTuple):
    """The R of a QR of the weighted rows [1, X - origin, y - origin].

    Unlike sums of squares, it loses no digits to offsets or nearly collinear columns.
    """

    origin: np.ndarray  # for the columns of X, then of y
    root: np.ndarray

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None) -> "Summary":
        """Summarise rows of finite values, some of which have weight."""
        y = np.asarray(y, float).reshape(len(y), -1)
        inputs.require_finite(y, "y")
        level = y[0 if weight is None else weight.argmax()]
        with opened(X, y - level, weight) as data:
            origin = np.append(data.shift, level)
            root = _by_cholesky(data) if len(y) > 4 * len(origin) else None
            root = _by_reflections(data) if root is None else root
        if not np.isfinite(root).all():
            inputs.require_finite(X, "X")
            raise ValueError("The squares of X or y overflow. Rescale huge values.")
        return cls(origin, root / np.r_[1, data.scale, np.ones(len(level))])

    def merged(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows."""
        gap = np.append(0, other.origin - self.origin)
        moved = other.root + other.root[:, :1] * gap
        return self._replace(root=_stack(self.root, moved))

    def without_rounding(self, p: int, stored: np.dtype) -> "Summary":
        """Make the first `p` columns exactly collinear, where they are to rounding."""
        root, norm = self.root.copy(), np.linalg.norm(self.root[1:, 1 : p + 1], axis=0)
        offset = np.abs(root[0, 0] * self.origin[:p] + root[0, 1 : p + 1])
        noise = rounding_noise(stored, norm + offset, norm)
        left, values, right = np.linalg.svd(root[1:, 1 : p + 1] / noise, False)
        rounding = (left * values * (values < 1)) @ right
        root[1:, 1 : p + 1] -= rounding * noise * (norm > 0)
        return self._replace(root=root)

    def rows(self, origin: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return a few rows of [X, y] - origin with the same moments, and weights."""
        first, centred = self.root[0], self.root[1:, 1:]
        count, total = len(self.root), first[0] ** 2
        # A reflection that spreads the first row evenly over them all.
        spread = centred.sum(axis=0) / count**0.5
        rows = np.vstack([spread, centred - spread / max(count**0.5 - 1, 0.1)])
        mean = self.origin - origin + first[1:] / first[0]
        return mean + rows * (count / total) ** 0.5, np.full(count, total / count)


def _by_cholesky(data: Design) -> np.ndarray | None:
    """The quick way, or None if the columns are too close to collinear for it."""
    gram, moment, square = data.sum(_products)
    p = len(data.scale)
    order = np.r_[p, :p, p + 1 : p + 1 + len(square)]
    gram = np.block([[gram, moment.T], [moment, square]])[order][:, order]
    factor = Factor.of(gram)
    if factor.least_eigenvalue() > TRUSTED[data.dtype]:
        return factor.lower.T * np.sqrt(gram.diagonal())
    return _by_cholesky(data.widened()) if data.can_widen else None


def _products(block: Block) -> tuple[Array, Array, Array]:
    weighted = block.weigh(block.y)
    moment = block.correlate(weighted.astype(block.X.dtype))
    return block.gram(block.weight), moment, weighted.T @ block.y


def _by_reflections(data: Design) -> np.ndarray:
    def rows(part: slice) -> np.ndarray:
        X = (dense_rows(data.X, part) - data.shift) * data.scale
        table = np.column_stack([np.ones(len(X)), X, data.y[part]])
        return (
            table if data.weight is None else np.sqrt(data.weight[part, None]) * table
        )

    def root(share: range) -> np.ndarray:
        size = max(QR_ROWS, 4 * data.width)
        return reduce(_stack, map(rows, chunks(share, size)), rows(slice(0)))

    first, *rest = share_out(root, range(len(data.y)), QR_ROWS)
    return reduce(_stack, rest, first)


def _stack(upper: np.ndarray, lower: np.ndarray) -> Array:
    return np.linalg.qr(np.vstack([upper, lower]), mode="r")
