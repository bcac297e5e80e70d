"""What a learning curve and a cross-validation find."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg import plots

OVERFITTING_GAP = 0.1
UNDERFITTING_R2 = 0.5


class LearningCurve(NamedTuple):
    """The errors of a model that is fitted on the first `sizes` rows.

    >>> from jaxreg import Ridge, learning_curve
    >>> learning_curve(Ridge(), np.eye(5), range(5)).sizes
    array([1, 2, 3, 4])
    """

    sizes: np.ndarray
    train_error: np.ndarray
    val_error: np.ndarray
    metric: str

    def plot(self, ax: Any = None) -> Any:
        """Draw both errors against the size."""
        return plots.learning_curve(*self, ax)


class CrossValidation(NamedTuple):
    """Scores for each penalty strength, as means over the folds; higher is better.

    >>> from jaxreg import RidgeCV
    >>> RidgeCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).validation_.verdict
    'fits'
    """

    alphas: np.ndarray
    train_score: np.ndarray
    val_score: np.ndarray
    standard_error: np.ndarray  # of `val_score`
    scoring: str
    chosen: int  # the place of the chosen alpha
    train_r2: float  # at that alpha; for classes, of the probabilities
    val_r2: float

    @property
    def verdict(self) -> str:
        """One of "overfits", "underfits" and "fits", by the two R²."""
        if self.train_r2 - self.val_r2 > OVERFITTING_GAP:
            return "overfits"
        return "underfits" if self.train_r2 < UNDERFITTING_R2 else "fits"

    def __str__(self) -> str:
        return (
            f"At alpha={self.alphas[self.chosen]:.3g} the model {self.verdict}: R² is "
            f"{self.train_r2:.2f} in training and {self.val_r2:.2f} on held-out rows."
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw both scores against alpha, and mark the chosen one."""
        return plots.cross_validation(*self[:6], ax)


CrossValidation.__module__ = "jaxreg"  # as a pickle names it, wherever this file goes


def standard_error(scores: np.ndarray) -> np.ndarray:
    """That of the mean over the first axis."""
    return scores.std(axis=0) / max(len(scores) - 1, 1) ** 0.5


def choose(alphas: Any, score: np.ndarray, error: np.ndarray, cautious: bool) -> int:
    """The place of the best score, or of the largest alpha within one error of it."""
    if np.isnan(score).all():
        raise ValueError("Every score is NaN. Use larger folds, or another scoring.")
    best = int(np.nanargmax(score))
    if not cautious:
        return best
    return int(np.where(score >= score[best] - error[best], alphas, -1).argmax())


def r2(error: Any, baseline: Any) -> np.ndarray:
    """As in `r2_score`, a constant target gives 1 if it is predicted, or else 0."""
    return 1 - error / np.where(baseline > 0, baseline, np.where(error > 0, error, 1))
