"""`fit`: check the input, pick a solver, run it where the data lies."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg import losses, penalties
from jaxreg.arrays import Array, tracing, when, xp
from jaxreg.data import inputs, placement
from jaxreg.data.device import DeviceDesign
from jaxreg.data.host import HostDesign
from jaxreg.data.row_space import fit_in_row_space
from jaxreg.data.threads import claim_cores
from jaxreg.objective import Objective, RowLoss
from jaxreg.solvers import LBFGS, ClosedForm, Newton, Solver, Status

NEWTON_PRODUCTS = 2e7  # the largest Hessian, as rows x parameters², worth each step
SMALL_FLOATS = 2**18  # NumPy data this small is copied into one compiled program
ROW_SPACE_ROWS = 2000  # with more rows, iterating on wide data beats reducing it
SERIAL_COLUMNS = 2000  # factoring fewer is not worth waking the BLAS's threads


class Solution(NamedTuple):
    """A fitted model: `X @ coef + intercept` gives its scores."""

    coef: Array
    intercept: Array
    status: Array  # a `solvers.Status`
    n_iter: Array

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED.value


class Method(NamedTuple):
    """The part of a fit that is compiled in; everything else is an input."""

    loss: RowLoss
    solver: Solver
    fit_intercept: bool


def fit(
    X: Any,
    y: Any,
    *,
    loss: losses.Loss = losses.squared,
    penalty: penalties.Penalty | None = None,
    solver: Solver | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    start: tuple[Any, Any] | None = None,
) -> Solution:
    """Minimise the weighted mean of `loss(X @ coef + intercept, y)` plus `penalty`.

    It works under `jax.jit` and `jax.vmap`. There it cannot raise on bad values, and
    returns NaN with `converged` false.

    Args:
        X: rows x features; a NumPy array, a JAX array or a DataFrame.
        y: one target per row, or rows x k for k scores (classes or targets).
        loss: any smooth JAX function of scores and targets, with a value per row.
        penalty: from `jaxreg.penalties`; it leaves the intercept free.
        solver: from `jaxreg.solvers`; None picks one by the loss and the shape.
        sample_weight: one per row; a weight of 2 is the same as the row twice.
        fit_intercept: if false, the intercept is zero.
        start: a `(coef, intercept)` for an iterative solver to begin from.

    Returns:
        A `Solution` of JAX arrays on X's device for a JAX array, else of NumPy arrays.

    >>> solution = fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> solution.coef.round(9), solution.intercept.round(9)
    (array([2.]), np.float64(1.0))
    """
    X = inputs.as_matrix(X)
    solution = solve(X, y, loss, penalty, solver, sample_weight, fit_intercept, start)
    dtype = placement.float_for(X)
    coef, intercept = solution.coef, solution.intercept
    if tracing():
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    solution = solution._replace(
        coef=coef.astype(dtype), intercept=intercept.astype(dtype)
    )
    return solution if tracing() else placement.beside(X, solution)


def solve(
    X: Array,
    y: Any,
    loss: losses.Loss,
    penalty: penalties.Penalty | None,
    solver: Solver | None,
    sample_weight: Any,
    fit_intercept: bool,
    start: tuple[Any, Any] | None = None,
) -> Solution:
    """`fit` for a checked X, with the result in NumPy and float64 unless traced."""
    if not isinstance(penalty, penalties.Penalty | None):
        raise TypeError(f"penalty must be like penalties.l2(0.1), not {penalty!r}.")
    y = inputs.as_target(y, len(X))
    weight = inputs.as_weights(sample_weight, len(X))
    if weight is not None:  # only ratios matter, and these must fit in float32
        weight = weight / weight.max()
    strength = inputs.as_strength(
        0 if penalty is None else penalty.strength, X.shape[1]
    )
    _check_targets(loss, y)
    solver = _checked(solver, loss) if solver else choose_solver(loss, X.shape, y.shape)
    if start is not None:
        start = inputs.as_start(start, X.shape[1], y.shape[1:])
    if tracing():
        method = Method(RowLoss.of(loss, y), solver, bool(fit_intercept))
        return _compiled(method, False, X, y, weight, strength, start)

    device = placement.accelerator_for(X)
    with placement.on_host():
        method = Method(RowLoss.of(loss, y), solver, bool(fit_intercept))
        if device is None:
            run = partial(_solve, method, X=np.asarray(X), y=np.asarray(y))
        else:
            X, y = placement.send(X, y, device)
            run = partial(_on_device, method, X=X, y=y)
        run = partial(run, weight=weight, strength=strength)
        solution = run(widen=False, start=start)
        if solution.status == Status.NOT_FINITE:
            inputs.require_finite(X, "X")
            inputs.require_finite(y, "y")
        narrow = placement.float_for(X) == np.float32
        if narrow and solution.status in (Status.STALLED, Status.NOT_FINITE):
            stalled = solution.status == Status.STALLED
            solution = run(widen=True, start=solution[:2] if stalled else start)
    if solution.status == Status.NOT_FINITE:
        raise ValueError(
            "The objective is not finite, although X and y are. Check that the loss "
            "and its slope are finite at a score of 0, and rescale any huge values."
        )
    return solution


def choose_solver(
    loss: losses.Loss, x_shape: tuple[int, ...], y_shape: tuple[int, ...]
) -> Solver:
    """The solver that `fit` uses when it is given none."""
    if loss is losses.squared:
        return ClosedForm()
    n, k = x_shape[0], y_shape[1] if y_shape[1:] else 1
    products = n * (k * (min(x_shape) + 1)) ** 2
    cheap = products <= NEWTON_PRODUCTS and n * min(x_shape) <= SMALL_FLOATS
    return Newton() if cheap else LBFGS()


def _checked(solver: Solver, loss: losses.Loss) -> Solver:
    if isinstance(solver, type) or not hasattr(solver, "solve"):
        raise TypeError(f"solver must be like solvers.Newton(), not {solver!r}.")
    if isinstance(solver, ClosedForm) and loss is not losses.squared:
        raise ValueError("Only losses.squared has a closed form. Use solver=None.")
    return solver


def _check_targets(loss: losses.Loss, y: Array) -> None:
    """Refuse labels that a log loss would fit without complaint, and wrongly."""
    if loss is losses.softmax and y.shape[1:] < (2,):
        raise ValueError(
            f"losses.softmax needs y as rows x classes, but its shape is {y.shape}. "
            "One-hot encode the labels, or use LogisticRegression."
        )
    if loss in (losses.logistic, losses.softmax) and y.dtype != bool and not tracing():
        values = np.asarray(y)
        if values.min() < 0 or values.max() > 1:
            inputs.require_finite(values, "y")
            raise ValueError(
                f"losses.{loss.__name__} needs y between 0 and 1, but it ranges from "
                f"{values.min()} to {values.max()}. Recode the labels."
            )
        if loss is losses.softmax and (abs(values.sum(axis=1) - 1) > 1e-3).any():
            raise ValueError("losses.softmax needs each row of y to sum to 1.")


def _solve(
    method: Method,
    widen: bool,
    X: Array,
    y: Array,
    weight: Array | None,
    strength: Array,
    start: tuple[Array, Array] | None,
) -> Solution:
    """Fit on the host, or within a trace; wide data is first made square."""
    n, p = X.shape
    direct = isinstance(method.solver, ClosedForm)
    if p <= n or not (direct or (n <= ROW_SPACE_ROWS and start is None)):
        return _solve_columns(method, widen, X, y, weight, strength, start)

    def solve_square(coordinates: Array, strength: Array) -> tuple:
        fitted = _solve_columns(method, widen, coordinates, y, weight, strength, None)
        return fitted.coef, fitted.intercept, fitted[2:]

    missing = xp.full((p, *y.shape[1:]), np.nan, strength.dtype)
    unfitted = missing, missing[0], (np.int32(Status.NOT_FINITE), np.int32(0))
    coef, intercept, report = fit_in_row_space(
        X, weight, strength, method.fit_intercept, solve_square, unfitted
    )
    return Solution(coef, intercept, *report)


def _solve_columns(
    method: Method,
    widen: bool,
    X: Array,
    y: Array,
    weight: Array | None,
    strength: Array,
    start: tuple[Array, Array] | None,
) -> Solution:
    small = isinstance(method.solver, Newton) and X.size <= SMALL_FLOATS
    kind = DeviceDesign if tracing() or small else HostDesign
    data = kind.of(X, y, weight, method.fit_intercept)
    theta = None if start is None else data.parameters(*start)
    objective = Objective(
        data.widened() if widen else data, penalties.l2(strength), method.loss
    )
    if tracing():
        result = method.solver.solve(objective, theta)
    elif small:
        result = _compiled_solver(method.solver, objective.on(data.padded()), theta)
    else:
        with claim_cores():
            result = method.solver.solve(objective, theta)
    theta, status, n_iter = map(xp.asarray, result)
    theta = xp.where(status == Status.NOT_FINITE, np.nan, theta)
    return Solution(
        *data.coefficients(theta), status.astype(np.int32), n_iter.astype(np.int32)
    )


@partial(jax.jit, static_argnums=0)
def _compiled_solver(solver: Solver, objective: Objective, start: Array | None) -> Any:
    return solver.solve(objective, start)


@partial(jax.jit, static_argnums=(0, 1))
def _compiled(method: Method, widen: bool, *arrays: Any) -> Solution:
    with jax.default_matmul_precision("highest"):  # a GPU would round to TF32
        return _solve(method, widen, *arrays)


def _on_device(method: Method, widen: bool, X, y, weight, strength, start) -> Solution:
    with jax.default_device(None):
        return jax.device_get(_compiled(method, widen, X, y, weight, strength, start))
