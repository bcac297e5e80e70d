"""The hinge by smooth fits alone, for data on which no Gram matrix is to be had."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, while_loop, xp
from jaxreg.data.block import Block
from jaxreg.objective import Objective, RowLoss
from jaxreg.solvers import descent
from jaxreg.solvers.lbfgs import LBFGS
from jaxreg.solvers.result import Result, Status

NARROWEST = 0.01
SMOOTH = LBFGS(tol=1e-4)


@dataclass(frozen=True)
class AugmentedLagrangian(descent.Budget):
    """The method of multipliers for the hinge with an L2 penalty.

    Each round fits a hinge whose kink is rounded off, and moved for each row by its
    multiplier. `tol` bounds the duality gap, relative to the objective.

    >>> from jaxreg import fit, penalties
    >>> options = {"loss": losses.hinge, "penalty": penalties.l2(0.1)}
    >>> fit([[-2], [2]], [0, 1], solver=AugmentedLagrangian(), **options).coef.round(4)
    array([0.5])
    """

    tol: float = 1e-7
    max_iter: int = 1000

    def solve(self, objective: Objective, start: Array | None) -> Result:
        data = objective.data.widened()
        sign, l2 = 2 * data.y.astype(data.dtype) - 1, objective.penalty.l2

        def step(state: tuple) -> tuple:
            theta, share, width, n_iter, *_ = state
            # In units of the rounding's width, the loss is the same in every round.
            rounded = Objective(
                replace(data, y=sign * (1 / width + share)),
                objective.penalty._replace(l2=l2 * width),
                RowLoss(_rounded, _rounded),
            )
            fitted = SMOOTH.solve(rounded, theta / width)
            theta = fitted.theta * width
            shortfall = 1 - sign * data.scores(theta)
            share = xp.clip(share + shortfall / width, 0, 1)
            hinge = xp.maximum(shortfall, 0)
            terms = replace(
                data, y=xp.stack([hinge, hinge - share * shortfall], axis=1)
            )
            loss, gap = terms.sum(_totals) / data.total_weight
            value = (
                loss + xp.vdot(objective.penalty_curvature(theta) * theta, theta) / 2
            )
            status = xp.where(
                gap <= self.tol * value, Status.CONVERGED, Status.MAX_ITER
            )
            status = xp.where(xp.isfinite(gap), status, Status.NOT_FINITE)
            width = xp.maximum(width / 3, NARROWEST)
            return theta, share, width, n_iter + 1, gap, status.astype(np.int32)

        one = data.dtype.type(1)
        theta = xp.zeros(objective.shape) if start is None else start
        theta, share, _, n_iter, gap, status = while_loop(
            lambda state: (state[5] == Status.MAX_ITER) & (state[3] < self.max_iter),
            step,
            (theta, 0 * sign, one, 0, one, np.int32(Status.MAX_ITER)),
        )
        share = share if data.weight is None else (share.T * data.weight).T
        multipliers = data.joined(share / data.total_weight)
        return Result.of(theta, status, n_iter)._replace(
            gap=gap, multipliers=multipliers
        )


def _rounded(z: Array, y: Array) -> jax.Array:
    """The size of y is the margin wanted, and its sign is the class."""
    return losses.huber(1.0)(jax.nn.relu(jnp.abs(y) - jnp.sign(y) * z), 0)


def _totals(block: Block) -> Array:
    return block.weigh(block.y.reshape(len(block.y), 2, -1).sum(axis=2)).sum(axis=0)
