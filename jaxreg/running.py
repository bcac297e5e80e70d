"""Running a solver where the data lies: in NumPy, or as one compiled program."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxreg import losses, penalties
from jaxreg.arrays import Array, tracing, xp
from jaxreg.data import placement
from jaxreg.data.design import stored_float
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign
from jaxreg.data.row_space import fit_in_row_space
from jaxreg.data.threads import claim_cores
from jaxreg.objective import Objective, RowLoss
from jaxreg.solvers import ClosedForm, Newton, Solver, Status
from jaxreg.solvers.result import Result

SMALL_FLOATS = 2**18  # NumPy data this small is copied into one compiled program
ROW_SPACE_ROWS = 2000  # with more rows, iterating on wide data beats reducing it
SERIAL_COLUMNS = 2000  # factoring fewer is not worth waking the BLAS's own threads


class Solution(NamedTuple):
    """A fitted model: `X @ coef + intercept` gives its scores."""

    coef: Array
    intercept: Array
    status: Array  # a `solvers.Status`
    n_iter: Array

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED.value


class Problem(NamedTuple):
    """The inputs of a fit: new values of these compile nothing."""

    X: Array
    y: Array
    weight: Array | None
    strength: Array
    start: tuple[Array, Array] | None


class Method(NamedTuple):
    """The part of a fit that is compiled in."""

    loss: RowLoss
    solver: Solver
    fit_intercept: bool
    widen: bool = False  # whether float32 data gets float64 arithmetic


def run(
    problem: Problem, loss: losses.Loss, solver: Solver, fit_intercept: bool
) -> Solution:
    """Solve a checked problem. Outside a trace the result is NumPy, in float64."""
    if tracing():
        method = Method(RowLoss.of(loss, problem.y), solver, fit_intercept)
        return _compiled(method, problem)

    device = placement.accelerator_for(problem.X)
    with placement.scope(on_host=device is None):
        X, y = placement.place(problem.X, problem.y, device)
        problem = problem._replace(X=X, y=y)
        method = Method(RowLoss.of(loss, y), solver, fit_intercept)
        attempt = _solve if device is None else _on_accelerator
        solution = attempt(method, problem)
        status = int(solution.status)
        if status in (Status.STALLED, Status.NOT_FINITE) and stored_float(X) == "f4":
            # float32 arithmetic was too coarse, or overflowed.
            start = solution[:2] if status == Status.STALLED else problem.start
            return attempt(method._replace(widen=True), problem._replace(start=start))
        return solution


def _on_accelerator(method: Method, problem: Problem) -> Solution:
    return jax.device_get(_compiled_for_gpu(method, problem))


@partial(jax.jit, static_argnums=0)
def _compiled(method: Method, problem: Problem) -> Solution:
    with jax.default_matmul_precision("highest"):  # a GPU would round to TF32
        return _solve(method, problem)


# Tuning Triton's products takes seconds, and they are no faster than cuBLAS's.
_compiled_for_gpu = jax.jit(
    _compiled, static_argnums=0, compiler_options={"xla_gpu_enable_triton_gemm": False}
)


def _solve(method: Method, problem: Problem) -> Solution:
    """Make wide data square, where that pays, and solve."""
    X, y, weight, strength, start = problem
    n, p = X.shape
    iterative = not isinstance(method.solver, ClosedForm)
    if p <= n or (iterative and (n > ROW_SPACE_ROWS or start is not None)):
        return _solve_as_given(method, problem)

    def solve_square(coordinates: Array, strength: Array) -> tuple:
        fitted = _solve_as_given(
            method, Problem(coordinates, y, weight, strength, None)
        )
        return fitted.coef, fitted.intercept, fitted[2:]

    missing = xp.full((p, *y.shape[1:]), np.nan, strength.dtype)
    unfitted = missing, missing[0], (np.int32(Status.NOT_FINITE), np.int32(0))
    coef, intercept, report = fit_in_row_space(
        X, weight, strength, method.fit_intercept, solve_square, unfitted
    )
    return Solution(coef, intercept, *report)


def _solve_as_given(method: Method, problem: Problem) -> Solution:
    X, y, weight, strength, start = problem
    solver, penalty = method.solver, penalties.l2(strength)
    small = isinstance(solver, Newton) and X.size <= SMALL_FLOATS
    kind = DeviceDesign if tracing() or small else HostDesign
    data = kind.of(X, y, weight, method.fit_intercept)
    data = data.widened() if method.widen else data
    theta = None if start is None else data.parameters(*start)
    if tracing():
        result = solver.solve(Objective(data, penalty, method.loss), theta)
    elif isinstance(data, DeviceDesign):
        objective = Objective(data.padded(), penalty, method.loss)
        result = _compiled_solver(solver, objective, theta)
    else:
        with claim_cores() if data.width <= SERIAL_COLUMNS else nullcontext():
            result = solver.solve(Objective(data, penalty, method.loss), theta)
    theta, status, n_iter = map(xp.asarray, result)
    return Solution(*data.coefficients(theta), status[()], n_iter[()])


@partial(jax.jit, static_argnums=0)
def _compiled_solver(solver: Solver, objective: Objective, start: Array) -> Result:
    return solver.solve(objective, start)
