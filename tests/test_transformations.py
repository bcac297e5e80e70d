"""`fit` as a JAX function, and what it asks of the compiler."""

import re
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import classification, distance, regression
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import losses, penalties
from jaxreg.solvers import LBFGS, SGD, ClosedForm, InteriorPoint, Newton, ProximalNewton


@pytest.mark.parametrize("solver", [ClosedForm(), Newton(), LBFGS()])
def test_vmap_over_data_weights_and_penalties_in_float32(solver):
    loss = losses.squared if solver == ClosedForm() else losses.logistic
    X, y = map(
        np.stack, zip(*(classification(200, 4, seed=i) for i in range(3)), strict=True)
    )
    X[0, :, 0] = X[0, :, 1]  # one member of the batch needs the careful path
    weight, a = np.random.default_rng(0).random((3, 200)), np.array([0, 0.01, 1])

    def fit(X, y, weight, a):
        options = {"loss": loss, "solver": solver, "penalty": penalties.l2(a)}
        return jaxreg.fit(X, y, sample_weight=weight, **options)

    batch = jax.vmap(fit)(X, y, weight, a)
    assert batch.coef.dtype == jnp.float32
    assert batch.converged.all()
    for i in range(3):
        one = batch.coef[i], batch.intercept[i]
        assert distance(X[i], y[i], one, loss, a[i], weight[i]) < 2e-4


def test_vmap_over_a_value_inside_the_loss():
    X, y = regression(100, 3)

    def fit(factor):
        return jaxreg.fit(X, y, loss=lambda z, y: (z - factor * y) ** 2).coef

    expected = np.outer([1, 3], jaxreg.fit(X, y).coef)
    assert_allclose(jax.vmap(fit)(jnp.array([1.0, 3.0])), expected, rtol=1e-4)


def test_jit_of_a_fit_on_constants():
    X, y = regression(100, 3)
    coef = jax.jit(lambda: jaxreg.fit(X, y).coef)()
    assert_allclose(coef, jaxreg.fit(X, y).coef, rtol=1e-4)


@pytest.mark.parametrize("loss", [losses.squared, losses.logistic])
@pytest.mark.parametrize("shape", [(50, 3), (5, 9)])
def test_bad_values_under_jit_give_nan(loss, shape):
    X, y = classification(*shape)
    fit = jax.jit(lambda X, w: jaxreg.fit(X, y, loss=loss, sample_weight=w))
    ones = np.ones(len(X))
    for solution in (
        fit(np.where(X > 1, np.nan, X), ones),
        fit(X, np.r_[-0.1, ones[1:]]),
    ):
        assert not solution.converged
        assert np.isnan(solution.coef).all()


@pytest.mark.parametrize("shape", [(100, 5), (1_000_000, 100), (50, 500)])
@pytest.mark.parametrize(
    ("solver", "loss", "scores"),
    [
        (ClosedForm(), losses.squared, ()),
        (Newton(), losses.logistic, ()),
        (LBFGS(), losses.logistic, ()),
        (LBFGS(), losses.softmax, (3,)),
        (SGD(batch_size=32), losses.softmax, (3,)),
        (SGD(batch_size=None), losses.squared, ()),
        (ProximalNewton(), losses.squared, ()),
        (ProximalNewton(), losses.softmax, (3,)),
        (InteriorPoint(), losses.hinge, ()),
    ],
)
def test_solvers_lower_for_cuda_at_full_precision(solver, loss, scores, shape):
    X = jax.ShapeDtypeStruct(shape, np.float32)
    y = jax.ShapeDtypeStruct((shape[0], *scores), np.float32)
    penalty = (penalties.l1 if solver == ProximalNewton() else penalties.l2)(0.1)
    fit = jax.jit(partial(jaxreg.fit, loss=loss, penalty=penalty, solver=solver))
    program = fit.trace(X, y).lower(lowering_platforms=("cuda",)).as_text()
    assert not re.search("callback|lapack", program)
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(("n", "p"), [(500, 20), (30_000, 20), (50, 200)])
def test_new_strengths_and_nearby_sizes_compile_little(compilations, n, p):
    X, y = classification(n + 40, p)
    jaxreg.LogisticRegression().fit(X[:n], y[:n])
    first = len(compilations)
    jaxreg.LogisticRegression(C=0.3).fit(X[:n], y[:n])
    assert len(compilations) == first > 0
    for rows in range(n, n + 40):
        jaxreg.LogisticRegression().fit(X[:rows], y[:rows])
    assert len(compilations) <= 3 * first


@pytest.mark.skipif(
    jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu",
    reason="only there can batches of LAPACK calls wait for each other",
)
@pytest.mark.parametrize("shape", [(50, 3), (5, 9)])
def test_vmap_makes_no_batched_lapack_call(shape):
    X, y = regression(*shape)
    slope = jax.grad(lambda a: jaxreg.fit(X, y, penalty=penalties.l2(a)).intercept)
    program = jax.jit(jax.vmap(slope)).lower(np.ones(7)).as_text()
    assert set(re.findall(r'num_batch_dims = "(\d+)"', program)) == {"0"}


def test_old_programs_are_forgotten(compilations, monkeypatch):
    monkeypatch.setattr(jaxreg.arrays, "KEPT_PROGRAMS", 3)
    double = jaxreg.arrays.jit(lambda x: 2 * x)
    for size in 1, 2, 1, 3, 1:
        assert_allclose(double(np.ones(size)), 2)
    assert len(compilations) == 4


def test_least_squares_on_numpy_compiles_nothing(compilations):
    X, y = regression(1000, 5)
    jaxreg.Ridge().fit(X, y).predict(X)
    assert not compilations


def test_importing_and_fitting_leave_jax_as_it_was():
    script = """
import sys, jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import jaxreg
assert not xla_bridge.backends_are_initialized() and "sklearn" not in sys.modules
jaxreg.LogisticRegression().fit([[0], [1], [2]], [0, 1, 0])
assert before.items() <= jax.config.values.items()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
