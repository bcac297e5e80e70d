"""Many smooth fits that differ by a few rows or a little penalty, solved in step.

Each begins near its optimum, where one Hessian serves for all of its steps. A step
then needs only gradients, and those of all the fits are two matrix products with X.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, jit, sum_rows
from jaxreg.curvature import Exact
from jaxreg.data.block import Block
from jaxreg.data.design import Design
from jaxreg.data.device import PRODUCT_FLOATS
from jaxreg.data.host import take_rows
from jaxreg.linalg import TINY
from jaxreg.objective import Objective, RowLoss
from jaxreg.penalties import Penalty
from jaxreg.solvers import LBFGS

MOST_PARAMETERS = 300
SLOWEST_RATE = 0.6  # of the decrement, in one step; a slower fit is given up


class Members(NamedTuple):
    """A stack of fits, in the design's units."""

    theta: np.ndarray
    left_out: np.ndarray  # each lacks the groups from its first up to its second


@dataclass(frozen=True)
class Grouped:
    """NumPy rows that each belong to a numbered group."""

    data: Design  # its y is the group, and then the targets
    loss: RowLoss

    @classmethod
    def of(cls, data: Design, loss: losses.Loss, groups: np.ndarray) -> Self:
        y = np.column_stack([groups, data.y]).astype(data.dtype)
        return cls(data.with_rows(data.X, y, data.weight), RowLoss(loss, loss))

    def only(self, rows: slice | np.ndarray) -> Self:
        X, y, weight = self.data.X, self.data.y, self.data.weight
        weight = None if weight is None else weight[rows]
        X = X[rows] if isinstance(rows, slice) else take_rows(X, rows)
        return type(self)(self.data.with_rows(X, y[rows], weight), self.loss)

    def hessian(self, theta: np.ndarray) -> np.ndarray:
        """That of the summed loss."""
        X, y, weight = self.data.X, self.data.y, self.data.weight
        data = self.data.with_rows(X, y[:, 1:].reshape(-1, *theta.shape[:-1]), weight)
        objective = Objective(data, Penalty(0), self.loss)
        return Exact.of_loss(objective, theta, np.zeros(()))[0] * data.total_weight

    def sums(self, function: Callable, members: Members) -> np.ndarray:
        """Add up a JAX function of scores and targets over each member's rows."""

        def kernel(block: Block) -> Array:
            return sum_rows(_weighed(block, function, members))

        return self._sum(kernel)

    def refined(self, members: Members, hessians: Array, ridge: Array) -> np.ndarray:
        """Return each minimum of the summed loss plus Σ ridge·θ²/2, or else NaN."""
        theta, count = members.theta.reshape(len(ridge), -1).copy(), len(ridge)
        ridge = np.tile(ridge, theta.shape[1] // ridge.shape[1])
        diagonal = hessians.diagonal(axis1=1, axis2=2) + ridge + TINY
        eps, identity = np.finfo(self.data.dtype).eps, np.eye(theta.shape[1])
        inverse = np.linalg.inv(
            hessians + (ridge + TINY + 8 * eps * diagonal)[:, None] * identity
        )
        inflation = np.abs(inverse.diagonal(axis1=1, axis2=2) * diagonal).max(axis=1)

        def kernel(block: Block) -> tuple[Array, Array]:
            now = members._replace(theta=theta.reshape(members.theta.shape))
            slopes = _weighed(block, _Slopes(self.loss), now).reshape(len(block.X), -1)
            return block.correlate(slopes), np.einsum("ij,ij->j", slopes, slopes)

        running, done = inflation < eps**-0.6, np.full(count, False)
        last = np.zeros(count)
        while running.any():
            gradient, squares = (each.reshape(count, -1) for each in self._sum(kernel))
            gradient += ridge * theta
            step = np.einsum("bij,bj->bi", inverse, gradient)
            decrement = np.einsum("bi,bi->b", step, gradient)
            theta -= step * running[:, None]
            # The stopping rule of `descent.aim`, with the noise that the slopes show.
            rate = np.where(last > 0, decrement / np.maximum(last, TINY), SLOWEST_RATE)
            running &= rate <= SLOWEST_RATE
            noise = squares.sum(axis=1) * self._noise_per_square
            done |= running & (
                decrement * np.maximum(rate, 1e-3) <= LBFGS.tol**2 * noise
            )
            running, last = running & ~done, decrement
        return np.where(done[:, None], theta, np.nan).reshape(members.theta.shape)

    @property
    def _noise_per_square(self) -> float:
        """One over the most curvature that a row can have, and its weight."""
        curvature = 0.25 if self.loss.function is losses.logistic else 2
        return (
            1 / curvature / (1 if self.data.weight is None else self.data.weight.max())
        )

    def _sum(self, kernel: Callable) -> Array:
        rows = 512 if len(self.data.y) < 2**14 else 2048  # a block is padded to these
        return self.data.sum(kernel, PRODUCT_FLOATS // rows)


@dataclass(frozen=True)
class _Slopes:
    loss: RowLoss

    def __call__(self, z: Array, y: Array) -> Array:
        return self.loss.values_and_slopes(z, y)[1]


def _weighed(block: Block, function: Callable, members: Members) -> Array:
    """Return rows x members (x scores) of `function`, or 0 for a row left out."""
    theta = members.theta
    z = block.scores(theta.reshape(-1, theta.shape[-1])).reshape(-1, *theta.shape[:-1])
    weight = np.ones(len(z), z.dtype) if block.weight is None else block.weight
    block = block._replace(y=np.column_stack([weight, block.y]))
    return block.per_row(partial(_for_each_member, function, members.left_out), z)


@partial(jit, static_argnums=0)
def _for_each_member(
    function: Callable, left_out: Array, z: Array, rows: Array
) -> Array:
    weight, group, y = rows[:, 0], rows[:, 1], rows[:, 2:].reshape(z[:, 0].shape)

    def member(z: Array, gap: Array) -> Array:
        used = (group < gap[0]) | (group >= gap[1])
        return (jnp.where(used, weight, 0) * function(z, y).T).T

    return jax.vmap(member, in_axes=(1, 0), out_axes=1)(z, left_out)
