"""`solvers.SGD`: the textbook's steps and claims, and defaults that converge."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import DERIVATIVES, classification, excess, features, poisson, regression
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import losses, penalties
from jaxreg.solvers import SGD, Status


def textbook(X, y, loss, rate, size, epochs, theta, a=0.0):
    X, path = np.c_[X, np.ones(len(X))], []
    for _ in range(epochs):
        for first in range(0, len(X), size):
            rows, targets = X[first : first + size], y[first : first + size]
            gradient = rows.T @ DERIVATIVES[loss](rows @ theta, targets)[0] / len(rows)
            gradient[:-1] += a * theta[:-1]
            theta = theta - rate * gradient
        path.append(theta)
    return np.array(path)


def objective(X, y, solution, penalty):
    z = X @ solution.coef + solution.intercept
    with jax.enable_x64(True):
        return ((z - y) ** 2).mean() / 2 + float(penalty(solution.coef))


def run(X, y, rate, epochs, penalty=None, **options):
    solver = SGD(rate, max_epochs=epochs, tol=None, keep_path=True, **options)
    return jaxreg.fit(X, y, solver=solver, penalty=penalty)


@pytest.mark.parametrize("size", [1, 7, None])
@pytest.mark.parametrize("loss", [losses.squared, losses.logistic, losses.softmax])
def test_steps_are_the_textbooks(fit, loss, size):
    X, y = classification(45, 3, 3 if loss is losses.softmax else 2)
    y = np.eye(3)[y] if loss is losses.softmax else y / 1.0
    start = np.random.default_rng(0).normal(size=(4, *y.shape[1:]))
    solver = SGD(0.05, batch_size=size, max_epochs=3, shuffle=False, keep_path=True)
    options = {"loss": loss, "penalty": penalties.l2(0.1), "solver": solver}
    history = fit(X, y, start=(start[:-1], start[-1]), **options).history
    expected = textbook(X, y, loss, 0.05, size or 45, 3, start, 0.1)
    assert_allclose(history.coef, expected[:, :-1], rtol=1e-11)
    assert_allclose(history.intercept, expected[:, -1], rtol=1e-11)


@pytest.mark.parametrize(("size", "order"), [(1, "C"), (1000, "F"), (None, "C")])
def test_steps_on_large_data_are_the_textbooks(size, order):
    X, y = regression(20_011, 30)
    solution = run(
        np.asarray(X, order=order), y, 1e-3, 2, batch_size=size, shuffle=False
    )
    expected = textbook(X, y, losses.squared, 1e-3, size or len(X), 2, np.zeros(31))
    assert_allclose(solution.history.coef, expected[:, :-1], rtol=1e-10)


@pytest.mark.parametrize("n", [50, 700])
def test_an_epoch_uses_each_row_once(fit, n):
    solver = SGD(1.0, batch_size=8, max_epochs=2, tol=None)
    options = {"loss": lambda z, y: -z, "fit_intercept": False, "solver": solver}
    coef = fit(np.eye(n), np.zeros(n), **options).coef
    # Each visit adds 1/8, or more to the rows of the short last batch.
    assert_allclose(coef.sum(), 2 * np.ceil(n / 8))
    assert coef.min() == 2 / 8
    assert np.count_nonzero(coef > 2 / 8) <= 2 * (n % 8)


def test_a_seed_gives_the_same_result(fit):
    X, y = regression(100, 3)
    a, b, c = (
        fit(X, y, solver=SGD(seed=seed, max_epochs=3)).coef for seed in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert (a != c).all()


def test_batch_descent_converges_below_the_critical_rate_and_diverges_above():
    X, y = regression(100, 3)
    A = np.c_[X, np.ones(100)]
    critical = 2 / np.linalg.eigvalsh(A.T @ A / 100)[-1]
    solution = run(X, y, 0.97 * critical, 1000, batch_size=None)
    assert_allclose(solution.coef, np.linalg.solve(A.T @ A, A.T @ y)[:3], rtol=1e-10)
    with pytest.raises(ValueError, match=r"diverged.*learning rate"):
        jaxreg.fit(X, y, solver=SGD(1.01 * critical, batch_size=None))


def test_larger_batches_wander_less_and_the_full_batch_rests():
    X, y = regression(256, 3)
    wander = [
        run(X, y, 0.05, 1500, batch_size=size).history.coef[-100:].std(axis=0).mean()
        for size in (1, 8, 64, None)
    ]
    assert wander[0] > 2 * wander[1] > 4 * wander[2] > 1e-4
    assert wander[3] < 1e-10


def test_scaled_features_converge_sooner():
    X, y = regression(200, 3)
    X = X * [1, 5, 20]
    raw, scaled = (
        jaxreg.fit(X, y, solver=SGD(batch_size=None, precondition=on))
        for on in (False, True)
    )
    assert raw.converged
    assert 5 * scaled.n_iter < raw.n_iter


def lasso_problem():
    X, rng = features(400, 8)
    return X, 2 * X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=400), penalties.l1(0.2)


def test_the_subgradient_bounces_across_zero_unless_the_rate_decays():
    X, y, penalty = lasso_problem()
    steady, decaying = (
        run(X, y, rate, 2000, penalty, batch_size=None, proximal=False).history.coef[
            -50:, -1
        ]
        for rate in (0.1, lambda step: 0.1 / (1 + step / 50))
    )
    assert steady.min() < -1e-3 < 1e-3 < steady.max()
    assert np.abs(decaying).max() < np.abs(steady).max() / 10


@pytest.mark.parametrize(
    "solver",
    [
        SGD(),
        SGD(batch_size=None),
        SGD(0.1, batch_size=None),
        SGD(
            lambda step: 0.05 / (1 + step / 100), batch_size=4, tol=None, max_epochs=50
        ),
        SGD(batch_size=None, optimizer=optax.adam(0.02), tol=None, max_epochs=600),
    ],
)
def test_proximal_steps_give_exact_zeros_at_the_optimum(fit, solver):
    X, y, penalty = lasso_problem()
    solution = fit(X, y, penalty=penalty, solver=solver)
    pull = (y - X @ solution.coef - solution.intercept) @ X / len(X)
    assert_array_equal(np.flatnonzero(solution.coef), [0, 1])
    assert_allclose(pull[:2], [0.2, -0.2], atol=0.01)
    assert (np.abs(pull[2:]) < 0.2).all()


@pytest.mark.parametrize("solver", [None, SGD()])
@pytest.mark.parametrize("sharpness", [100, 1e6])
def test_smooth_l1_comes_close_to_the_lasso(solver, sharpness):
    X, y, penalty = lasso_problem()
    smooth = jaxreg.fit(
        X, y, penalty=penalties.smooth_l1(0.2, sharpness), solver=solver
    )
    best = objective(X, y, jaxreg.fit(X, y, penalty=penalty), penalty)
    assert smooth.converged
    assert objective(X, y, smooth, penalty) < 1.02 * best


def raw(kind, n, p, correlation):
    X, y = regression(n, p, correlation=correlation)
    if kind == "heavy tails":
        X[:, :2] = np.exp(2 * X[:, :2])
    if kind == "rare":
        X[3:, :2] = 0
    return X * np.geomspace(1, 1e5, p) + 1e6, y + 1e6


@pytest.mark.parametrize("kind", ["plain", "heavy tails", "rare"])
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("shape", [(100, 5), (1000, 30), (30_000, 10)])
def test_defaults_converge_on_raw_columns(kind, correlation, shape):
    X, y = raw(kind, *shape, correlation)
    penalty = penalties.l2(1e-4)
    best = jaxreg.fit(X, y, penalty=penalty)
    descent = jaxreg.fit(X, y, penalty=penalty, solver=SGD())
    assert descent.converged
    assert objective(X, y, descent, penalty) < 1.02 * objective(X, y, best, penalty)
    batch = jaxreg.fit(X, y, penalty=penalty, solver=SGD(batch_size=None))
    effect = best.coef * X.std(axis=0)
    assert batch.converged
    assert_allclose(
        batch.coef * X.std(axis=0), effect, atol=1e-6 * np.abs(effect).max()
    )


@pytest.mark.parametrize("loss", [losses.logistic, losses.softmax, poisson])
def test_defaults_converge_for_any_loss_with_weights(fit, loss):
    X, y = classification(3000, 5, 3 if loss is losses.softmax else 2)
    rng = np.random.default_rng(0)
    y = np.eye(3)[y] if loss is losses.softmax else y / 1.0
    y = rng.poisson(20 * np.exp(X[:, 0] / 2)) / 1.0 if loss is poisson else y
    X, weight = X * 300 + 5000, rng.integers(0, 4, 3000) / 1.0
    solution = fit(X, y, loss=loss, solver=SGD(), sample_weight=weight)
    assert solution.converged
    assert excess(X, y, solution, loss, 0, weight) < 5e-3


@pytest.mark.parametrize(
    "optimizer", [optax.adam(0.1), optax.sgd(0.1, momentum=0.9), optax.lbfgs()]
)
def test_any_optax_optimiser(optimizer):
    X, y = regression(200, 3)
    solution = jaxreg.fit(X, y, solver=SGD(optimizer=optimizer, batch_size=None))
    assert_allclose(solution.coef, jaxreg.fit(X, y).coef, rtol=1e-6)


def test_averaging_starts_at_its_step():
    X, y = regression(50, 3)
    path = run(X, y, 0.1, 10, batch_size=None).history.coef
    assert_allclose(
        run(X, y, 0.1, 10, batch_size=None, average=4).coef, path[3:].mean(0)
    )


def test_a_sweep_of_rates_is_one_call():
    X, y = regression(100, 3)

    def fit(rate):
        return jaxreg.fit(X, y, solver=SGD(rate, batch_size=10, shuffle=False))

    sweep = jax.jit(jax.vmap(fit))(jnp.array([0.01, 0.1, 10]))
    assert_array_equal(sweep.status, [Status.CONVERGED] * 2 + [Status.DIVERGED])
    assert np.isnan(sweep.coef[2]).all()
    for i, rate in enumerate([0.01, 0.1]):
        alone = fit(rate)
        assert_allclose(sweep.coef[i], alone.coef, rtol=1e-4)
        recorded = sweep.history.train_loss[i]
        assert_allclose(recorded[: alone.n_iter], alone.history.train_loss, rtol=1e-4)
        assert np.isnan(recorded[alone.n_iter :]).all()


@pytest.mark.parametrize("patience", [5, 1000])
def test_early_stopping_returns_the_best_epoch(fit, patience):
    X, y = regression(140, 35)
    solver = SGD(0.01, early_stopping=True, patience=patience, max_epochs=300, tol=0)
    y = y + 5 * np.random.default_rng(1).normal(size=140)
    solution = fit(X[:40], y[:40], solver=solver, X_val=X[40:], y_val=y[40:])
    recorded = solution.history.val_loss[: solution.n_iter]
    loss = ((X[40:] @ solution.coef + solution.intercept - y[40:]) ** 2).mean() / 2
    assert_allclose(loss, recorded.min())
    assert loss < recorded[-1]
    assert solution.n_iter == min(recorded.argmin() + 1 + patience, 300)


def test_history_holds_the_mean_loss_of_each_epochs_model():
    X, y = regression(100, 3)
    history = run(X, y, "auto", 40, penalties.l2(0.1)).history
    errors = history.coef @ X.T + history.intercept[:, None] - y
    assert_allclose(history.train_loss, (errors**2).mean(axis=1) / 2)
    assert history.val_loss is None


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_bad_values_are_named(n, rate):
    X, y = regression(n, 3)
    X[77, 1] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN.*row 77"):
        jaxreg.fit(X, y, solver=SGD(rate))
    with pytest.raises(ValueError, match=r"y contains NaN.*row 77"):
        jaxreg.fit(y[:, None], X[:, 1], solver=SGD(rate))


def test_new_rates_strengths_and_sizes_compile_nothing(compilations):
    X, y = regression(120, 3)
    jaxreg.fit(X, y, solver=SGD(0.01), penalty=penalties.l1(0.1))
    first = len(compilations)
    solver = SGD(0.02, seed=3, max_epochs=7)
    jaxreg.fit(X[:99], y[:99], solver=solver, penalty=penalties.l1(0.2))
    assert len(compilations) == first
