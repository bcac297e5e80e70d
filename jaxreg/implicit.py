"""Derivatives of a fit, from the condition that holds at its optimum.

The objective's gradient is zero there whatever the inputs are. So a change in the
inputs moves the optimum by -H⁻¹ times the change in that gradient, and no iteration
of the solver is differentiated. Weights that an L1 penalty holds at zero stay there.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.curvature import Curvature, Diagonal, Exact, is_flat
from jaxreg.data.design import Design
from jaxreg.data.device import DeviceDesign
from jaxreg.linalg import Factor
from jaxreg.objective import Objective, RowLoss
from jaxreg.running import Method, Problem, Solution, run

LARGEST_HESSIAN = 2000


def _run(method: Method, problem: Problem) -> Solution:
    return run(problem, method.loss, method.solver, method.fit_intercept)


_optimum = jax.custom_jvp(_run, nondiff_argnums=(0,))


@partial(jax.jit, static_argnums=0)
def run_differentiably(method: Method, problem: Problem) -> Solution:
    """`run` under a trace. Only `coef` and `intercept` have derivatives."""
    return _optimum(method, problem)


@_optimum.defjvp
def _move(method: Method, primals: tuple, tangents: tuple) -> tuple[Solution, Solution]:
    (problem,), loss = primals, method.loss
    if problem.grid is not None or loss.function is losses.hinge:
        raise TypeError(
            "jax.grad goes through neither a path nor the hinge, which has a kink. "
            "Use jaxreg.fit under jax.vmap, with a smooth loss such as squared_hinge."
        )
    fitted = _optimum(method, problem)
    with jax.default_matmul_precision("highest"):
        X, y, weight, penalty = jax.lax.stop_gradient(problem[:4])
        frame = DeviceDesign.of(X, y, weight, method.fit_intercept).widened()
        objective = Objective(frame, penalty, loss)
        theta = frame.parameters(fitted.coef, fitted.intercept)
        slope = partial(jax.grad(_value), loss=loss, frame=frame)
        _, push = jax.jvp(partial(slope, theta), primals, tangents)
        _, bend = jax.linearize(lambda theta: slope(theta, problem), theta)
        step = _solve(objective, jax.lax.stop_gradient(theta), bend, -push)
        coef, intercept = frame.coefficients(step)
    still = jax.tree.map(_no_change, fitted)
    return fitted, still._replace(coef=coef, intercept=intercept)


def _value(theta: Array, problem: Problem, loss: RowLoss, frame: Design) -> Array:
    """The objective as one expression, so that every input has a derivative."""
    scores = replace(frame, X=problem.X).scores(theta)
    mean = jnp.average(loss.values(scores, problem.y), weights=problem.weight)
    return mean + problem.penalty(frame.coefficients(theta)[0])


def _solve(objective: Objective, theta: Array, bend: Callable, push: Array) -> Array:
    """Undo `bend`, the product with the Hessian, for the weights that can move."""
    unpenalised = objective.penalty_curvature(theta) == 0
    free = jnp.full(theta.shape, True)
    if objective.penalty.kink is not None:
        free = (theta != 0) | objective.kink.absent
        unpenalised &= objective.kink.absent
    data = objective.data
    among = objective.loss.curvatures(data.scores(theta), data.y).sum(axis=0)
    flat = is_flat(among) & unpenalised

    def product(step: Array) -> Array:
        level = flat * step.reshape(-1, data.width).mean(axis=0)
        return jnp.where(free, bend(free * step) + level, step)

    if theta.size > LARGEST_HESSIAN:
        model: Curvature = Diagonal.at(objective, theta, jnp.zeros(()))
    else:
        hessian, mean = Exact.of_loss(objective, theta, jnp.zeros(()), free=unpenalised)
        ridge = jnp.tile(objective.penalty_curvature(theta), objective.n_scores)
        hessian = (hessian + jnp.diag(ridge)) * jnp.outer(free, free)
        model = Exact(Factor.near(hessian + jnp.diag(~free.ravel())), mean)
    solve = partial(cg, tol=8 * np.finfo(theta.dtype).eps, M=model.solve)
    return free * jax.lax.custom_linear_solve(
        product, free * push, lambda *system: solve(*system)[0], symmetric=True
    )


def _no_change(value: Array) -> Any:
    if jnp.issubdtype(value.dtype, jnp.floating):
        return jnp.zeros_like(value)
    return np.zeros(value.shape, jax.dtypes.float0)
