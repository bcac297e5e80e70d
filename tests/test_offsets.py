"""Known parts of the scores, and labels that are probabilities."""

import jax
import numpy as np
import pytest
from helpers import DERIVATIVES, classification, distance, poisson
from numpy.testing import assert_allclose
from scipy import special

import jaxreg
from jaxreg import losses, penalties
from jaxreg.solvers import LBFGS, SGD


@pytest.mark.parametrize(
    ("loss", "shape", "solver"),
    [
        (losses.squared, (200, 3), None),
        (poisson, (200, 3), None),
        (losses.logistic, (30_000, 3), LBFGS(1e-7)),
        (losses.logistic, (20, 50), None),
        (losses.softmax, (200, 3), None),
        (losses.logistic, (200, 3), SGD(batch_size=None)),
    ],
)
def test_an_offset_is_part_of_the_scores(loss, shape, solver):
    X, y = classification(*shape, k=2 + (loss is losses.softmax))
    y = np.eye(3)[y] if loss is losses.softmax else y
    offset = np.random.default_rng(1).normal(size=y.shape) + 2
    options = {"loss": loss, "solver": solver, "penalty": penalties.l2(0.1)}
    fit = jaxreg.fit(X, y, offset=offset, **options)
    slopes = DERIVATIVES[loss](X @ fit.coef + fit.intercept + offset, y)[0]
    assert_allclose(X.T @ slopes / len(X) + 0.1 * fit.coef, 0, atol=1e-6)
    assert_allclose(slopes.mean(axis=0), 0, atol=1e-6)


def test_a_common_offset_comes_out_of_the_intercept():
    X, y = classification(50, 2)
    options = {"loss": losses.logistic, "penalty": penalties.l1(0.01)}
    slope = jax.grad(lambda c: jaxreg.fit(X, y, offset=c, **options).intercept)(0.5)
    assert_allclose(slope, -1, atol=1e-4)


def test_bad_offsets_are_named():
    X, y = classification(50, 2)
    for cause, options in [
        ("shape of y", {"offset": y[1:]}),
        ("offset contains NaN", {"offset": y * np.nan}),
        ("take no offset", {"offset": y, "loss": losses.hinge}),
    ]:
        with pytest.raises(ValueError, match=cause):
            jaxreg.fit(X, y, **options)


@pytest.mark.parametrize("loss", [losses.logistic, losses.softmax])
def test_soft_labels(loss):
    X, _ = classification(200, 3)
    y = (
        special.expit(X[:, 0] ** 2)
        if loss is losses.logistic
        else special.softmax(X**2, 1)
    )
    assert distance(X, y, jaxreg.fit(X, y, loss=loss), loss) < 1e-8
