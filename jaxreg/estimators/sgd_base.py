"""What the two descent estimators share: scikit-learn's parameters as an `SGD`."""

from collections.abc import Callable
from functools import lru_cache
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from jaxreg import losses, penalties
from jaxreg.arrays import Array
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.data.matrix import Matrix
from jaxreg.estimators.base import (
    LinearModel,
    require_choice,
    require_number,
    warn_unless_converged,
)
from jaxreg.fitting import solve
from jaxreg.solvers import SGD
from jaxreg.solvers.sgd import schedules

SCHEDULES = ("auto", "constant", "invscaling", "optimal", "adaptive")
REGRESSION_LOSSES: dict[str, Callable[[float], losses.Loss]] = {
    "squared_error": lambda _: losses.squared,
    "huber": losses.huber,
    "epsilon_insensitive": losses.epsilon_insensitive,
    "squared_epsilon_insensitive": lambda e: losses.epsilon_insensitive(e, True),
}


class SGDModel(LinearModel):
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    max_iter: int | None
    tol: Any
    shuffle: bool
    verbose: int
    epsilon: float
    random_state: Any
    learning_rate: Any
    eta0: float | None
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    batch_size: int | str | None
    optimizer: Any
    keep_path: bool
    progress_: dict

    def _descend(
        self,
        X: Array,
        y: Array,
        weight: Array | None,
        loss: losses.Loss,
        start: tuple | None,
        validation: tuple | None = None,
        online: bool = False,
    ) -> dict[str, Any]:
        """Fit, and return the fitted attributes. `coef_` is scores x features."""
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        if self.max_iter is not None:
            require_number("max_iter", self.max_iter, _is_count, "an integer >= 1")
        require_number(
            "n_iter_no_change", self.n_iter_no_change, _is_count, "1 or more"
        )
        if online and self.early_stopping:
            raise ValueError("partial_fit runs one epoch, so set early_stopping=False.")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        solver = SGD(
            self._rate(),
            batch_size=self.batch_size,
            optimizer=_made(self.optimizer)
            if callable(self.optimizer)
            else self.optimizer,
            max_epochs=1 if online else self.max_iter,
            tol=None if online else self.tol,
            patience=self.n_iter_no_change,
            early_stopping=self.early_stopping,
            adaptive=self.learning_rate == "adaptive",
            average=self.average,
            shuffle=self.shuffle,
            seed=seed,
            keep_path=self.keep_path,
            verbose=bool(self.verbose),
            # scikit-learn divides the weighted sum by the number of rows.
            loss_weight=1.0 if weight is None else weight[weight > 0].mean(),
            resume=getattr(self, "progress_", None) if online else None,
        )
        problem = loss, self._penalty(), solver, weight, self.fit_intercept
        fitted = solve(X, y, *problem, start, validation)
        if solver.tol is not None:
            warn_unless_converged(fitted, stacklevel=4)
        dtype, progress = stored_float(X), jax.device_get(fitted.progress)
        return {
            "coef_": np.atleast_2d(fitted.coef.T).astype(dtype),
            "intercept_": np.atleast_1d(fitted.intercept).astype(dtype),
            "n_iter_": int(fitted.n_iter),
            "t_": float(progress["steps"]) + 1,
            "history_": fitted.history,
            "progress_": progress,
        }

    def _start(self, coef: Any, intercept: Any, p: int, scores: tuple) -> tuple | None:
        """The given coefficients, or else the previous fit's if that is wanted."""
        if self.warm_start and hasattr(self, "coef_"):
            coef = self.coef_ if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        if coef is None and intercept is None:
            return None
        coef = np.zeros((*scores, p)) if coef is None else np.asarray(coef)
        intercept = np.zeros(scores) if intercept is None else np.asarray(intercept)
        k = int(np.prod(scores))
        if np.atleast_2d(coef).shape != (k, p) or intercept.size != k:
            raise ValueError(
                "coef_init and intercept_init, or the fit before a warm start, must "
                f"have shapes {(k, p)} and {(k,)}, but they have {coef.shape} and "
                f"{intercept.shape}."
            )
        return coef.reshape(*scores, p).T, intercept.reshape(scores)

    def _hold_out(
        self, X: Array, y: Array, weight: Array | None, strata: Array | None = None
    ) -> tuple[Array, tuple]:
        """Split off rows for early stopping. The rest are fitted where they lie."""
        share = self.validation_fraction
        require_number("validation_fraction", share, lambda s: 0 < s < 1, "in (0, 1)")
        weight = np.ones(len(X)) if weight is None else np.array(weight)
        rows = np.flatnonzero(weight)
        strata = None if strata is None else strata[rows]
        _, held = train_test_split(
            rows, test_size=share, stratify=strata, random_state=self.random_state
        )
        with jax.enable_x64(True):
            validation = X[held], y[held], weight[held]
        if isinstance(X, Matrix) or not np.isfinite(validation[0]).all():
            inputs.require_finite(X, "X")
        weight[held] = 0
        return weight, validation

    def _regression_loss(self) -> losses.Loss:
        require_number("epsilon", self.epsilon, lambda e: e >= 0, "0 or more")
        return REGRESSION_LOSSES[self.loss](float(self.epsilon))

    def _penalty(self) -> penalties.Penalty:
        require_choice("penalty", self.penalty, ("l2", "l1", "elasticnet", None))
        require_number("alpha", self.alpha, lambda a: 0 <= a < np.inf, "0 or more")
        if self.penalty == "elasticnet":
            require_number("l1_ratio", self.l1_ratio, lambda r: 0 <= r <= 1, "0 to 1")
            return penalties.elastic_net(self.alpha, self.l1_ratio)
        if self.penalty == "l1":
            return penalties.l1(self.alpha)
        return penalties.l2(self.alpha if self.penalty else 0.0)

    def _rate(self) -> Any:
        name, rate = self.learning_rate, 0.01 if self.eta0 is None else self.eta0
        if not isinstance(name, str):
            if self.eta0 is not None:
                raise ValueError(
                    "learning_rate and eta0 both give a rate. Set only one."
                )
            return name
        require_choice("learning_rate", name, SCHEDULES)
        if name == "auto" and self.eta0 is None:
            return name
        if name == "optimal":  # Bottou's rule
            require_number(
                "alpha", self.alpha, lambda a: a > 0, "above 0 for 'optimal'"
            )
            return Partial(schedules.inverse, self.alpha**-0.25, self.alpha**-0.75)
        require_number("eta0", rate, lambda rate: 0 < rate < np.inf, "above 0")
        if name in ("constant", "adaptive"):
            return rate
        require_number("power_t", self.power_t, lambda power: power >= 0, "0 or more")
        return Partial(schedules.inverse_power, float(rate), float(self.power_t))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


@lru_cache(16)
def _made(make_optimizer: Callable[[], Any]) -> Any:
    """Make it once, because each new optimiser compiles anew."""
    return make_optimizer()
