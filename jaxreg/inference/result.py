"""What `summary` returns: the figures, their table, and intervals for new rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from jaxreg.data import inputs
from jaxreg.data.kinds import dense_rows
from jaxreg.data.threads import chunks

BLOCK_ROWS = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Inference:
    """Tests of a model's coefficients, with the intercept first.

    For a softmax, the arrays have a row for each class but the first, and compare
    that class with the first.

    >>> from jaxreg import LinearRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
    >>> summary = LinearRegression().fit(X, y).summary(X, y)
    >>> summary.names, summary.p_value.round(3)
    (['intercept', 'x0'], array([0.742, 0.051]))
    """

    coef: np.ndarray
    covariance: np.ndarray  # of `coef.ravel()`
    names: list[str]
    classes: np.ndarray | None
    cov_type: str
    level: float  # of `conf_int`
    n_rows: float
    df: float  # of the statistic's t distribution; infinite for the normal one
    noise: float | None  # for least squares, the errors' standard deviation
    log_likelihood: float
    r2: float  # for classes, McFadden's
    # Near the data the intercept is known well; at 0, offsets would cancel its digits.
    _centred: tuple = field(repr=False)

    @classmethod
    def of(
        cls,
        centred: np.ndarray,
        root: np.ndarray,
        origin: Any,
        columns: Any,
        **figures: Any,
    ) -> Self:
        """From coefficients of columns less `origin`, and their covariance's root."""
        to_raw = np.eye(centred.shape[-1])
        if origin is not None:
            to_raw[0, 1:] = -origin
        raw = (to_raw @ root).reshape(centred.size, -1)
        kept = centred, root[0], origin, columns
        return cls(centred @ to_raw.T, raw @ raw.T, **figures, _centred=kept)

    @property
    def std_error(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()).reshape(self.coef.shape)

    @property
    def statistic(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):  # for a perfect fit
            return self.coef / self.std_error

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, against a coefficient of 0."""
        return 2 * stdtr(self.df, -np.abs(self.statistic))

    @property
    def conf_int(self) -> np.ndarray:
        """The lower and upper bounds, along a last axis."""
        return self._interval(self.coef, self.std_error, self.level)

    @property
    def aic(self) -> float:
        return 2 * self.coef.size - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return np.log(self.n_rows) * self.coef.size - 2 * self.log_likelihood

    def prediction_interval(
        self, X: Any, level: float | None = None, *, mean: bool = False
    ) -> np.ndarray:
        """For least squares, bounds on each row's next y, or on the `mean` of its y."""
        if self.noise is None:
            raise ValueError("Only least squares has prediction intervals.")
        centred, root, origin, columns = self._centred
        names, matrix = self.names[origin is not None :], inputs.as_matrix(X)
        misnamed = columns and list(getattr(X, "columns", columns)) != columns
        if matrix.shape[1] != len(names) or misnamed:
            raise ValueError(f"X must have the columns {names}, in that order.")
        inputs.require_finite(matrix, "X")

        def bounds(part: slice) -> np.ndarray:
            rows = dense_rows(matrix, part).astype(float)
            if origin is not None:
                rows = np.column_stack([np.ones(len(rows)), rows - origin])
            error = np.hypot(np.linalg.norm(rows @ root, axis=1), noise)
            return self._interval(rows @ centred, error, wanted)

        noise = 0 if mean else self.noise
        wanted = self.level if level is None else level
        return np.concatenate(list(map(bounds, chunks(range(len(matrix)), BLOCK_ROWS))))

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        import pandas as pd

        index = self.names
        if self.classes is not None:
            index = pd.MultiIndex.from_product([self.classes[1:], self.names])
        return pd.DataFrame(self._columns(), index)

    def __repr__(self) -> str:
        return f"{self._table('simple')}\n{self._notes()}"

    def _repr_html_(self) -> str:
        return f"{self._table('html')}<p>{self._notes()}</p>"  # tabulate escapes names

    def _interval(self, centre: Any, error: Any, level: float) -> np.ndarray:
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, but it is {level!r}.")
        half = stdtrit(self.df, (1 + level) / 2) * error
        return np.stack([centre - half, centre + half], axis=-1)

    def _columns(self) -> dict[str, np.ndarray]:
        lower, upper = self.conf_int.reshape(-1, 2).T
        fields = "coef", "std_error", "statistic", "p_value"
        columns = {name: getattr(self, name).ravel() for name in fields}
        return columns | {"lower": lower, "upper": upper}

    def _table(self, style: str) -> str:
        from tabulate import tabulate  # slow to import

        names = self.names
        if self.classes is not None:
            first, *others = self.classes
            names = [f"{each} v {first}: {name}" for each in others for name in names]
        columns = {"": names, **self._columns()}
        return tabulate(columns, "keys", style, floatfmt=".4g", disable_numparse=[0])

    def _notes(self) -> str:
        test = "z" if self.df == np.inf else f"t({self.df:g})"
        r2 = "R²" if self.noise is not None else "McFadden's R²"
        return (
            f"{self.n_rows:,.0f} rows; {self.cov_type} covariance; {test} tests; "
            f"{100 * self.level:g}% intervals.\n{r2} {self.r2:.4f}; log-likelihood "
            f"{self.log_likelihood:.2f}; AIC {self.aic:.2f}; BIC {self.bic:.2f}."
        )
