"""Covariances that trust the rows' own gradients, and not the model's noise."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.device import product_rows
from jaxreg.data.kinds import dense_rows
from jaxreg.data.threads import chunks, share_out
from jaxreg.objective import Objective

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
WHOLE_LEVERAGE = 1 - 1e-10


class Rows(NamedTuple):
    """How often each row was seen, how much each sighting weighs, and its group."""

    repeats: np.ndarray
    precision: np.ndarray
    groups: np.ndarray | None  # numbered from 0

    @classmethod
    def of(
        cls, n: int, weight: Array, repeats: bool | None, factor: Array, groups: Any
    ) -> "Rows":
        weight = np.ones(n) if weight is None else weight
        repeats = not (weight % 1).any() if repeats is None else repeats
        count, precision = (weight, np.ones(n)) if repeats else (np.ones(n), weight)
        precision = precision if factor is None else precision * factor
        return cls(count * (precision > 0), precision, _numbered(groups, n))

    @property
    def weight(self) -> np.ndarray | None:
        weight = self.repeats * self.precision
        return None if (weight == 1).all() else weight

    @property
    def total(self) -> float:
        return float(self.repeats.sum())


def _numbered(groups: Any, n: int) -> np.ndarray | None:
    if groups is None:
        return None
    groups = inputs.as_plain(groups, "groups")
    if groups.shape != (n,) or (groups != groups).any():
        raise ValueError(f"groups must have a label for each of {n} rows, and no NaN.")
    return np.unique(groups, return_inverse=True)[1]


def checked(cov_type: str, rows: Rows, squared: bool, class_weights: bool) -> str:
    if not isinstance(cov_type, str):
        raise TypeError("cov_type must be a name. Pass weights as sample_weight=.")
    cov_type = (
        "classical" if cov_type == "nonrobust" else cov_type
    )  # as statsmodels has it
    if cov_type not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {COV_TYPES}, not {cov_type!r}.")
    if (cov_type == "cluster") != (rows.groups is not None):
        raise ValueError("Pass both cov_type='cluster' and groups, or neither.")
    if cov_type in ("HC1", "HC2", "HC3") and not squared:
        raise ValueError(f"{cov_type} corrects least squares only. Use 'HC0'.")
    if cov_type == "classical" and class_weights:
        raise ValueError("With class weights only 'HC0' and 'cluster' are valid.")
    return cov_type


def root(
    objective: Objective,
    theta: np.ndarray,
    bread: np.ndarray,
    rows: Rows,
    cov_type: str,
    n_parameters: int,
) -> np.ndarray:
    """Return a root of H⁻¹(Σ g gᵀ)H⁻¹, given the root `bread` of H⁻¹."""
    data, size = objective.data, product_rows(theta.size)

    def gradients(part: slice | np.ndarray) -> np.ndarray:
        """Those of one sighting of each row."""
        block = data.block(dense_rows(data.X, part), data.y[part], None, size)
        slopes = block.per_row(objective.loss.terms, block.scores(theta))[1]
        weight, columns = (
            rows.precision[part] * (rows.repeats[part] > 0),
            block.columns(),
        )
        if cov_type in LEVERAGE_POWERS:
            leverage = weight * np.square(columns @ bread).sum(axis=1)
            if leverage.max() > WHOLE_LEVERAGE:
                raise ValueError(
                    f"One row alone fixes a coefficient, so {cov_type} is not defined. "
                    "Drop that feature, or use 'HC1'."
                )
            weight = weight / (1 - leverage) ** LEVERAGE_POWERS[cov_type]
        slopes = weight[:, None] * slopes.reshape(len(columns), -1)
        return (slopes[:, :, None] * columns[:, None]).reshape(len(columns), -1)

    def independent(share: range) -> np.ndarray:
        meat = np.zeros((theta.size, theta.size))
        for part in chunks(share, size):
            each = gradients(part)
            each *= np.sqrt(rows.repeats[part, None])
            meat += each.T @ each
        return meat

    n = rows.total
    if rows.groups is None:
        meat = np.sum(share_out(independent, range(len(data.y)), size), axis=0)
        meat *= n / (n - n_parameters) if cov_type == "HC1" else 1
    else:
        if (count := len(np.unique(rows.groups[rows.repeats > 0]))) < 2:
            raise ValueError("Clustered errors need two groups or more.")
        sums = np.zeros((rows.groups.max() + 1, theta.size))
        for part in chunks(range(len(data.y)), size):
            order = part.start + np.argsort(rows.groups[part])
            present, starts = np.unique(rows.groups[order], return_index=True)
            each = rows.repeats[order, None] * gradients(order)
            sums[present] += np.add.reduceat(each, starts)
        meat = sums.T @ sums * count / (count - 1) * (n - 1) / (n - n_parameters)
    values, axes = np.linalg.eigh(bread.T @ meat @ bread)
    return bread @ axes * np.sqrt(np.maximum(values, 0))
