import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    classification,
    distance,
    excess,
    features,
    huber,
    poisson,
    regression,
)
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import losses, penalties
from jaxreg.solvers import LBFGS, Newton, Status

# How far the scores may be from the optimum's, for each solver's default `tol`.
NEAR = {Newton: 1e-7, LBFGS: 2e-4}
SOLVERS = pytest.mark.parametrize("solver", [Newton, LBFGS])


def dataset(loss, n, p):
    if loss is losses.softmax:
        X, y = classification(n, p, k=4)
        return X, np.eye(4)[y]
    if loss is poisson:
        X, rng = features(n, p)
        return X, rng.poisson(np.exp(X[:, 0] - X[:, 1] / 2)) / 1.0
    return classification(n, p) if loss is losses.logistic else regression(n, p)


@SOLVERS
@pytest.mark.parametrize(
    "loss", [losses.squared, losses.logistic, losses.softmax, poisson, huber]
)
def test_any_smooth_loss_reaches_its_optimum_on_raw_columns(fit, solver, loss):
    X, y = dataset(loss, 6000, 5)
    X = X * [1e-3, 1, 30, 1e4, 1e7] + [0, 2000, 0, 1.7e9, 0]
    weight = np.random.default_rng(0).integers(0, 4, len(X)) / 1.0
    options = {"loss": loss, "penalty": penalties.l2(1e-4), "solver": solver()}
    solution = fit(X, y, sample_weight=weight, **options)
    assert solution.converged
    assert distance(X, y, solution, loss, 1e-4, weight) < NEAR[solver]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", [losses.logistic, losses.softmax])
def test_large_data(fit, loss, dtype):
    X, y = dataset(loss, 150_001, 30)
    X = X.astype(dtype)
    solution = fit(X, y, loss=loss, penalty=penalties.l2(1e-5))
    assert solution.converged
    assert solution.coef.dtype == dtype
    assert distance(X, y, solution, loss, 1e-5) < NEAR[LBFGS]


def test_a_large_fit_takes_few_passes():
    X, y = classification(400_000, 20)
    assert jaxreg.fit(X, y, loss=losses.logistic).n_iter <= 4


def awkward(name, X, y):
    rng = np.random.default_rng(1)
    if name == "sorted":
        return X[np.argsort(y)], np.sort(y)
    if name == "rare class":
        return X, X[:, 0] + rng.logistic(size=len(X)) > 7
    if name == "rare columns":
        rows = rng.choice(len(X), (3, 8), replace=False)
        X[:, :3] = 0
        X[rows, np.arange(3)[:, None]] = [[1], [1e3], [1e-3]]
        y[rows] = np.arange(8) < 6
    if name == "heavy tails":
        X[:, :4] = np.exp(3 * X[:, :4])
    if name == "nearly collinear":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    if name == "lost rank":
        X[:, :4] = np.eye(4)[rng.integers(4, size=len(X))]
        X[:, 4], X[:, 5] = X[:, 6], 0.1
    return X, y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("a", [0, 1e-5])
@pytest.mark.parametrize(
    "name",
    [
        "sorted",
        "rare class",
        "rare columns",
        "heavy tails",
        "nearly collinear",
        "lost rank",
    ],
)
def test_data_that_a_sample_misrepresents(name, a, dtype):
    X, y = awkward(name, *classification(60_000, 20))
    X = X.astype(dtype)
    solution = jaxreg.fit(X, y, loss=losses.logistic, penalty=penalties.l2(a))
    assert solution.converged
    assert distance(X, y, solution, losses.logistic, a) < 5 * NEAR[LBFGS]


@pytest.mark.parametrize("seed", [4, 5, 9])
@pytest.mark.parametrize("name", ["rare", "heavy"])
def test_steps_that_overshoot_do_not_end_a_weakly_penalised_fit(name, seed):
    X, labels = classification(100_000, 20, k=3, seed=seed)
    if name == "rare":
        X[:, :2] = 50 * (np.random.default_rng(seed).random((len(X), 2)) < 1e-4)
    else:
        X[:, :8] = np.exp(4 * X[:, :8])
    y, a = np.eye(3)[labels], 1e-8
    solution = jaxreg.fit(X, y, loss=losses.softmax, penalty=penalties.l2(a))
    assert solution.converged
    assert excess(X, y, solution, losses.softmax, a) < 1e-7


@pytest.mark.parametrize("loss", [losses.logistic, losses.softmax])
@pytest.mark.parametrize("shape", [(40, 150), (400, 500)])
def test_wide_data(fit, loss, shape):
    X, y = dataset(loss, *shape)
    X *= np.geomspace(0.1, 100, shape[1])
    solution = fit(X, y, loss=loss, penalty=penalties.l2(0.1))
    assert solution.converged
    assert distance(X, y, solution, loss, 0.1) < 5 * NEAR[LBFGS]


def test_many_columns_start_without_a_hessian():
    X, y = classification(2500, 2600)
    solution = jaxreg.fit(X, y, loss=losses.logistic, penalty=penalties.l2(0.1))
    assert solution.converged
    assert distance(X, y, solution, losses.logistic, 0.1) < NEAR[LBFGS]


@SOLVERS
@pytest.mark.parametrize("case", ["far", "outlier", "noisy"])
def test_huber_where_it_has_no_curvature(solver, case):
    X, y = regression(5000, 5)
    y = {"far": y + 1e6, "outlier": np.r_[1e12, y[1:]], "noisy": 100 * y}[case]
    solution = jaxreg.fit(X, y, loss=huber, solver=solver())
    assert solution.converged
    slopes = np.clip(X @ solution.coef + solution.intercept - y, -1, 1)
    assert_allclose(slopes @ np.c_[X, np.ones(len(X))] / len(X), 0, atol=NEAR[solver])


@SOLVERS
def test_poisson_with_large_counts(solver):
    X, rng = features(5000, 5)
    y = rng.poisson(1e6 * np.exp(X[:, 0]))
    solution = jaxreg.fit(X, y, loss=poisson, solver=solver())
    assert solution.converged
    assert distance(X, y, solution, poisson) < NEAR[solver]


@SOLVERS
def test_a_loss_that_is_not_convex_reaches_a_minimum(solver):
    X, y = regression(5000, 5)
    solution = jaxreg.fit(
        X, y, loss=lambda z, y: jnp.log1p((z - y) ** 2), solver=solver()
    )
    residual = X @ solution.coef + solution.intercept - y
    assert solution.converged
    assert_allclose(
        residual / (1 + residual**2) @ X / len(X), 0, atol=10 * NEAR[solver]
    )


@SOLVERS
def test_a_perfect_fit_converges(solver):
    X, _ = features(5000, 5)
    solution = jaxreg.fit(X, X @ np.arange(5) + 1, solver=solver())
    assert solution.converged
    assert_allclose(solution.coef, np.arange(5), atol=1e-12)


@SOLVERS
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("rows", ["all", "few"])
def test_separable_classes_have_no_optimum_without_a_penalty(solver, k, rows):
    X, y = classification(20_000, 4, k)
    if rows == "all":
        y = X[:, :k].argmax(axis=1)
    else:
        X[:, 0] = (y == 1) & (np.arange(len(y)) < 20)
    loss, y = (losses.logistic, y) if k == 2 else (losses.softmax, np.eye(k)[y])
    assert jaxreg.fit(X, y, loss=loss, solver=solver()).status == Status.NO_OPTIMUM
    weak = jaxreg.fit(X, y, loss=loss, solver=solver(), penalty=penalties.l2(1e-12))
    assert weak.converged


@SOLVERS
def test_the_budget_and_the_start_are_honoured(solver):
    X, y = classification(2000, 5)
    short = jaxreg.fit(X, y, loss=losses.logistic, solver=solver(max_iter=1))
    assert (short.status, short.n_iter) == (Status.MAX_ITER, 1)
    best = jaxreg.fit(X, y, loss=losses.logistic, solver=Newton())
    again = jaxreg.fit(X, y, loss=losses.logistic, solver=solver(), start=best)
    assert (again.status, again.n_iter) == (Status.CONVERGED, 1)


@SOLVERS
def test_rows_of_no_weight_may_hold_anything(solver):
    X, y = dataset(poisson, 4000, 4)
    weight = np.arange(4000) % 2.0
    spoilt = np.where(weight[:, None], X, 1e9), np.where(weight, y, -1e12)
    solution = jaxreg.fit(*spoilt, loss=poisson, sample_weight=weight, solver=solver())
    assert distance(X[1::2], y[1::2], solution, poisson) < NEAR[solver]


def test_a_loss_sees_the_current_value_of_what_it_reads():
    X, y = regression(100, 2)
    settings = {}

    def loss(z, y):
        return (z - settings["factor"] * y) ** 2

    for settings["factor"] in (1.0, 2.0):
        expected = settings["factor"] * jaxreg.fit(X, y).coef
        assert_allclose(jaxreg.fit(X, y, loss=loss).coef, expected)
