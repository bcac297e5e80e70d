"""Ridge regression for every strength at once, and its exact leave-one-out errors."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxreg import losses
from jaxreg.arrays import Array, xp
from jaxreg.data import inputs, placement
from jaxreg.data.block import Block
from jaxreg.data.kinds import dense_rows, opened
from jaxreg.data.matrix import Matrix
from jaxreg.data.row_space import fit_in_row_space
from jaxreg.data.threads import chunks, claim_cores
from jaxreg.fitting import solve
from jaxreg.linalg import solve_triangular
from jaxreg.penalties import Penalty
from jaxreg.selection.tables import Folds, Table

NULL = 1e-20  # the data's share of the curvature, along an axis that it lacks
WHOLE_LEVERAGE = 1e-10
KEPT_ROWS = 4096


class Spectrum(NamedTuple):
    """Axes along which the data and the penalty are both diagonal."""

    x_mean: np.ndarray
    y_mean: np.ndarray
    axes: np.ndarray  # features x axes; the weighted, centred X makes them orthonormal
    pull: np.ndarray  # axes x targets: the least-squares fit
    shrinkage: np.ndarray  # axes x alphas: the share of it that each alpha takes away
    kept: np.ndarray  # the rest; near 0 it has more digits than 1 - shrinkage

    @classmethod
    def of(
        cls, table: Table, alphas: np.ndarray, spread: Array, centre: bool
    ) -> "Spectrum":
        """Whitening by a middling ridge first makes the columns' units play no part."""
        X, y = np.asarray(table.X, float), table.y.reshape(len(table.y), -1)
        x_mean, y_mean = table.mean(X) * centre, table.mean(y) * centre
        root = np.sqrt(table.weight)[:, None]
        positive = alphas[alphas > 0] if alphas.any() else np.ones(1)
        middle = np.sqrt(positive.min() * positive.max())
        ridge = np.eye(X.shape[1]) * spread * middle**0.5
        q, upper = np.linalg.qr(np.vstack([root * (X - x_mean), ridge]))
        _, penalty, turn = np.linalg.svd(q[len(X) :])
        basis = q[: len(X)] @ turn.T
        size = np.linalg.norm(basis, axis=0)
        real = size**2 > NULL
        axes = solve_triangular(upper, turn.T, lower=False)[:, real] / size[real]
        pull = (basis[:, real] / size[real]).T @ (root * (y - y_mean))
        odds = np.outer((penalty[real] / size[real]) ** 2, alphas / middle)
        return cls(x_mean, y_mean, axes, pull, odds / (1 + odds), 1 / (1 + odds))

    def fits(self) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients as features x (alphas and targets), and intercepts."""
        shares = self.kept[:, :, None] * self.pull[:, None]
        coef = self.axes @ shares.reshape(len(shares), np.prod(shares.shape[1:]))
        return coef, np.tile(self.y_mean, self.kept.shape[1]) - self.x_mean @ coef


class LeftOut(NamedTuple):
    """Each is alphas x targets, in sums over the rows of weight times a square."""

    fitted: np.ndarray  # of the residuals
    left_out: np.ndarray  # of the residuals, each from a fit without its row
    fourth: np.ndarray  # the same, of their squares
    residuals: Array = None  # those, for each row


def ridge_fits(
    table: Table, alphas: np.ndarray, spread: Array, centre: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients as alphas x features x targets, and the intercepts."""

    if isinstance(table.X, Matrix):  # too wide for a summary
        y, fits = table.y.reshape(len(table.y), -1), []
        for alpha in alphas:
            penalty = Penalty(alpha * spread**2 / table.weight.sum())
            fits.append(
                solve(table.X, y, losses.squared, penalty, None, table.weight, centre)
            )
        return np.array([fit.coef for fit in fits]), np.array(
            [fit.intercept for fit in fits]
        )

    def fit(table: Table, spread: Array) -> tuple:
        return *Spectrum.of(table, alphas, spread, centre).fits(), None

    return _on_few_columns(fit, table, spread, centre, len(alphas))[:2]


def leave_one_out(
    rows: Table, folds: Folds, alphas: np.ndarray, centre: bool, keep: bool
) -> tuple[np.ndarray, np.ndarray, LeftOut]:
    """Return `ridge_fits` of `folds.whole`, and the errors of the `rows` behind it."""
    if isinstance(folds.whole.X, Matrix):
        raise ValueError("Leave-one-out needs a dense copy of this wide X. Set cv=5.")

    def fit(table: Table, spread: Array) -> tuple:
        spectrum = Spectrum.of(table, alphas, spread, centre)
        table, origins = (
            (table, (0, 0)) if folds.x_origin is None else (rows, folds[2:])
        )
        return *spectrum.fits(), _errors(spectrum, table, origins, centre, keep)

    return _on_few_columns(fit, folds.whole, 1.0, centre, len(alphas))


def _on_few_columns(
    fit: Array, table: Table, spread: Array, centre: bool, count: int
) -> tuple:
    n, p = table.X.shape
    if p <= n:
        with claim_cores():
            coef, intercept, report = fit(table, spread)
    else:
        inputs.require_finite(table.X, "X")
        with placement.scope(on_host=True):
            coef, intercept, report = fit_in_row_space(
                np.asarray(table.X),
                table.weight,
                np.full(p, spread**2),
                centre,
                lambda X, strength: fit(table._replace(X=X), np.sqrt(strength)),
                (None, None, None),
                widen_first=True,
            )
    return (
        coef.reshape(p, count, -1).swapaxes(0, 1),
        intercept.reshape(count, -1),
        report,
    )


def _errors(
    spectrum: Spectrum,
    rows: Table,
    origins: tuple,
    centre: bool,
    keep: bool,
) -> LeftOut:
    y = rows.y.reshape(len(rows.y), -1) - origins[1] - spectrum.y_mean
    with opened(rows.X, y, rows.weight) as data:
        data = data.widened()
        level = (data.shift - origins[0] - spectrum.x_mean) @ spectrum.axes
        axes = np.column_stack([spectrum.axes.T / data.scale, level])
        residuals = partial(_residuals, spectrum, axes, centre / data.total_weight)

        def sums(block: Block) -> tuple[Array, ...]:
            fitted, left_out = (each * each for each in residuals(block))
            terms = fitted, left_out, left_out * left_out
            return tuple(xp.tensordot(block.weight, each, 1) for each in terms)

        found = LeftOut(
            *data.sum(sums, max(2 * data.width, spectrum.kept[:1].size * y.shape[1]))
        )
        if not keep:
            return found
        blocks = (
            data.block(dense_rows(data.X, part), y[part], rows.weight[part], KEPT_ROWS)
            for part in chunks(range(len(y)), KEPT_ROWS)
        )
        return found._replace(
            residuals=np.concatenate([residuals(b)[1] for b in blocks])
        )


def _residuals(
    spectrum: Spectrum, axes: Array, per_weight: Array, block: Block
) -> tuple[Array, Array]:
    """Leaving a row out divides its residual by 1 less its leverage.

    Both are measured from least squares. For a row that this fits whatever its
    target, as on wide data, they start from exactly 0, and so keep their digits.
    """
    u, weight = block.scores(axes), xp.expand_dims(block.weight, 1)
    shares = np.column_stack([np.ones(len(axes)), spectrum.shrinkage])
    pulls = shares[:, :, None] * spectrum.pull[:, None]
    shape = pulls.shape[1:]
    moves = (u @ pulls.reshape(len(axes), np.prod(shape))).reshape(len(u), *shape)
    u *= u
    leverages = weight * (u @ shares)
    slack = 1 - weight * per_weight - leverages[:, :1]
    loose = slack > WHOLE_LEVERAGE
    residuals = (loose * (block.y - moves[:, 0]))[:, None] + moves[:, 1:]
    return residuals, residuals / (loose * slack + leverages[:, 1:])[:, :, None]
