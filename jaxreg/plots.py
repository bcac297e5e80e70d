"""Pictures, with matplotlib (the `plot` extra). Each takes `ax`, and returns it.

`.plot()` on a learning curve, a cross-validation, a path or a history calls these.
"""

from typing import Any

import jax
import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array

__all__ = ["decision_boundary", "descent_paths"]

MOST_LABELS = 10
MARKERS = "xo^sDv"


def _axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        from matplotlib import pyplot  # optional, and slow to import

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _names(names: Any, count: int) -> list[str]:
    return [f"x{j}" for j in range(count)] if names is None else list(map(str, names))


def learning_curve(sizes: Array, train: Array, val: Array, metric: str, ax: Any) -> Any:
    ax = _axes(ax, "training rows", metric)
    ax.plot(sizes, train, "r-+", lw=1, markevery=len(sizes) // 50 + 1, label="training")
    ax.plot(sizes, val, "b-", lw=2.5, label="validation")
    # The first fits can be wild, and would flatten the rest.
    typical = max(np.nanmedian(val), np.nanmedian(train))
    ax.set_ylim(0, min(2.5 * typical, 1.05 * np.nanmax([val, train])) or None)
    ax.legend()
    return ax


def cross_validation(
    alphas: Array,
    train: Array,
    val: Array,
    error: Array,
    scoring: str,
    chosen: int,
    ax: Any,
) -> Any:
    ax, order = _axes(ax, "alpha", scoring.replace("_", " ")), np.argsort(alphas)
    ax.plot(alphas[order], train[order], "r-", lw=1, label="training")
    ax.plot(
        alphas[order], val[order], "b-", lw=2.5, label="validation ± standard error"
    )
    band = (val - error)[order], (val + error)[order]
    ax.fill_between(alphas[order], *band, color="b", alpha=0.15, lw=0)
    ax.axvline(alphas[chosen], color="k", ls=":", label=f"chosen: {alphas[chosen]:.3g}")
    ax.set_xscale("log")
    ax.legend()
    return ax


def path(strength: Array, coef: Array, names: Any, ax: Any) -> Any:
    ax, coef = _axes(ax, "penalty strength", "coefficient"), np.asarray(coef)
    names, size = (
        _names(names, coef.shape[1]),
        np.abs(coef).reshape(*coef.shape[:2], -1),
    )
    order = np.argsort(-size.max(axis=(0, 2)))[: size.any(axis=(0, 2)).sum()]
    for rank, j in enumerate(order):
        named = rank < MOST_LABELS
        lines = ax.plot(
            strength, coef[:, j], color=f"C{rank}" if named else "0.8", zorder=1 + named
        )
        lines[0].set_label(names[j] if named else None)
    ax.set_xscale("log")
    if len(order):
        ax.legend(fontsize="small", ncols=2)
    return ax


def history(train: Array, val: Array | None, ax: Any) -> Any:
    ax, epochs = _axes(ax, "epoch", "mean loss"), np.arange(1, len(train) + 1)
    ax.plot(epochs, train, "r-", lw=1, label="training")
    if val is not None:
        ax.plot(epochs, val, "b-", lw=2.5, label="validation")
        ax.axvline(epochs[np.nanargmin(val)], color="k", ls=":", label="best epoch")
    ax.legend()
    return ax


def descent_paths(
    X: Any,
    y: Any,
    histories: dict[str, Any],
    *,
    loss: losses.Loss = losses.squared,
    penalty: Any = None,
    ax: Any = None,
) -> Any:
    """Draw descents, run with `keep_path=True`, over the contours of their objective.

    With one feature the axes are the intercept and the coefficient. With two they are
    the coefficients, and the contours are for the first descent's last intercept.

    >>> import jaxreg
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]
    >>> model = jaxreg.SGDRegressor(keep_path=True).fit(X, y)
    >>> descent_paths(X, y, {"stochastic": model.history_}).get_xlabel()
    'intercept'
    """
    columns, X, y = (
        getattr(X, "columns", None),
        np.asarray(X, float),
        np.asarray(y, float),
    )
    p = X.shape[1]
    if p > 2 or y.ndim > 1 or any(each.coef is None for each in histories.values()):
        raise ValueError(
            "This needs one or two features, one score and keep_path=True."
        )
    names = ["intercept", *(f"coefficient of {name}" for name in _names(columns, p))]
    ax = _axes(ax, *names[-2:])
    paths = [
        np.column_stack([each.intercept, each.coef]) for each in histories.values()
    ]
    for label, points in zip(histories, paths, strict=True):
        ax.plot(*points.T[-2:], ".-", lw=1, label=label)

    def objective(point: Array) -> Array:
        theta = jax.numpy.append(paths[0][-1, :-2], point)
        mean = loss(X @ theta[1:] + theta[0], y).mean()
        return mean if penalty is None else mean + penalty(theta[1:])

    grid = _grid(ax.dataLim.get_points(), 80)
    with jax.enable_x64(True):
        values = np.asarray(jax.lax.map(objective, grid.reshape(2, -1).T)).reshape(
            grid[0].shape
        )
    levels = values.min() + np.ptp(values) * np.linspace(0.03, 1, 16) ** 2
    ax.contour(*grid, values, levels, colors="0.7", linewidths=0.7, zorder=0)
    ax.legend()
    return ax


def decision_boundary(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Draw a classifier or pipeline of two features; for an SVM, also its margin.

    >>> import jaxreg
    >>> X, y = [[0, 0], [1, 0], [3, 3], [4, 5]], [0, 0, 1, 1]
    >>> decision_boundary(jaxreg.LinearSVC().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    points, y = np.asarray(X, float), np.asarray(y)
    if points.shape[1:] != (2,):
        raise ValueError(f"X must have two columns, but its shape is {points.shape}.")
    columns = getattr(X, "columns", None)
    ax, grid = _axes(ax, *_names(columns, 2)), _grid(points, 300)
    rows = grid.reshape(2, -1).T
    rows = rows if columns is None else type(X)(dict(zip(columns, rows.T, strict=True)))
    scores = np.asarray(model.decision_function(rows)).T.reshape(-1, *grid[0].shape)
    final = model[-1] if hasattr(model, "steps") else model
    for i, label in enumerate(model.classes_):
        if len(scores) == 1:
            lead = scores[0] * (2 * i - 1)
        else:
            lead = scores[i] - np.delete(scores, i, axis=0).max(axis=0)
        ax.contourf(*grid, lead, [0, np.inf], colors=f"C{i}", alpha=0.12)
        ax.contour(*grid, lead, [0], colors="k", linewidths=1)
        marker = MARKERS[i % len(MARKERS)]
        ax.plot(
            *points[y == label].T, marker, color=f"C{i}", mfc="none", label=str(label)
        )
    if len(scores) == 1 and hasattr(final, "margin_"):
        ax.contour(*grid, scores[0], [-1, 1], colors="k", linewidths=1, linestyles="--")
    if model is final and hasattr(model, "support_vectors_"):
        style = {"mfc": "none", "ms": 13, "label": "support vectors"}
        ax.plot(*model.support_vectors_.T, "ko", **style)
    ax.legend()
    return ax


def _grid(points: np.ndarray, count: int) -> np.ndarray:
    pad = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - pad, points.max(axis=0) + pad
    return np.array(np.meshgrid(*np.linspace(low, high, count).T))
