"""Logistic and softmax regression with a cross-validated penalty."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from jaxreg.arrays import Array
from jaxreg.choosing import choose_solver
from jaxreg.data import inputs, placement
from jaxreg.data.design import stored_float
from jaxreg.data.kinds import is_whole
from jaxreg.estimators import labels
from jaxreg.estimators.base import (
    mixed_penalty,
    require_choice,
    require_number,
    warn_unless_converged,
    with_budget,
)
from jaxreg.estimators.classifier import log_probabilities, probabilities
from jaxreg.estimators.logistic import (
    ABSENT,
    SOLVER_NAMES,
    SOLVERS,
    LogLossClassifier,
    for_every_class,
    log_loss_problem,
)
from jaxreg.estimators.search.base import Search, as_grid, name_of
from jaxreg.fitting import solve
from jaxreg.selection.folds import fits_in_step
from jaxreg.selection.nearby import MOST_PARAMETERS
from jaxreg.selection.prefixes import WORST_LOG_LOSS
from jaxreg.selection.results import CrossValidation, choose, r2, standard_error
from jaxreg.selection.tables import Split, Table, as_if_standardised, is_partition

MOST_FOLDS = 20


class LogisticRegressionCV(LogLossClassifier, Search):
    """`LogisticRegression` with the penalty of the best cross-validated score.

    The parameters are those of scikit-learn and of `LogisticRegression`, with
    `RidgeCV`'s `one_standard_error` and `standardize`. `validation_` holds the scores.

    Args:
        Cs, alphas: a list, or a count from 1e-4 to 1e4. Set one; alpha means 1/C.
        scoring: None is accuracy.

    >>> X = np.arange(20.0)[:, None]
    >>> LogisticRegressionCV().fit(X, X[:, 0] > 9).predict([[15]])
    array([ True])
    """

    Cs: Any
    alphas: Any
    l1_ratios: Any
    penalty: str
    scoring: Any
    solver: str
    tol: float | None
    max_iter: int | None
    class_weight: dict | str | None
    refit: bool
    use_legacy_attributes: bool
    penalty_factor: Any

    def __init__(
        self,
        *,
        Cs: Any = None,
        alphas: Any = None,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "l2",
        scoring: Any = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        penalty_factor: Any = None,
        one_standard_error: bool = False,
        standardize: bool = False,
    ) -> None:
        self._store(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit labels `y`, of any type that can be sorted. `groups` goes to `cv`."""
        require_choice("solver", self.solver, SOLVERS)
        require_choice(
            "use_legacy_attributes", self.use_legacy_attributes, (True, False)
        )
        alphas, ratios = self._alphas(), self._ratios()
        matrix = inputs.as_matrix(X)
        classes, members = labels.encode(y, len(matrix))
        rows = self._table(matrix, members.T, sample_weight)
        labels.class_factors(self.class_weight, classes, members, rows.weight)
        splits = self._splits(self.cv, X, members.argmax(axis=0), rows.weight, groups)

        # Each is folds x ratios x alphas x ...
        paths = np.stack(
            [self._in_step(rows, splits, ratio, alphas) for ratio in ratios], axis=1
        )
        n_iter = np.ones(paths.shape[:3], int)
        for i, (fit, _) in enumerate(self._progress(splits, len(splits))):
            for j, ratio in enumerate(ratios):
                if (left := np.isnan(paths[i, j, :, 0, 0])).any():
                    paths[i, j, left], n_iter[i, j, left] = self._path(
                        rows.only(fit), classes, ratio, alphas[left]
                    )
        train, val = self._fold_scores(rows, splits, classes, paths)
        best = int(np.nan_to_num(val.mean(axis=0), nan=-np.inf).max(axis=1).argmax())
        scores = train[:, best].mean(axis=0), val[:, best].mean(axis=0)
        error = standard_error(val[:, best])
        chosen = choose(alphas, scores[1], error, self.one_standard_error)
        skills = self._skills(rows, splits, paths[:, best, chosen])
        if self.refit:
            alpha, ratio, start = alphas[chosen], ratios[best], paths[0, best, chosen]
            fitted = self._path(rows, classes, ratio, alphas[[chosen]], start)[0][0]
            C = 1 / alpha if alpha else np.inf
        else:
            i, j = np.unravel_index(
                val.reshape(len(val), -1).argmax(axis=1), val.shape[1:]
            )
            alpha, ratio = alphas[j].mean(), ratios[i].mean()
            fitted, C = (
                paths[range(len(val)), i, j].mean(axis=0),
                _inverse(alphas)[j].mean(),
            )
        dtype = stored_float(matrix)
        attributes = {
            "C_": float(C),
            "l1_ratio_": float(ratio),
            "coefs_paths_": paths[..., : matrix.shape[1] + self.fit_intercept],
            "scores_": val,
            "n_iter_": n_iter,
        }
        loss, target, _ = log_loss_problem(members, None)
        solver = choose_solver(
            loss, mixed_penalty(1, ratio, None, 1), matrix, target.shape
        )
        return self._keep(
            X,
            matrix,
            classes_=classes,
            coef_=fitted[:, :-1].astype(dtype),
            intercept_=fitted[:, -1].astype(dtype),
            alpha_=float(alpha),
            alphas_=alphas,
            Cs_=_inverse(alphas),
            l1_ratios_=ratios,
            solver_=SOLVER_NAMES[type(solver)],
            validation_=CrossValidation(
                alphas,
                *scores,
                error,
                name_of(self.scoring or "accuracy"),
                chosen,
                *skills,
            ),
            **self._by_class(attributes, classes)
            if self.use_legacy_attributes
            else attributes,
        )

    def _alphas(self) -> np.ndarray:
        if self.Cs is not None and self.alphas is not None:
            raise ValueError(
                "Cs and alphas conflict, since alpha means 1/C. Set only one."
            )
        name, given = ("alphas", self.alphas) if self.Cs is None else ("Cs", self.Cs)
        if given is None or isinstance(given, Integral):
            require_number(
                name, 10 if given is None else given, lambda n: n > 0, "1 or more"
            )
            return np.logspace(4, -4, int(given or 10))
        return as_grid(given if name == "alphas" else _inverse(given), name)

    def _ratios(self) -> np.ndarray:
        require_choice("penalty", self.penalty, ("l2", "l1", "elasticnet"))
        if self.l1_ratios is None:
            if self.penalty == "elasticnet":
                raise ValueError("penalty='elasticnet' needs l1_ratios.")
            return np.array([float(self.penalty == "l1")])
        ratios = as_grid(self.l1_ratios, "l1_ratios")
        if self.penalty == "l1" and (ratios != 1).any():
            raise ValueError("penalty='l1' conflicts with l1_ratios. Set only one.")
        return ratios

    def _path(
        self,
        rows: Table,
        classes: Array,
        ratio: float,
        alphas: Array,
        start: Array = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return fits as alphas x classes x (coef, intercept), and iterations."""
        members, p = rows.y.T, rows.X.shape[1]
        k, n_iter = len(classes) - (len(classes) == 2), np.zeros(len(alphas), int)
        fits = np.zeros((len(alphas), k, p + 1))
        if (seen := members @ (rows.weight > 0)).sum() == 1:  # a fold with one class
            fits[..., -1] = np.where(seen[-k:], -ABSENT if k == 1 else 0, ABSENT)
            return fits, n_iter
        factors = labels.class_factors(self.class_weight, classes, members, rows.weight)
        weight = labels.weighted(factors, members, rows.weight)
        loss, target, present = log_loss_problem(members, weight)
        if start is not None:
            usable = present.all() and np.abs(start).max() < -ABSENT
            start = (
                (
                    start[:, :-1].T.reshape(p, *target.shape[1:]),
                    start[:, -1].reshape(target.shape[1:]),
                )
                if usable
                else None
            )
        spread = self._spread(rows)
        for i in np.argsort(-alphas):
            penalty = mixed_penalty(
                alphas[i] / weight.sum(), ratio, self.penalty_factor, p
            )
            penalty = as_if_standardised(penalty, spread)
            solver = choose_solver(loss, penalty, rows.X, target.shape)
            solver = with_budget(solver, self.tol, self.max_iter)
            start = solve(
                rows.X, target, loss, penalty, solver, weight, self.fit_intercept, start
            )
            warn_unless_converged(start)
            fits[i] = np.column_stack(
                for_every_class(start.coef, start.intercept, present, float)
            )
            n_iter[i] = start.n_iter
        return fits, n_iter

    def _in_step(
        self, rows: Table, splits: list[Split], ratio: float, alphas: Array
    ) -> np.ndarray:
        """Return what `_path` would for each fold, but NaN where that must be used."""
        (n, p), members = rows.X.shape, rows.y.T
        k = len(members) - (len(members) == 2)
        fits = np.full((len(splits), len(alphas), k, p + 1), np.nan)
        plain = self.tol is self.max_iter is self.class_weight is None
        if not (
            plain
            and self.fit_intercept
            and is_whole(rows.X)
            and ratio == 0
            and placement.accelerator_for(rows.X, may_send=False) is None
            and k * p <= min(MOST_PARAMETERS, n // 10)
            and len(splits) <= MOST_FOLDS
            and is_partition(rows, splits)
            and all(members[:, fit].any(axis=1).all() for fit, _ in splits)
        ):
            return fits
        loss, target, _ = log_loss_problem(members, None)
        unit = mixed_penalty(1.0, 0, self.penalty_factor, p).l2 * np.ones(p)
        spreads = [
            self._spread(rows.only(fit)) if self.standardize else 1 for fit, _ in splits
        ]
        table = Table(np.asarray(rows.X), target, rows.weight)
        coef, intercept = fits_in_step(
            table, loss, splits, alphas, np.array([unit * s**2 for s in spreads])
        )
        fits[..., :-1] = coef.reshape(*fits.shape[:2], p, k).swapaxes(2, 3)
        fits[..., -1] = intercept.reshape(fits.shape[:3])
        return fits

    def _fold_scores(
        self, rows: Table, splits: list[Split], classes: Array, paths: Array
    ) -> np.ndarray:
        """Return (training, validation) x folds x ratios x alphas."""

        def scores(split: Split, fits: Array) -> list:
            if self.scoring not in (None, "accuracy", "neg_log_loss"):
                models = [
                    {"coef_": a[:, :-1], "intercept_": a[:, -1], "classes_": classes}
                    for a in fits
                ]
                parts = map(rows.take, split)
                return [
                    self._scored(self.scoring, models, t, classes[t.y.argmax(axis=1)])
                    for t in parts
                ]
            z = _scores(rows, fits)
            if self.scoring == "neg_log_loss":
                values = np.maximum(
                    [log_probabilities(each)[rows.y] for each in z], -WORST_LOG_LOSS
                )
            elif len(classes) == 2:
                values = (z > 0) == rows.y[:, 1]
            else:
                values = z.argmax(axis=2) == rows.y.argmax(axis=1)
            return [rows.only(part).mean(values.T) for part in split]

        found = list(
            map(scores, splits, paths.reshape(len(splits), -1, *paths.shape[3:]))
        )
        return np.swapaxes(found, 0, 1).reshape(2, *paths.shape[:3])

    def _skills(self, rows: Table, splits: list[Split], fits: Array) -> list[float]:
        """R² of each fold's probabilities, on the rows that it fitted and held out."""
        errors = [
            np.square(probabilities(z) - rows.y).sum(axis=1)
            for z in _scores(rows, fits)
        ]
        means = [
            [rows.only(part).mean(e) for part in split]
            for split, e in zip(splits, errors, strict=True)
        ]
        return r2(np.mean(means, axis=0), rows.variance().sum()).tolist()

    def _by_class(self, attributes: dict, classes: np.ndarray) -> dict:
        """The shapes that scikit-learn 1.9 gives by default."""
        names = classes[-attributes["coefs_paths_"].shape[3] :]

        def arranged(values: np.ndarray) -> np.ndarray:
            return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

        paths = np.moveaxis(arranged(attributes["coefs_paths_"]), -2, 0)
        return {
            "C_": np.full(len(names), attributes["C_"]),
            "l1_ratio_": np.full(len(names), attributes["l1_ratio_"]),
            "coefs_paths_": dict(zip(names, paths, strict=True)),
            "scores_": dict.fromkeys(names, arranged(attributes["scores_"])),
            "n_iter_": arranged(attributes["n_iter_"])[None],
        }


def _inverse(values: Any) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, float)


def _scores(rows: Table, fits: np.ndarray) -> np.ndarray:
    """Return fits x rows, or with more than two classes fits x rows x classes."""
    scores = rows.scores(fits[..., :-1].swapaxes(1, 2), fits[..., -1]).swapaxes(0, 1)
    return scores[..., 0] if fits.shape[1] == 1 else scores
