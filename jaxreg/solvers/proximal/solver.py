"""The solver for sparse fits, and its paths."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, scan, xp
from jaxreg.linalg import TINY
from jaxreg.objective import Objective
from jaxreg.solvers import descent
from jaxreg.solvers.proximal.conditions import duality_gap
from jaxreg.solvers.proximal.on_gram import GramSearch
from jaxreg.solvers.proximal.on_rows import RowSearch
from jaxreg.solvers.proximal.on_slopes import SlopeSearch
from jaxreg.solvers.result import Result

# The most columns whose whole Gram matrix pays, for one fit and for a path.
GRAM_COLUMNS, PATH_GRAM_COLUMNS = 300, 2000
SPARSE_SIZE = 1000  # with more rows and columns, too many weights may be in use
OVERWHELMING = 1e25  # times a penalty, it leaves only the free weights


class Grid(NamedTuple):
    """Multiples of a penalty."""

    factors: Array
    relative: bool | None  # unless None, 1 is the least that makes every weight zero


@dataclass(frozen=True)
class ProximalNewton(descent.Budget):
    """Newton's method for a smooth loss with an L1 penalty or positive weights.

    It stops when each weight's optimality condition holds to `tol` times its penalty.
    `parallel` chooses the inner steps: accelerated proximal ones, or coordinate
    descent. By default only a CPU takes the second.

    >>> from jaxreg import fit, penalties
    >>> options = {"penalty": penalties.l1(1.5), "solver": ProximalNewton(tol=1e-8)}
    >>> fit([[-1], [1]], [-2, 2], **options).coef.round(6)
    array([0.5])
    """

    tol: float = 1e-4
    max_iter: int = 500
    parallel: bool | None = None

    def solve(self, objective: Objective, start: Array | None) -> Result:
        return self._fit(objective, _begin(objective, start, GRAM_COLUMNS))[1]

    def path(self, objective: Objective, start: Array | None, grid: Grid) -> Result:
        """Fit each multiple of the penalty, from the last one's result and Hessian."""

        def times(factor: Array) -> Objective:
            penalty = objective.penalty
            scaled = penalty._replace(l1=penalty.l1 * factor, l2=penalty.l2 * factor)
            return replace(objective, penalty=scaled)

        def fit(search: Search, factor: Array) -> tuple[Search, Result]:
            search, result = self._fit(times(factor), search)
            return search, result._replace(strength=factor)

        search, factors = _begin(objective, start, PATH_GRAM_COLUMNS), grid.factors
        if grid.relative is not None:
            held = objective.penalty._replace(l1=objective.penalty.l1 * OVERWHELMING)
            search = self._fit(replace(objective, penalty=held), search)[0]
            slope, (up, down) = search.point.bare.gradient, objective.kink
            pull = xp.where(up > 0, xp.maximum(-slope / up, slope / down), 0)
            factors = factors * xp.maximum(pull.max() * (1 + 1e-6 * self.tol), TINY)
        return scan(fit, search, factors)

    def _fit(self, objective: Objective, search: "Search") -> tuple["Search", Result]:
        search = search.minimised(objective, self.tol, self.max_iter, self.parallel)
        result = Result.of(search.point.theta, search.status, search.n_iter)
        if objective.loss.function is losses.squared:
            result = result._replace(gap=duality_gap(objective, search.point))
        return search, result._replace(violation=search.violation)


Search = GramSearch | RowSearch | SlopeSearch


def fits_on_gram(n: int, p: int, most: int = GRAM_COLUMNS) -> bool:
    return p <= min(max(n, 64), most)


def _begin(objective: Objective, start: Array | None, gram_columns: int) -> Search:
    theta = xp.zeros(objective.shape) if start is None else start
    theta = xp.where((theta < 0) & (objective.kink.down == np.inf), 0, theta)
    n, p = objective.data.X.shape
    if objective.loss.function is losses.squared and fits_on_gram(n, p, gram_columns):
        return GramSearch.begin(objective, theta)
    wide_and_sparse = objective.data.fill < 1 and min(n, p) > SPARSE_SIZE
    return (SlopeSearch if wide_and_sparse else RowSearch).begin(objective, theta)
