"""Ridge-penalised classifiers on every fold and at every strength, solved in step."""

import numpy as np

from jaxreg import losses, penalties
from jaxreg.data.kinds import opened
from jaxreg.fitting import solve
from jaxreg.linalg import Factor
from jaxreg.selection.nearby import Grouped, Members
from jaxreg.selection.tables import Split, Table
from jaxreg.solvers import LBFGS

ROUGH = LBFGS(tol=5e-3, max_iter=20)  # about as far as a fold's optimum lies anyway
SAME_HESSIAN = 0.04  # the relative move of a fit within which a Hessian is kept


def fits_in_step(
    rows: Table,
    loss: losses.Loss,
    splits: list[Split],
    alphas: np.ndarray,
    factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients and intercepts by fold and alpha, with NaN for a miss.

    The folds must share out the rows. `factors`, folds x features, multiply `alphas`.
    The fits of all rows only say where to begin: each ends at its fold's own optimum.
    """
    groups = np.zeros(len(rows.y))
    for fold, (_, held) in enumerate(splits):
        groups[held] = fold
    weight = None if (rows.weight == 1).all() else rows.weight
    with opened(rows.X, rows.y, weight) as data:
        grouped = Grouped.of(data, loss, groups)
        ridge = data.per_column(factors[:, None] * alphas[:, None] * data.scale**2, 0)
        thetas, anchors = _rough_path(
            grouped, rows, ridge.mean(axis=0) * len(splits) / (len(splits) - 1)
        )
        measured, nearest = np.unique(anchors, return_inverse=True)
        pieces = (grouped.only(held) for _, held in splits)
        parts = [[piece.hessian(thetas[i]) for i in measured] for piece in pieces]
        hessians = np.tensordot(1 - np.eye(len(splits)), parts, 1)[:, nearest]

        folds = np.repeat(np.arange(len(splits)), len(alphas))
        members = Members(
            np.concatenate([thetas] * len(splits)), np.c_[folds, folds + 1]
        )
        found = grouped.refined(
            members, np.concatenate(hessians), np.concatenate(ridge)
        )
        fits = zip(*map(data.coefficients, found), strict=True)
    coef, intercept = (
        np.reshape(each, (*ridge.shape[:2], *each[0].shape)) for each in fits
    )
    return coef, intercept


def _rough_path(
    grouped: Grouped, rows: Table, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit all rows for each ridge, and say which fit's Hessian will do for each."""
    data, loss, p = grouped.data, grouped.loss.function, rows.X.shape[1]
    thetas = np.zeros((len(ridge), *rows.y.shape[1:], data.width))
    anchors, stride = (
        np.zeros(len(ridge), int),
        max(len(rows.y) // (20 * data.width), 1),
    )
    start, anchor, hessian = None, None, np.zeros(())
    for i in np.argsort(ridge.sum(axis=1)):
        if anchor is not None:
            here, curved = thetas[anchor], np.resize(ridge[i], thetas[i].size)
            pull = ((ridge[i] - ridge[anchor]) * here).ravel()
            move = Factor.near(hessian + np.diag(curved)).solve(pull)
            thetas[i], anchors[i] = here - move.reshape(here.shape), anchor
            if np.linalg.norm(move) <= SAME_HESSIAN * np.linalg.norm(here):
                continue
            start = data.coefficients(thetas[i])
        penalty = penalties.l2(ridge[i, :p] / data.scale**2 / data.total_weight)
        fit = solve(rows.X, rows.y, loss, penalty, ROUGH, data.weight, True, start)
        thetas[i], anchors[i], anchor = data.parameters(fit.coef, fit.intercept), i, i
        hessian = stride * grouped.only(slice(None, None, stride)).hessian(thetas[i])
    return thetas, anchors
