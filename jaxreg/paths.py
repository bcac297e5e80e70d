"""Fits along a grid of penalty strengths, each starting from the last."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from jaxreg import losses, penalties
from jaxreg.arrays import Array, tracing, xp
from jaxreg.data import inputs
from jaxreg.data.batches import unpacked
from jaxreg.fitting import constrained, like_input, solve
from jaxreg.running import Names, Solution
from jaxreg.solvers import ProximalNewton
from jaxreg.solvers.proximal.solver import Grid

# Options of scikit-learn's coordinate descent that cannot change the optimum.
NO_EFFECT = {"random_state", "selection", "do_screening"}


def path(
    X: Any,
    y: Any = None,
    strengths: Any = 100,
    *,
    eps: float = 1e-3,
    loss: losses.Loss = losses.squared,
    penalty: penalties.Penalty | None = None,
    solver: ProximalNewton | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    start: tuple[Any, Any] | None = None,
    positive: Any = False,
) -> Solution:
    """`fit` a smooth loss with each of several multiples of `penalty`, by default L1.

    `strengths` lists the multiples, best from large to small. An integer asks for so
    many, from the least that makes every weight zero down to `eps` times that.

    Returns:
        A `Solution` whose parts, `strength` among them, have a row for each multiple.

    >>> fits = path([[-1.0], [1.0]], [-2.0, 2.0], 3, eps=0.25)
    >>> fits.strength.round(6), fits.coef.round(6).ravel()
    (array([2. , 1. , 0.5]), array([0. , 1. , 1.5]))
    """
    named, X, y, sample_weight = unpacked(X, y, sample_weight)
    names = Names(map(str, named.columns)) if hasattr(named, "columns") else None
    penalty = constrained(penalty or penalties.l1(1.0), positive)
    problem = loss, penalty, solver or ProximalNewton(), sample_weight, fit_intercept
    fits = solve_path(X, y, strengths, eps, *problem, start)
    return like_input(X, fits)._replace(feature_names=names)


def solve_path(
    X: Array,
    y: Any,
    strengths: Any,
    eps: float,
    loss: losses.Loss,
    penalty: penalties.Penalty,
    solver: ProximalNewton,
    sample_weight: Any,
    fit_intercept: bool,
    start: tuple[Any, Any] | None = None,
) -> Solution:
    """`path` for a checked X, with the result in NumPy and float64 unless traced."""
    if penalty.sharpness is not None or not isinstance(solver, ProximalNewton):
        raise ValueError("A path needs an l1, l2 or elastic_net, and ProximalNewton.")
    if isinstance(strengths, Integral):
        if penalty.is_ridge or not (tracing() or np.any(penalty.l1)):
            raise ValueError(
                "With no L1 penalty, no weight reaches 0. List the strengths."
            )
        if int(strengths) < 1 or not 0 < eps <= 1:
            raise ValueError(
                f"A grid needs a count >= 1 and 0 < eps <= 1: not {strengths}, {eps}."
            )
        grid = Grid(np.geomspace(1, eps, int(strengths)), True)
    else:
        factors = xp.asarray(inputs.as_numbers(strengths, "strengths"), float)
        if factors.ndim != 1 or not factors.size:
            raise ValueError("strengths must be a count, or a list of numbers.")
        grid = Grid(inputs.not_negative(factors, "strengths"), None)
    penalty = penalty._replace(l1=0) if penalty.is_ridge else penalty
    return solve(
        X, y, loss, penalty, solver, sample_weight, fit_intercept, start, grid=grid
    )


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Array, ...]:
    """scikit-learn's elastic-net path, which has no intercept; `path` has one.

    It returns the alphas from large to small, the coefficients as features x alphas,
    the duality gaps, and if asked the iterations. `params` may hold `tol` and
    `max_iter`. `precompute`, `Xy`, `copy_X` and `check_input` have no effect.

    >>> enet_path([[-1.0], [1.0]], [-2.0, 2.0], alphas=[2.0])[1].round(6)
    array([[0.5]])
    """
    X = inputs.as_matrix(X)
    y = inputs.as_target(y, len(X))
    if y.ndim > 1:
        raise ValueError(
            "y must be a vector: for several targets scikit-learn's path has a "
            "multi-task penalty, which jaxreg lacks. jaxreg.path fits each on its own."
        )
    alphas = n_alphas if alphas is None else alphas
    fits = path(
        X,
        y,
        alphas if isinstance(alphas, Integral) else np.sort(alphas)[::-1],
        eps=eps,
        penalty=penalties.elastic_net(1.0, l1_ratio),
        solver=ProximalNewton(
            **{k: v for k, v in params.items() if k not in NO_EFFECT}
        ),
        fit_intercept=False,
        start=None if coef_init is None else (coef_init, 0),
        positive=positive,
    )
    if not (tracing() or fits.converged.all()):
        warnings.warn("Some fits stopped short of the optimum.", stacklevel=2)
    if verbose:
        print(f"{len(fits.strength)} fits in {fits.n_iter.sum()} iterations")
    return (fits.strength, fits.coef.T, fits.gap, fits.n_iter)[: 3 + return_n_iter]


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Array, ...]:
    """`enet_path` with an `l1_ratio` of 1.

    >>> lasso_path([[-1.0], [1.0]], [-2.0, 2.0], alphas=[1.5])[1].round(6)
    array([[0.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **options)
