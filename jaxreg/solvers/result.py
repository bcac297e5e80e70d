"""What every solver takes and returns."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from jaxreg import plots
from jaxreg.arrays import Array, xp
from jaxreg.objective import Objective


class Status(IntEnum):
    """Why a solver stopped.

    >>> from jaxreg import fit
    >>> Status(fit([[0], [1]], [0, 1]).status).name
    'CONVERGED'
    """

    CONVERGED = 0
    MAX_ITER = 1  # it used its budget of iterations
    STALLED = 2  # no step lowers the objective: it is not smooth, or not precise
    NO_OPTIMUM = 3  # the classes are separable, and nothing holds coefficients back
    NOT_FINITE = 4  # the data or the loss gave NaN or infinity
    DIVERGED = 5  # the learning rate is too large
    OVERLAP = 6  # no plane separates the classes, so there is no hard margin


class History(NamedTuple):
    """The model at the end of each epoch. Losses are means, without the penalty.

    >>> from jaxreg import SGDRegressor
    >>> model = SGDRegressor(max_iter=3, tol=None).fit([[0], [1]], [0, 1])
    >>> len(model.history_.train_loss)
    3
    """

    train_loss: Array
    val_loss: Array | None = None
    coef: Array | None = None
    intercept: Array | None = None

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses against the epoch."""
        return plots.history(self.train_loss, self.val_loss, ax)


History.__module__ = "jaxreg"  # as a pickle names it, wherever this file goes


class Result(NamedTuple):
    theta: Array
    status: Array
    n_iter: Array
    history: History | None = None
    progress: dict | None = None
    violation: Array = None
    gap: Array = None
    multipliers: Array = None
    strength: Array = None

    @classmethod
    def of(cls, theta: Array, status: Array, n_iter: Array) -> Self:
        """Parameters that have diverged, or met bad values, become NaN."""
        theta = xp.where(status >= Status.NOT_FINITE.value, np.nan, theta)
        return cls(theta, xp.asarray(status, np.int32), xp.asarray(n_iter, np.int32))


class Fallback(NamedTuple):
    """A quick solver, and a sure one for the problems that it does not finish."""

    quick: "Solver"
    sure: "Solver"


class Solver(Protocol):
    """An algorithm: any object with a `solve`.

    >>> from jaxreg import fit
    >>> class Nothing:
    ...     def solve(self, objective, start):
    ...         return Result.of(np.zeros(objective.shape), Status.MAX_ITER, 0)
    >>> fit([[0], [1]], [0, 1], solver=Nothing()).coef
    array([0.])
    """

    def solve(self, objective: Objective, start: Array | None) -> Result:
        """Minimise `objective`, from the parameters `start` if they are given."""
