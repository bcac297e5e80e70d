"""`fit`: the pure function under every estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from jax.lax import stop_gradient

from jaxreg import losses, penalties
from jaxreg.arrays import Array, tracing, xp
from jaxreg.choosing import check_solver, choose_solver
from jaxreg.data import inputs, placement
from jaxreg.data.batches import unpacked
from jaxreg.implicit import run_differentiably
from jaxreg.objective import RowLoss
from jaxreg.running import Method, Problem, Solution, run
from jaxreg.solvers import SGD, Solver, Status
from jaxreg.solvers.proximal.solver import Grid
from jaxreg.solvers.result import Fallback

FAILURES = {
    Status.NOT_FINITE: "The objective is not finite, although X and y are. Check that "
    "the loss and its slope are finite at a score of 0, and rescale any huge values.",
    Status.DIVERGED: "The descent diverged: its learning rate is too large for this "
    "data. Lower it, standardise the columns, or use learning_rate='auto'.",
    Status.OVERLAP: "The classes overlap: no plane separates them, so there is no hard "
    "margin. Set a finite C.",
}


def fit(
    X: Any,
    y: Any = None,
    *,
    loss: losses.Loss = losses.squared,
    penalty: penalties.Penalty | None = None,
    solver: Solver | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    start: tuple[Any, Any] | None = None,
    X_val: Any = None,
    y_val: Any = None,
    positive: Any = False,
    offset: Any = None,
) -> Solution:
    """Minimise the weighted mean of `loss(X @ coef + intercept, y)` plus `penalty`.

    It works under `jax.jit`, `jax.vmap` and `jax.grad`. There it cannot raise on bad
    values, and returns NaN with `converged` false.

    Args:
        X: rows x features; an array, a sparse matrix or a DataFrame; or `Batches`.
        y: one target per row, or rows x k for k scores (classes or targets).
        loss: any smooth JAX function of scores and targets, with a value per row.
        penalty: from `jaxreg.penalties`; it leaves the intercept free.
        solver: from `jaxreg.solvers`; None picks one by the loss and the shape.
        sample_weight: one per row; a weight of 2 is the same as the row twice.
        fit_intercept: if false, the intercept is zero.
        start: a `(coef, intercept)` for an iterative solver to begin from.
        X_val, y_val: held-out rows, on which `solvers.SGD` records the loss.
        positive: keep the coefficients at 0 or more: all, or by a flag for each.
        offset: a known part of the scores, with the shape of y, added to them.

    Returns:
        A `Solution` of JAX arrays on X's device for a JAX array, else of NumPy arrays.

    >>> solution = fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> solution.coef.round(9), solution.intercept.round(9)
    (array([2.]), np.float64(1.0))
    """
    _, X, y, sample_weight = unpacked(X, y, sample_weight)
    penalty = constrained(penalty, positive)
    held_out = None if X_val is None and y_val is None else (X_val, y_val, None)
    problem = loss, penalty, solver, sample_weight, fit_intercept
    solution = solve(X, y, *problem, start, held_out, offset=offset)
    return like_input(X, solution)


def like_input(X: Array, solution: Solution) -> Solution:
    """Give a solution the precision of X, and put it where X is."""
    dtype = placement.float_for(X)
    coef, intercept = solution.coef.astype(dtype), solution.intercept.astype(dtype)
    solution = solution._replace(coef=coef, intercept=intercept)
    return solution if tracing() else placement.beside(X, solution)


def constrained(penalty: penalties.Penalty | None, positive: Any) -> penalties.Penalty:
    """Return `penalty`, made to forbid negative weights where `positive` says so."""
    if not isinstance(penalty, penalties.Penalty | None):
        raise TypeError(f"penalty must be like penalties.l2(0.1), not {penalty!r}.")
    penalty = penalty or penalties.l2(0)
    if not np.any(positive):
        return penalty
    if penalty.sharpness is not None:
        raise ValueError("With positive weights, use penalties.l1: it is smooth there.")
    l1 = 0 if penalty.l1 is None else penalty.l1
    return penalty._replace(l1=l1, positive=np.asarray(positive, bool))


def solve(
    X: Array,
    y: Any,
    loss: losses.Loss,
    penalty: penalties.Penalty,
    solver: Solver | Fallback | None,
    sample_weight: Any,
    fit_intercept: bool,
    start: tuple[Any, Any] | None = None,
    validation: tuple[Any, Any, Any] | None = None,
    grid: Grid | None = None,
    offset: Any = None,
) -> Solution:
    """`fit` for a checked X, with the result in NumPy and float64 unless traced."""
    y = inputs.as_target(y, len(X))
    weight = inputs.as_weights(sample_weight, len(X))
    if weight is not None:  # only ratios matter, and these must fit in float32
        weight = weight / (stop_gradient if tracing() else float)(weight.max())
        if not tracing():  # a solver would not notice in a row of no weight
            inputs.require_finite(y, "y")
    penalty = _for_each_feature(penalty, X.shape[1])
    if not (solver or tracing()):
        penalty = without_idle_kink(penalty)
    _check_targets(loss, y)
    solver = solver or choose_solver(loss, penalty, X, y.shape, offset is not None)
    check_solver(solver, loss, penalty, X, offset is not None)
    if start is not None:
        start = inputs.as_start(start, X.shape[1], y.shape[1:])
    if validation is not None:
        if not isinstance(solver, SGD):
            raise ValueError("Only solvers.SGD has a use for X_val and y_val.")
        validation = inputs.as_validation(*validation, X, y)
        _check_targets(loss, validation[1])
    rows, targets = RowLoss.of(loss, y), y
    if offset is not None:
        if validation is not None:
            raise ValueError("X_val has no offsets of its own. Pass only one of them.")
        rows, targets = _with_offset(rows, y, offset)
    problem = Problem(X, targets, weight, penalty, start, validation, grid)
    if tracing() and not isinstance(solver, SGD):
        method = Method(rows, solver, bool(fit_intercept))  # type: ignore[arg-type]
        return run_differentiably(method, problem)
    solution = run(problem, rows, solver, bool(fit_intercept))
    if not tracing() and (status := solution.status.max()) in FAILURES:
        inputs.require_finite(X, "X")
        inputs.require_finite(y, "y")
        raise ValueError(FAILURES[Status(status)])
    return solution


def _with_offset(loss: RowLoss, y: Array, offset: Any) -> tuple[RowLoss, Array]:
    """The offsets travel with the targets, so that every kind of data takes them."""
    offset = inputs.as_numbers(offset, "offset")
    if offset.shape not in ((), y.shape):
        raise ValueError(
            f"offset must have the shape of y, {y.shape}, but it has {offset.shape}."
        )
    if not tracing():
        inputs.require_finite(offset, "offset")
    y, offset = xp.broadcast_arrays(xp.asarray(y, float), xp.asarray(offset, float))
    if loss.function is losses.squared:
        return loss, y - offset
    return replace(loss, has_offset=True), xp.stack([y, offset], axis=-1)


def without_idle_kink(penalty: penalties.Penalty) -> penalties.Penalty:
    """An L1 strength of zero leaves a ridge, which has better solvers."""
    idle = penalty.positive is None and not np.any(penalty.l1)
    return penalties.l2(penalty.l2) if idle else penalty


def _for_each_feature(penalty: penalties.Penalty, p: int) -> penalties.Penalty:
    if np.shape(penalty.positive) not in ((), (p,)):
        raise ValueError(f"positive must be one flag, or one per feature ({p}).")
    l1 = None if penalty.l1 is None else inputs.as_strength(penalty.l1, p)
    return penalty._replace(l2=inputs.as_strength(penalty.l2, p), l1=l1)


def _check_targets(loss: losses.Loss, y: Array) -> None:
    """Refuse labels that a classifier's loss would fit quietly, and wrongly."""
    if loss is losses.softmax and y.shape[1:] < (2,):
        raise ValueError(
            f"losses.softmax needs y as rows x classes, but its shape is {y.shape}. "
            "One-hot encode the labels, or use LogisticRegression."
        )
    if loss in losses.CLASSIFYING and y.dtype != bool and not tracing():
        values = np.asarray(y)
        if values.min() < 0 or values.max() > 1:
            inputs.require_finite(values, "y")
            raise ValueError(
                f"losses.{loss.__name__} needs y between 0 and 1, but it ranges from "
                f"{values.min()} to {values.max()}. Recode the labels."
            )
        if loss is losses.softmax and (abs(values.sum(axis=1) - 1) > 1e-3).any():
            raise ValueError("losses.softmax needs each row of y to sum to 1.")
