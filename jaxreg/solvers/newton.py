"""Newton's method, for problems whose Hessian is cheap."""

from dataclasses import dataclass

from jaxreg.arrays import Array, while_loop, xp
from jaxreg.curvature import Exact
from jaxreg.objective import Objective
from jaxreg.solvers import descent
from jaxreg.solvers.descent import State
from jaxreg.solvers.result import Result


@dataclass(frozen=True)
class Newton(descent.Budget):
    """Damped Newton steps on the exact Hessian, for any smooth loss.

    It stops when the error left in the scores, relative to their noise, is expected
    to be below `tol`. The objective is then within about `tol`² of its minimum.

    >>> from jaxreg import fit
    >>> fit([[0], [1], [2]], [1, 3, 5], solver=Newton()).coef.round(4)
    array([2.])
    """

    tol: float = 1e-6
    max_iter: int = 200

    def solve(self, objective: Objective, start: Array | None) -> Result:
        def step(state: State) -> State:
            state = descent.move(objective, state)
            hessian = Exact.at(objective, state.point.theta, state.row_damping())
            direction = -hessian.solve(state.point.gradient)
            return descent.aim(objective, state, direction, hessian, self.tol)

        state = descent.init(xp.zeros(objective.shape) if start is None else start)
        state = while_loop(
            lambda state: state.running & (state.n_iter < self.max_iter), step, state
        )
        return descent.finish(objective, state)
