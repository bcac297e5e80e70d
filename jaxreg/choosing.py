"""Which solver suits a loss, a penalty and a kind of data, and which cannot."""

import math

import numpy as np

from jaxreg import losses, penalties
from jaxreg.arrays import Array, tracing
from jaxreg.data.kinds import is_sharded, is_whole
from jaxreg.solvers import (
    LBFGS,
    SGD,
    AugmentedLagrangian,
    ClosedForm,
    InteriorPoint,
    Newton,
    ProximalNewton,
    Solver,
)
from jaxreg.solvers.result import Fallback

# Newton's method wins while a step takes fewer products than this. A row's loss and
# its derivatives cost as much as so many of them.
NEWTON_PRODUCTS, PRODUCTS_PER_LOSS = 1.6e7, 600
KINKED = (losses.hinge, losses.perceptron)
GRAM_COLUMNS = 1500  # beyond this, only one dense array is worth a Gram matrix


def choose_solver(
    loss: losses.Loss,
    penalty: penalties.Penalty,
    X: Array,
    y_shape: tuple[int, ...],
    has_offset: bool = False,
) -> Solver | Fallback:
    """The solver that `fit` uses when it is given none."""
    has_gram = is_whole(X) or X.shape[1] <= GRAM_COLUMNS
    has_interior = has_gram and not is_sharded(X)
    if loss is losses.hinge and penalty.is_ridge:
        return InteriorPoint() if has_interior else AugmentedLagrangian()
    if loss in KINKED or (
        isinstance(loss, losses.epsilon_insensitive) and not loss.squared
    ):
        raise ValueError(
            "No exact solver takes this loss, which has a kink, with this penalty. "
            "Pass solver=solvers.SGD(), or use a smooth loss."
        )
    if penalty.kink is not None:
        return ProximalNewton()
    if not penalty.is_ridge:
        return Newton(max_iter=1000) if has_gram else LBFGS()
    if loss is losses.squared:
        may_tie = not (tracing() or np.any(penalty.l2))
        return ClosedForm() if has_gram else LBFGS(shortest=may_tie)
    n, k = len(X), math.prod(y_shape[1:])
    columns = min(X.shape) if is_whole(X) else X.shape[1]
    products = n * ((k * (columns + 1)) ** 2 + k * PRODUCTS_PER_LOSS)
    smooth = Newton if products <= NEWTON_PRODUCTS else LBFGS
    if loss is losses.squared_hinge and has_interior and not has_offset:
        # With a weak penalty, rows cross over one by one.
        return Fallback(smooth(max_iter=40), InteriorPoint())
    return smooth()


def check_solver(
    solver: Solver | Fallback,
    loss: losses.Loss,
    penalty: penalties.Penalty,
    X: Array,
    has_offset: bool,
) -> None:
    if isinstance(solver, type) or not (
        hasattr(solver, "solve") or isinstance(solver, Fallback)
    ):
        raise TypeError(f"solver must be like solvers.Newton(), not {solver!r}.")
    if isinstance(solver, ClosedForm) and not (
        loss is losses.squared and penalty.is_ridge
    ):
        raise ValueError(
            "Only losses.squared with penalties.l2 has a closed form. Use solver=None."
        )
    if isinstance(solver, InteriorPoint) and not (
        loss in (losses.hinge, losses.squared_hinge) and penalty.is_ridge
    ):
        raise ValueError("InteriorPoint needs a hinge loss with penalties.l2.")
    if isinstance(solver, AugmentedLagrangian) and not (
        loss is losses.hinge and penalty.is_ridge
    ):
        raise ValueError("AugmentedLagrangian needs losses.hinge with penalties.l2.")
    if (
        isinstance(solver, InteriorPoint)
        and not is_whole(X)
        and (is_sharded(X) or X.shape[1] > 4 * GRAM_COLUMNS)
    ):
        raise ValueError(
            "InteriorPoint, and so a hard margin, needs X on one device, and dense if "
            "it is this wide. Use a finite C, with solver=None."
        )
    if has_offset and isinstance(solver, InteriorPoint | AugmentedLagrangian):
        raise ValueError(
            "The exact solvers of the hinge take no offset. Use losses.squared_hinge "
            "with solver=None, or solvers.SGD()."
        )
    if isinstance(solver, SGD) and is_sharded(X):
        raise ValueError(
            "Descent takes one batch after another, so it runs on one device. Put X "
            "there, or use an exact solver."
        )
    if isinstance(solver, ProximalNewton) and penalty.kink is None:
        raise ValueError("ProximalNewton needs penalties.l1 or elastic_net.")
    if isinstance(solver, Newton | LBFGS) and penalty.kink is not None:
        raise ValueError(
            f"{type(solver).__name__} needs a smooth penalty. Use solver=None."
        )
