"""The settings of a descent, and how they become a `Run`."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxreg import losses
from jaxreg.arrays import Array, widest_float, xp
from jaxreg.data.design import Design
from jaxreg.data.device import SMALL_FLOATS, DeviceDesign
from jaxreg.data.moments import Moments
from jaxreg.objective import Objective
from jaxreg.solvers.result import Result, Status
from jaxreg.solvers.sgd import conditioning, driver, schedules
from jaxreg.solvers.sgd.epochs import Run, State
from jaxreg.solvers.sgd.steps import Course, Rule

WATCHED_ROWS = 10_000  # beyond this, an epoch's training loss is that of a sample
FEWEST_STEPS = 1024  # in an epoch, before the automatic batch grows
STEADY_STEPS_PER_COLUMN = 50  # then the automatic rate starts to fall
RECENT = 3  # the automatic average weighs step t by t ** RECENT
DIVERGING = 100  # growth in the mean square of the rows' slopes, at the very end


@dataclass(frozen=True)
class SGD:
    """Gradient descent on batches of any size, for any loss and any penalty.

    Args:
        learning_rate: "auto", a number, or a function of the step count such as an
            optax schedule. It multiplies the gradient of a batch's mean loss.
        batch_size: "auto", a number of rows, or None for all of them.
        optimizer: an optax optimiser, which brings its own rate.
        max_epochs: the most passes over the rows: 1,000, or 10,000 full batches.
        tol: the relative fall in the objective that counts as progress. "auto" is
            1e-3, or 1e-12 for the full batch; None runs every epoch.
        patience: the fewest epochs without progress before it stops.
        early_stopping: go by the loss on `X_val`, and return the best epoch's model.
        adaptive: in place of stopping, divide the rate by 5, down to 1e-6.
        average: report the mean of the parameters, from this step on (True is 1).
        precondition: work in standardised columns; by default if the rate is "auto".
        proximal: if false, follow an L1 penalty's subgradient, with no exact zeros.
        shuffle, seed: whether and how the rows are reordered for each epoch.
        keep_path: keep each epoch's `coef` and `intercept` in the history.
        verbose: show a progress bar.
        loss_weight: multiplies the mean loss, but not the penalty.
        resume: the `progress` of an earlier solution, which is also the `start`.

    >>> import jaxreg
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]
    >>> jaxreg.fit(X, y, solver=SGD(batch_size=None)).coef.round(6)
    array([2.])
    """

    learning_rate: Any = "auto"
    _: KW_ONLY
    batch_size: int | str | None = "auto"
    optimizer: Any = None
    max_epochs: int | None = None
    tol: Any = "auto"
    patience: int = 5
    early_stopping: bool = False
    adaptive: bool = False
    average: bool | int = False
    precondition: bool | None = None
    proximal: bool = True
    shuffle: bool = True
    seed: Any = 0
    keep_path: bool = False
    verbose: bool = False
    loss_weight: Any = 1.0
    resume: dict | None = None

    def __post_init__(self) -> None:
        rate, tol, size = self.learning_rate, self.tol, self.batch_size
        is_rate = (
            callable(rate) or _is_auto(rate) or _holds(rate, lambda r: 0 < r < np.inf)
        )
        checks = {
            "learning_rate": (is_rate, "'auto', a number above 0 or a schedule"),
            "tol": (
                tol is None or _is_auto(tol) or _holds(tol, lambda tol: tol >= 0),
                "'auto', None or a number >= 0",
            ),
            "batch_size": (
                size in ("auto", None) or _counts(size, 1),
                "'auto', None or an integer >= 1",
            ),
            "max_epochs": (
                self.max_epochs is None or _counts(self.max_epochs, 1),
                "None or an integer >= 1",
            ),
            "patience": (_counts(self.patience, 1), "an integer >= 1"),
            "average": (
                self.average in (True, False) or _counts(self.average, 0),
                "True, False or a step number",
            ),
            "optimizer": (
                self.optimizer is None or hasattr(self.optimizer, "update"),
                "like optax.adam(0.01)",
            ),
        }
        for name, (valid, kind) in checks.items():
            if not valid:
                raise ValueError(f"{name} must be {kind}, not {getattr(self, name)!r}.")
        if self.optimizer is not None and not _is_auto(rate):
            raise ValueError(
                "An optimizer brings its own rate, so leave learning_rate at 'auto'."
            )

    @property
    def _automatic(self) -> bool:
        return _is_auto(self.learning_rate) and self.optimizer is None

    def solve(self, objective: Objective, start: Array | None) -> Result:
        if objective.penalty.positive is not None:
            raise ValueError("SGD cannot keep weights positive. Use solver=None.")
        if self.early_stopping and objective.validation is None:
            raise ValueError(
                "early_stopping needs rows to watch: pass X_val and y_val."
            )
        given, rows = objective.data, driver.rows_to_visit(objective.data)
        data, moments, peak = self._frame(objective, len(rows))
        run = self._run(objective, data, moments, len(rows))

        zero = xp.zeros(objective.shape)
        is_intercept = np.arange(data.width) == len(data.scale)
        level = 0.0 if objective.loss.has_offset else data.typical_target(15)[..., None]
        guess = zero + level * is_intercept
        origin = zero if start is None else data.parameters(*given.coefficients(start))
        past = None
        if self.resume:
            seen = self.resume["rows"]
            past = self.resume["curvature"], seen / (seen + len(rows))
        course = self._course(run, origin)
        first = driver.begin(run, course, xp.stack([origin, guess, zero]), past)
        limit = self.max_epochs or (10_000 if self._is_full(len(rows)) else 1000)
        seed = self.seed if self.shuffle else None
        state, history = driver.descend(run, first, rows, seed, limit, self.verbose)

        theta = state.best if self.early_stopping else state.now.theta
        blown = state.now.slope_square > DIVERGING * state.start.slope_square
        status = xp.where(
            blown & (not self.early_stopping), Status.DIVERGED, state.status
        )
        result = Result.of(
            given.parameters(*data.coefficients(theta)), status, state.epoch
        )
        progress = self._progress(data, state, first, theta, len(rows))
        if moments is not None:
            progress |= {
                "mean": moments.mean,
                "variance": moments.variance,
                "peak": peak,
            }
        return result._replace(history=history, progress=progress)

    def _frame(
        self, objective: Objective, count: int
    ) -> tuple[Design, Moments | None, Array]:
        """Choose the units of the parameters, and measure the columns if need be."""
        data, penalty = objective.data, objective.penalty
        wanted = (
            _is_auto(self.learning_rate)
            if self.precondition is None
            else self.precondition
        )
        if not (wanted or self._automatic or penalty.kink is not None):
            return data.unframed(), None, None
        moments, peak = conditioning.measure(data)
        moments = moments._replace(total=count)
        if self.resume and "mean" in self.resume:
            earlier = (self.resume[key] for key in ("rows", "mean", "variance"))
            moments = Moments(*earlier).merged(moments)
            peak = xp.maximum(peak, self.resume["peak"])
        if not wanted:
            return data.unframed(), moments, peak
        spiky = peak * (not self._is_full(count))
        return (
            conditioning.preconditioned(data, moments, spiky, penalty.l2),
            moments,
            peak,
        )

    def _batch(self, count: int) -> int:
        if self.batch_size != "auto":
            return min(int(self.batch_size or count), count)
        if not _is_auto(self.learning_rate):
            return 1
        return 4 ** (max(count // FEWEST_STEPS, 1).bit_length() - 1 >> 1)

    def _is_full(self, count: int) -> bool:
        return self._batch(count) == count and self.batch_size not in (1, "auto")

    def _run(
        self, objective: Objective, data: Design, moments: Moments | None, count: int
    ) -> Run:
        number, penalty, size = (
            widest_float().type,
            objective.penalty,
            self._batch(count),
        )
        if self.batch_size == "auto" and data.fill < 1:  # a batch is made dense
            size = min(size, max(SMALL_FLOATS // data.width, 1))
        full = self._is_full(count)
        # Then the gradient comes with each epoch's reading, and X is read in place.
        swept = full and self.optimizer is None
        average = self.average or (self._automatic and not full)
        l1 = None if penalty.is_ridge else data.per_column(penalty.l1, 0)
        penalty = penalty._replace(l2=data.per_column(penalty.l2, 0), l1=l1)
        scale = data.per_column(data.scale, 1)
        kink = penalty.kink if self.proximal else None
        squares = None if moments is None else conditioning.mean_squares(data, moments)
        spread = None
        if self._automatic:
            spread = conditioning.batch_spread(data, squares, None if full else size)
        rule = Rule(
            penalty=penalty,
            scale=scale,
            kink=None if kink is None else kink * scale,
            reach=None,
            schedule=self._schedule(data.width, full),
            gain=number(1),
            row_weight=self.loss_weight * count / data.total_weight,
            curvature=None,
            average_from=number(average) if average else None,
            loss=objective.loss,
            batch_size=0 if swept else size,
            optimizer=self.optimizer,
            forgetting=0 if self.average else RECENT,
        )
        held = objective.validation
        validation = held and data.with_rows(held.X, held.y, held.weight)
        watched = None if full or count <= WATCHED_ROWS else data.sample(WATCHED_ROWS)
        largest = max(data.X.size, held.X.size if held else 0)
        if not isinstance(data, DeviceDesign) and largest <= SMALL_FLOATS:
            pad = DeviceDesign.padded
            data, watched = pad(data), watched and pad(watched)
            validation = validation and pad(validation)
        tol = (1e-12 if full else 1e-3) if _is_auto(self.tol) else self.tol
        return Run(
            data=data,
            watched=watched,
            validation=validation,
            rule=rule,
            spread=spread,
            squares=None if kink is None or (swept and not average) else squares,
            loss_weight=xp.asarray(self.loss_weight, float),
            tol=None if tol is None else xp.asarray(tol, float),
            floor=number(_floor(objective.loss.function)),
            patience=np.int32(self.patience),
            full=full,
            swept=swept,
            early_stopping=bool(self.early_stopping),
            adaptive=bool(self.adaptive),
            keep_path=bool(self.keep_path),
        )

    def _schedule(self, width: int, full: bool) -> Partial:
        rate = self.learning_rate
        if callable(rate):
            return rate if isinstance(rate, Partial) else Partial(rate)
        if self._automatic and not full:
            return Partial(
                schedules.inverse_root, float(STEADY_STEPS_PER_COLUMN * width)
            )
        return Partial(
            schedules.constant, xp.asarray(1 if _is_auto(rate) else rate, float)
        )

    def _course(self, run: Run, origin: Array) -> Course:
        """The course so far, with parameters as differences from `origin`."""
        past, unit = self.resume or {}, run.data.per_column(run.data.scale, 1)
        theta, slack, average = (
            past.get(key, xp.zeros_like(origin)) / unit
            for key in ("theta", "slack", "average")
        )
        state = self.optimizer and self.optimizer.init(origin)
        if "optimizer" in past:
            state = jax.tree.unflatten(jax.tree.structure(state), past["optimizer"])
        average = None if run.rule.average_from is None else average
        return Course(
            theta, slack, average, origin.dtype.type(past.get("steps", 0)), state
        )

    def _progress(
        self,
        data: Design,
        state: State,
        first: State,
        theta: Array,
        count: int,
    ) -> dict:
        """What `resume` needs, as plain arrays. Users' pickles hold these keys."""
        course, unit = state.course, data.per_column(data.scale, 1)
        kept = {
            "steps": course.steps,
            "rows": count + (self.resume["rows"] if self.resume else 0),
            "curvature": xp.where(state.epoch > 1, state.curvature, first.curvature),
        }
        if self.optimizer is not None:
            kept["optimizer"] = jax.tree.leaves(course.optimizer_state)
        if course.slack is not None:
            kept["slack"] = course.slack * unit
        if course.average is not None:
            kept["theta"] = (course.theta - theta) * unit
            kept["average"] = (course.average - theta) * unit
        return kept


def _floor(loss: losses.Loss) -> float:
    """The share of the first loss below which `tol` stops being relative.

    Nearly separable classes let a loss creep down for ever, to no purpose.
    """
    return 3 if loss in losses.CLASSIFYING else 1e-6 if loss is losses.squared else 0.03


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _counts(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _holds(value: Any, condition: Any) -> bool:
    """Whether `value` is a number that meets `condition`. A traced one may."""
    if isinstance(value, jax.core.Tracer):
        return True
    return isinstance(value, Real | jax.Array | np.ndarray) and bool(condition(value))
