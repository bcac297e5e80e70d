"""Seeded data, and optimality conditions worked out by hand in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

import jaxreg


def fit_under_jit(X, y, *, penalty=None, sample_weight=None, **fixed):
    def fit(X, y, penalty, weight):
        return jaxreg.fit(X, y, penalty=penalty, sample_weight=weight, **fixed)

    with jax.enable_x64(True):
        return jax.device_get(jax.jit(fit)(X, y, penalty, sample_weight))


ROUTES = {"numpy": jaxreg.fit, "jit": fit_under_jit}


def features(n, p, seed=0, correlation=0.5):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(n, 1)) * correlation**0.5
    return common + rng.normal(size=(n, p)) * (1 - correlation) ** 0.5, rng


def regression(n, p, seed=0, **options):
    X, rng = features(n, p, seed, **options)
    return X, X @ rng.normal(size=p) + 2 + rng.normal(size=n)


def classification(n, p, k=2, seed=0, **options):
    """Overlapping classes, labelled 0 to k - 1."""
    X, rng = features(n, p, seed, **options)
    scores = X @ rng.normal(size=(p, k)) / p**0.5 + rng.gumbel(size=(n, k))
    return X, scores.argmax(axis=1)


def poisson(z, y):
    return jnp.exp(z) - y * z


def huber(z, y):
    size = jnp.abs(z - y)
    return jnp.where(size < 1, (z - y) ** 2 / 2, size - 0.5)


def softmax_derivatives(z, y):
    p = special.softmax(z, axis=1)
    return p - y, p[:, :, None] * (np.eye(z.shape[1]) - p[:, None, :])


DERIVATIVES = {
    jaxreg.losses.squared: lambda z, y: (z - y, np.ones_like(z)),
    jaxreg.losses.logistic: lambda z, y: (
        special.expit(z) - y,
        special.expit(z) * special.expit(-z),
    ),
    jaxreg.losses.softmax: softmax_derivatives,
    poisson: lambda z, y: (np.exp(z) - y, np.exp(z)),
    huber: lambda z, y: (np.clip(z - y, -1, 1), 1.0 * (np.abs(z - y) < 1)),
}


def distance(*problem, **options):
    """The root mean square by which an exact Newton step would move the scores.

    It is zero at the optimum, and otherwise about the distance from it.
    """
    return newton_step(*problem, **options)[0]


def excess(*problem, **options):
    """How far an exact Newton step would lower the objective."""
    return newton_step(*problem, **options)[1]


def newton_step(X, y, solution, loss, a=0.0, weight=None, fit_intercept=True):
    X, y = np.asarray(X, float), np.asarray(y, float)
    coef, intercept = (np.asarray(part, float) for part in solution[:2])
    n, p = X.shape
    weight = np.full(n, 1 / n) if weight is None else weight / weight.sum()
    slopes, curvatures = DERIVATIVES[loss](X @ coef + intercept, y)
    k = slopes[0].size
    A, a = X, np.broadcast_to(a, p)
    if fit_intercept:
        A, a = np.c_[X - weight @ X, np.ones(n)], np.r_[a, 0]
        coef = np.r_[coef, 0 * coef[:1]]
    gradient = (weight * slopes.reshape(n, k).T) @ A + a * coef.T.reshape(k, -1)
    curvatures = weight[:, None, None] * curvatures.reshape(n, k, k)
    hessian = np.block(
        [[(A.T * curvatures[:, i, j]) @ A for j in range(k)] for i in range(k)]
    ) + np.diag(np.tile(a, k))
    unit = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    scaled = hessian / unit / unit[:, None]
    if len(scaled) > 500 and np.all(a[:p]):  # far quicker, and only a level is flat
        step = np.linalg.solve(
            scaled + 1e-13 * np.eye(len(unit)), gradient.ravel() / unit
        )
    else:
        step = np.linalg.pinv(scaled, 1e-13, hermitian=True) @ (gradient.ravel() / unit)
    step /= unit
    moves = A @ step.reshape(k, -1).T
    moves -= (k > 1) * moves.mean(axis=1, keepdims=True)
    return np.sqrt(weight @ (moves**2).sum(axis=1)), step @ gradient.ravel() / 2


def shortest(X, y):
    """The least-squares coefficients of least norm, by the pseudoinverse."""
    return np.linalg.pinv(X - X.mean(axis=0), 1e-11) @ (y - y.mean(axis=0))


def violation(X, y, fitted, loss, l1, l2=0.0, weight=None, positive=False):
    """The worst miss of a sparse fit's optimality conditions, over the penalty."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    coef, intercept = (np.asarray(part, float).T for part in fitted[:2])
    weight = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum()
    slopes = weight * DERIVATIVES[loss](X @ coef.T + intercept, y)[0].T
    gradient = slopes @ (X - weight @ X) + l2 * coef
    at_zero = (-gradient if positive else np.abs(gradient)) - l1
    miss = np.where(coef == 0, at_zero, np.abs(gradient + l1 * np.sign(coef)))
    return max(miss.max(), np.abs(slopes.sum(axis=-1)).max()) / np.max(l1)
