"""Inputs for the gradient suite: random, at zero, and at scores of ±1000."""

from functools import partial

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

ROWS, COLUMNS, CLASSES = 12, 4, 3
D = np.diag([0.0] + [1.0] * (COLUMNS - 1))

equal = partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10)


def problem(kind, seed, size):
    """Return X, y and theta. A `size` of 1000 makes every score ±1000 or 0."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(ROWS), rng.normal(size=(ROWS, COLUMNS - 1))]
    y = {
        "numbers": rng.normal(size=ROWS),
        "binary": np.arange(ROWS) % 2.0,
        "one-hot": np.eye(CLASSES)[np.arange(ROWS) % CLASSES],
    }[kind]
    theta = size * rng.normal(size=(COLUMNS, *y.shape[1:]))
    if size == 1000:
        X[:, 1] = np.where(np.arange(ROWS) < ROWS // 2, 1, -1)
        theta[:] = 0
        theta[1] = [1000, 0, -1000] if kind == "one-hot" else 1000
    return X, y, theta


def for_all(kind):
    """Run `test(X, y, theta)` on many problems with this kind of target."""

    def decorate(test):
        @settings(max_examples=20, derandomize=True, deadline=None, database=None)
        @given(seed=st.integers(0, 2**32), size=st.floats(0.01, 10))
        @example(seed=0, size=0)
        @example(seed=0, size=1000)
        def run(seed, size):
            test(*problem(kind, seed, size))

        run.__name__, run.__doc__ = test.__name__, test.__doc__
        return run

    return decorate


def theta_of(solution):
    return np.concatenate([solution.intercept[None], solution.coef])
