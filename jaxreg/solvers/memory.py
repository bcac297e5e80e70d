"""What recent steps have shown of the curvature: the memory of L-BFGS."""

from typing import NamedTuple, Self

from jaxreg.arrays import Array, put, when, xp
from jaxreg.curvature import Curvature
from jaxreg.linalg import solve_triangular

MOST_STEPS, FEWEST_STEPS = 20, 6
CACHED_FLOATS = 2**18  # beyond these, reading the memory rivals a pass over sparse data


class Memory(NamedTuple):
    """A ring of steps and changes of the gradient; unused rows are zero."""

    steps: Array
    changes: Array
    products: Array  # of each step with each change
    kept: Array  # how many pairs it has been given
    gain: Array  # how much the model of the Hessian overstates the curvature

    @classmethod
    def empty(cls, theta: Array, sparse: bool) -> Self:
        rows = max(CACHED_FLOATS // theta.size, FEWEST_STEPS) if sparse else MOST_STEPS
        rows = min(rows, MOST_STEPS)
        steps, changes = xp.zeros((2, rows, theta.size), theta.dtype)
        products, one = xp.zeros((rows, rows), theta.dtype), xp.ones((), theta.dtype)
        return cls(steps, changes, products, xp.zeros((), int), one)

    def remember(
        self,
        step: Array,
        change: Array,
        length: Array,
        promise: Array,
        model: Curvature,
    ) -> Self:
        """Add a step, which was `length` of one whose decrement was `promise`."""
        bend, row = xp.vdot(step, change), self.kept % len(self.steps)

        def added(old: Self) -> Self:
            steps = put(old.steps, row, step.ravel())
            changes = put(old.changes, row, change.ravel())
            products = put(old.products.T, row, steps @ change.ravel()).T
            gain = bend / xp.vdot(change, model.solve(change))
            return type(old)(steps, changes, products, old.kept + 1, gain)

        # With no curvature to learn from, lengthen whole steps and keep short ones.
        guess = self._replace(gain=self.gain * xp.where(length < 1, length, 4))
        return when(bend > 1e-6 * length * promise, added, guess)

    def solve(self, model: Curvature, gradient: Array) -> Array:
        """The two-loop recursion, with each loop as one triangular solve."""
        order = (xp.arange(len(self.steps)) + self.kept) % len(self.steps)  # by age
        back, products = xp.argsort(order), self.products[order][:, order]
        bends = products.diagonal()
        upper = products + xp.diag(bends == 0)
        along = (self.steps @ gradient.ravel())[order]
        first = solve_triangular(upper, along, lower=False)
        rest = gradient - (first[back] @ self.changes).reshape(gradient.shape)
        guess = self.gain * model.solve(rest)
        misfit = bends * first - (self.changes @ guess.ravel())[order]
        second = solve_triangular(upper, misfit, lower=False, trans=1)
        return guess + (second[back] @ self.steps).reshape(gradient.shape)
