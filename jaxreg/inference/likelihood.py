"""From a fitted model to its `Inference`, by the curvature of its likelihood."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from jaxreg import losses
from jaxreg.arrays import Array
from jaxreg.curvature import Exact
from jaxreg.data import inputs
from jaxreg.data.design import Design
from jaxreg.data.host import HostDesign
from jaxreg.data.kinds import is_sharded, opened, rows_of
from jaxreg.data.matrix import Matrix
from jaxreg.data.threads import claim_cores
from jaxreg.inference import sandwich
from jaxreg.inference.rank import whitening
from jaxreg.inference.result import Inference
from jaxreg.linalg import Factor, solve_triangular
from jaxreg.objective import Objective, RowLoss
from jaxreg.penalties import Penalty
from jaxreg.solvers.descent import SEPARATED

NEWTON_STEPS = 3
SETTLED = 1e-7  # a step this small, relative to the noise, changes no standard error


class Likelihood(NamedTuple):
    """An unpenalised fit, in the shapes of `jaxreg.fit`."""

    loss: losses.Loss
    y: np.ndarray
    coef: np.ndarray
    intercept: Array | None
    classes: np.ndarray | None = None  # of a softmax
    class_weight: np.ndarray | None = None  # for each row


def infer(
    X: Array,
    fit: Likelihood,
    weight: Array | None,
    repeats: bool | None,
    cov_type: str,
    groups: Any,
    names: Any,
    level: float,
) -> Inference:
    """Test each coefficient. A softmax's are measured from those of its first class."""
    if is_sharded(X):
        X = rows_of(X, np.arange(len(X)))
    X, p = X if isinstance(X, Matrix) else np.asarray(X), X.shape[1]
    columns = None if names is None else list(names)
    names = columns or [f"x{j}" for j in range(p)]
    has_intercept, squared = fit.intercept is not None, fit.loss is losses.squared
    rows = sandwich.Rows.of(len(X), weight, repeats, fit.class_weight, groups)
    cov_type = sandwich.checked(cov_type, rows, squared, fit.class_weight is not None)
    inputs.require_finite(fit.y, "y")

    with opened(X, fit.y, rows.weight, has_intercept) as data, claim_cores():
        n, data = rows.total, data.widened()
        if n <= data.width:
            raise ValueError(
                f"{n:g} rows leave nothing to estimate the noise from, with "
                f"{data.width} coefficients. Use more rows, or fewer features."
            )
        theta = data.parameters(
            fit.coef.astype(float), fit.intercept if has_intercept else 0
        )
        rounding = _rounding(data, fit)
        white, basis = _whitened(data, whitening(data, names))
        objective = Objective(white, Penalty(0.0), RowLoss.of(fit.loss, fit.y))
        theta = np.linalg.solve(basis.T, theta.T).T
        theta, loss, root = _polished(objective, theta, n, rounding)
        size = theta.size - data.width * (theta.ndim > 1)
        noise = 2 * loss / (n - size) if squared else 1.0
        if cov_type == "classical":
            spread = root * noise**0.5
        else:
            spread = sandwich.root(objective, theta, root, rows, cov_type, size)

    # Each is classes x columns x ..., with the intercept first and taken at the shift.
    to_centred = np.roll(basis * data.per_column(data.scale, 1), has_intercept, axis=1)
    centred = np.atleast_2d(theta @ to_centred)
    spread = to_centred.T @ spread.reshape(len(centred), data.width, -1)
    if fit.classes is not None:
        centred, spread = centred[1:] - centred[0], spread[1:] - spread[0]
    log_likelihood, r2 = _goodness(fit, rows, loss)
    return Inference.of(
        centred if fit.classes is not None else centred[0],
        spread,
        data.shift if has_intercept else None,
        columns,
        names=["intercept"] * has_intercept + names,
        classes=fit.classes,
        cov_type=cov_type,
        level=level,
        n_rows=n,
        df=n - size if squared and cov_type == "classical" else np.inf,
        noise=noise**0.5 if squared else None,
        log_likelihood=log_likelihood,
        r2=r2,
    )


def _rounding(data: Design, fit: Likelihood) -> float:
    """How far the precision of the coefficients may have moved the scores."""
    eps, size = float(np.finfo(fit.coef.dtype).eps), np.abs(fit.coef)
    level = np.abs(data.shift) @ size + np.abs(
        0 if fit.intercept is None else fit.intercept
    )
    return np.max(4 * eps * level + 5 * eps ** (2 / 3) * (1 / data.scale) @ size)


def _whitened(data: Design, basis: np.ndarray | None) -> tuple[Design, np.ndarray]:
    if basis is None:
        return data, np.eye(data.width)
    white = HostDesign.of(data.scores(basis), data.y, data.weight, False)
    return white.unframed(), basis


def _polished(
    objective: Objective, theta: np.ndarray, n: float, rounding: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the optimum, the summed loss, and a root of its Hessian's inverse.

    Newton's steps remove what the fit's tolerance left. A long one shows other rows.
    """
    total, squared = (
        objective.data.total_weight,
        objective.loss.function is losses.squared,
    )
    for _ in range(NEWTON_STEPS):
        point = objective.at(theta)
        factor = Factor.near(Exact.of_loss(objective, theta, np.zeros(()))[0])
        step = -factor.solve(point.gradient.ravel()).reshape(theta.shape)
        decrement = -np.vdot(step, point.gradient)
        noise = 2 * point.value if squared else 1
        if not decrement <= noise * (0.01 / n + 1e-6) + rounding**2:
            raise ValueError(
                "The model is not the optimum for these rows. Pass the X, y and "
                "sample_weight of its fit, and leave tol and max_iter at None."
            )
        if objective.may_run_away and (
            point.value < SEPARATED or objective.rows_running_away(theta, step)
        ):
            raise ValueError(
                "A plane separates the classes, wholly or in part, so some coefficient "
                "is infinite and has no p-value. Drop or merge the features that "
                "separate them, or set a finite C and judge the model on new rows."
            )
        theta = theta + step
        if decrement <= SETTLED**2 * noise:
            break
    inverse = solve_triangular(factor.lower, np.eye(theta.size), lower=True)
    loss = max(point.value - decrement / 2, 0) * total
    return theta, loss, (inverse / factor.root).T / total**0.5


def _goodness(fit: Likelihood, rows: sandwich.Rows, loss: float) -> tuple[float, float]:
    """Return the log-likelihood, and R² or for classes McFadden's analogue of it."""
    weight = np.ones(len(fit.y)) if rows.weight is None else rows.weight
    with np.errstate(divide="ignore", invalid="ignore"):
        if fit.loss is not losses.squared:
            totals = weight @ (fit.y if fit.y.ndim > 1 else np.c_[~fit.y, fit.y])
            return -loss, 1 + loss / xlogy(totals, totals / totals.sum()).sum()
        mean = 0 if fit.intercept is None else np.average(fit.y, weights=weight)
        precisions = xlogy(rows.repeats, rows.precision).sum()
        variance = np.float64(2 * loss / rows.total)
        value = precisions - rows.total * (np.log(2 * np.pi * variance) + 1)
        return value / 2, 1 - 2 * loss / (weight @ (fit.y - mean) ** 2)
