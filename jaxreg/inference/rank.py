"""Whether the columns identify the coefficients, and how to keep their digits."""

import numpy as np

from jaxreg.data import placement
from jaxreg.data.design import Design
from jaxreg.data.summary import Summary
from jaxreg.linalg import rounding_noise

WELL_CONDITIONED = 1e-3  # the least singular value at which a Hessian keeps 10 digits
NAMED = 10


def whitening(data: Design, names: list[str]) -> np.ndarray | None:
    """Return combinations of the columns that are orthonormal, or None if X will do."""
    what = f"The covariance of {data.width:,} columns"
    placement.require_memory(data.X, 80 * data.width**2, what, "Use fewer features.")
    origin, root = Summary.of(data.X, np.zeros(len(data.y)), data.weight)
    ones = root[:, :1]
    columns = (root[:, 1:-1] + ones * (origin[:-1] - data.shift)) * data.scale
    root = np.hstack([columns, ones])[:, : data.width]
    root = np.pad(root, ((0, max(data.width - len(root), 0)), (0, 0)))
    norm = np.linalg.norm(root, axis=0)
    offset = data.per_column(np.abs(data.shift * data.scale * ones[0]), 0)

    _, values, axes = np.linalg.svd(
        root / rounding_noise(data.stored, norm + offset, norm)
    )
    if (values < 1).any():
        tied = np.abs(axes[values < 1]).max(axis=0) > 1e-4
        involved = [name for name, flag in zip(names, tied, strict=False) if flag]
        raise ValueError(
            f"The columns {involved[:NAMED]} are constant or collinear, so their "
            "coefficients are not identified and have no p-values. Drop one of them, "
            "such as one level of each category (drop='first')."
        )
    _, values, axes = np.linalg.svd(root / norm)
    if values.min() > WELL_CONDITIONED:
        return None
    return axes / values[:, None] / norm * np.abs(ones[0])
