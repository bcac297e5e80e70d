"""Running a solver where the data lies: in NumPy, or as one compiled program."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import losses, plots
from jaxreg.arrays import Array, jit, jit_for_cpu, map_rows, tracing, when, xp
from jaxreg.data import placement
from jaxreg.data.design import Design, stored_float
from jaxreg.data.device import SMALL_FLOATS, DeviceDesign
from jaxreg.data.host import HostDesign
from jaxreg.data.kinds import is_whole, kind_of, routed
from jaxreg.data.row_space import fit_in_row_space, with_scores
from jaxreg.data.sharded import ShardedDesign, Spread, mesh_of, over_shards
from jaxreg.data.threads import claim_cores
from jaxreg.objective import Objective, RowLoss
from jaxreg.penalties import Penalty
from jaxreg.solvers import (
    SGD,
    AugmentedLagrangian,
    ClosedForm,
    InteriorPoint,
    Newton,
    ProximalNewton,
    Solver,
    Status,
)
from jaxreg.solvers.proximal.solver import Grid
from jaxreg.solvers.result import Fallback, History, Result

SMALL_WEIGHTS = 64
SHORT_PATH = 20  # fewer fits are not worth compiling as a path
ROW_SPACE_ROWS = 2000  # with more rows, iterating on wide data beats reducing it
SERIAL_COLUMNS = 2000  # factoring fewer is not worth waking the BLAS's own threads


@jax.tree_util.register_static
class Names(tuple):
    """Strings that pass through JAX's transformations."""


class Solution(NamedTuple):
    """A fitted model: `X @ coef + intercept` gives its scores.

    >>> from jaxreg import fit
    >>> solution = fit([[0], [1]], [1, 3])
    >>> ([[2]] @ solution.coef + solution.intercept).round(9)
    array([5.])
    """

    coef: Array
    intercept: Array
    status: Array  # a `solvers.Status`
    n_iter: Array
    history: History | None = None  # from `solvers.SGD`
    progress: dict | None = None  # for its `resume`
    violation: Array = None  # of optimality, relative to the L1 penalty
    gap: Array = None  # the duality gap, for the lasso and the hinge
    multipliers: Array = None  # of each row's margin, for the hinge
    strength: Array = None  # along a path, the multiple of the penalty
    feature_names: Names | None = None  # along a path, a DataFrame's columns

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED.value

    def plot(self, ax: Any = None) -> Any:
        """Draw the coefficients along a path."""
        if self.strength is None:
            raise ValueError("Only a path can be plotted. Use jaxreg.path.")
        return plots.path(self.strength, self.coef, self.feature_names, ax)


class Problem(NamedTuple):
    """The inputs of a fit: new values of these compile nothing."""

    X: Array
    y: Array
    weight: Array | None
    penalty: Penalty
    start: tuple[Array, Array] | None = None
    validation: tuple[Array, Array, Array | None] | None = None  # X, y and weight
    grid: Grid | None = None  # if given, the fit is a path


class Method(NamedTuple):
    """The part of a fit that is compiled in."""

    loss: RowLoss
    solver: Solver
    fit_intercept: bool
    widen: bool = False  # whether float32 data gets float64 arithmetic


def run(
    problem: Problem, loss: RowLoss, solver: Solver | Fallback, fit_intercept: bool
) -> Solution:
    """Solve a checked problem. Outside a trace the result is NumPy, in float64."""
    if isinstance(solver, Fallback):

        def attempt_with(solver: Solver) -> Solution:
            return Solution(*run(problem, loss, solver, fit_intercept)[:4])

        quick, sure = attempt_with(solver.quick), solver.sure
        unfinished = ~quick.converged & (quick.status != Status.NOT_FINITE.value)
        return when(unfinished, lambda _: attempt_with(sure), quick)

    # Descent may hold traced settings, and compiles its own loops.
    steered = isinstance(solver, SGD)
    method = Method(loss, solver, fit_intercept)
    if tracing():
        return (_at_full_precision if steered else _compiled)(method, problem)

    if isinstance(problem.X, Spread):
        return _run_padded(problem, loss, solver, fit_intercept)
    X, device = routed(problem.X, may_send=not steered)
    with placement.scope(on_host=device is None):
        X, y = placement.place(X, problem.y, device)
        problem = problem._replace(X=X, y=y)
        if problem.validation:
            X_val, y_val, weight = problem.validation
            placed = placement.place(X_val, y_val, device)
            problem = problem._replace(validation=(*placed, weight))
        attempt = _solve if device is None or steered else _on_accelerator
        solution = attempt(method, problem)
        status = solution.status.max()
        if status == Status.CONVERGED and _is_coarse(solver, solution):
            status = Status.STALLED
        if status in (Status.STALLED, Status.NOT_FINITE) and stored_float(X) == "f4":
            # float32 arithmetic was too coarse, or overflowed.
            resume = status == Status.STALLED and problem.grid is None
            start = solution[:2] if resume else problem.start
            return attempt(method._replace(widen=True), problem._replace(start=start))
        return solution


def _run_padded(
    problem: Problem, loss: RowLoss, solver: Solver, fit_intercept: bool
) -> Solution:
    X, y, weight = problem[:3]
    with jax.enable_x64(True):
        y, weight = X.beside(y), X.beside(np.ones(len(X)) if weight is None else weight)
    fitted = run(
        problem._replace(X=X.array, y=y, weight=weight), loss, solver, fit_intercept
    )
    if fitted.multipliers is None:
        return fitted
    return fitted._replace(multipliers=fitted.multipliers[X.places])


def _is_coarse(solver: Solver, solution: Solution) -> bool:
    """Whether rounding let a sparse fit stop well short of its tolerance."""
    return isinstance(solver, ProximalNewton) and solution.violation.max() > max(
        5 * solver.tol, 5e-4
    )


def _on_accelerator(method: Method, problem: Problem) -> Solution:
    return jax.device_get(_compiled_for_gpu(method, problem))


def _at_full_precision(method: Method, problem: Problem) -> Solution:
    with jax.default_matmul_precision("highest"):  # a GPU would round to TF32
        problem = _as_traced(problem)
        if mesh_of(problem.X) is None:
            return _solve(method, problem)

        def on_shard(rows: tuple, rest: tuple) -> Solution:
            return _solve_as_given(method, Problem(*rows, *rest), ShardedDesign)

        return over_shards(on_shard, problem[:3], problem[3:])


def _as_traced(problem: Problem) -> Problem:
    return jax.tree.map(jnp.asarray, problem)


_compiled = jit(_at_full_precision, static_argnums=0)
# Tuning Triton's products takes seconds, and they are no faster than cuBLAS's.
_compiled_for_gpu = jit(
    _compiled, static_argnums=0, compiler_options={"xla_gpu_enable_triton_gemm": False}
)


def _solve(method: Method, problem: Problem) -> Solution:
    """Make wide data square, where that pays, and solve."""
    X, y, weight, penalty, start = problem[:5]
    n, p = X.shape
    iterative = not isinstance(method.solver, ClosedForm | InteriorPoint)
    reducible = (
        penalty.is_ridge
        and is_whole(X)
        and not isinstance(method.solver, SGD | AugmentedLagrangian)
    )
    if p <= n or not reducible or (iterative and n > ROW_SPACE_ROWS):
        return _solve_as_given(method, problem)

    def solve_square(coordinates: Array, strength: Array) -> tuple:
        near = None
        if iterative and start is not None:
            near = with_scores(
                coordinates, X @ start[0] + start[1], weight, method.fit_intercept
            )
        square = Problem(coordinates, y, weight, Penalty(strength), near)
        fitted = _solve_as_given(method, square)
        return fitted.coef, fitted.intercept, fitted._replace(coef=None, intercept=None)

    missing = xp.full((p, *method.loss.score_shape(y)), np.nan, penalty.l2.dtype)
    failure = Solution(None, None, np.int32(Status.NOT_FINITE), np.int32(0))
    # At its kink, the hinge pays for an error in a margin in full.
    if hinge := isinstance(method.solver, InteriorPoint):
        nan = missing.dtype.type(np.nan)
        failure = failure._replace(gap=nan, multipliers=xp.full(y.shape, nan))
    unfitted = missing, missing[0], failure
    coef, intercept, report = fit_in_row_space(
        X, weight, penalty.l2, method.fit_intercept, solve_square, unfitted, hinge
    )
    return report._replace(coef=coef, intercept=intercept)


def _solve_as_given(
    method: Method, problem: Problem, kind: type[Design] | None = None
) -> Solution:
    X, y, weight, penalty, start, validation, grid = problem
    solver, kind = method.solver, kind or kind_of(X)
    small = kind is HostDesign and _is_small(method, X, y, grid)
    data = (DeviceDesign if small else kind).of(X, y, weight, method.fit_intercept)
    data = data.widened() if method.widen else data
    theta = None if start is None else data.parameters(*start)
    held_out = validation and data.with_rows(*validation)
    objective = Objective(data, penalty, method.loss, held_out)
    if issubclass(kind, DeviceDesign):
        result = _minimise(solver, objective, theta, grid)
    elif small:
        result = _solve_small(solver, objective, theta, grid)
    else:
        serial = (
            data.width <= SERIAL_COLUMNS
            or data.fill < 1
            or isinstance(solver, ProximalNewton | SGD)
        )
        with claim_cores() if serial else nullcontext():
            result = _minimise(solver, objective, theta, grid)
    theta, status, n_iter = result[:3]
    fitted = (
        data.coefficients(theta) if grid is None else map_rows(data.coefficients, theta)
    )
    return Solution(*fitted, status[()], n_iter[()], *result[3:])


def _is_small(method: Method, X: Array, y: Array, grid: Grid | None) -> bool:
    """Whether Python's overhead would outweigh the work of each iteration."""
    if not isinstance(method.solver, ProximalNewton | InteriorPoint):
        few = X.shape[1] <= 2 * SMALL_WEIGHTS
        return isinstance(method.solver, Newton) and few and X.size <= SMALL_FLOATS
    if grid is not None and len(grid.factors) < SHORT_PATH:
        return False
    one_pass = method.loss.function is losses.squared and grid is None
    few = X.shape[1] * y[:1].size <= SMALL_WEIGHTS
    return few and X.size <= SMALL_FLOATS // (8 if one_pass else 2)


def _solve_small(
    solver: Solver, objective: Objective, start: Array, grid: Grid | None
) -> Result:
    """As one program. Rows and strengths are padded, so that few shapes serve all."""
    n, padded = len(objective.data.y), objective.on(DeviceDesign.padded(objective.data))
    if grid is not None:
        count = len(grid.factors)
        grid = grid._replace(factors=np.pad(grid.factors, (0, -count % 25), "edge"))
        result = _compiled_solver(solver, padded, start, grid)
        return jax.tree.map(lambda each: np.asarray(each)[:count], result)
    result = jax.tree.map(np.asarray, _compiled_solver(solver, padded, start, None))
    if result.multipliers is None:
        return result
    return result._replace(multipliers=result.multipliers[:n])


def _minimise(
    solver: Any, objective: Objective, start: Array, grid: Grid | None
) -> Result:
    if grid is None:
        return solver.solve(objective, start)
    return solver.path(objective, start, grid)


_compiled_solver = jit_for_cpu(_minimise, small=True, static_argnums=0)
