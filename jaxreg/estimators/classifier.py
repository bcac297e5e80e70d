"""What the classifiers share: from scores to classes and probabilities."""

from typing import Any

import jax
import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from jaxreg.arrays import Array, tracing, xp
from jaxreg.data.rowwise import compute
from jaxreg.estimators import labels
from jaxreg.estimators.base import LinearModel


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: np.ndarray

    def decision_function(self, X: Any) -> Array:
        """Return the score of `classes_[1]`, or with more classes a score each."""
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score in each row."""
        index = compute(_highest, self._scores(X))
        return labels.decode(self.classes_, index)

    def _coef_columns(self) -> np.ndarray:
        return self.coef_[0] if len(self.coef_) == 1 else self.coef_.T


def _highest(scores: Array) -> Array:
    return (scores > 0).astype(np.int32) if scores.ndim == 1 else scores.argmax(axis=1)


def probabilities(scores: Array) -> Array:
    if scores.ndim == 1:  # each from its own side, so that a small one keeps its digits
        return xp.stack([_sigmoid(-scores), _sigmoid(scores)], axis=1)
    return (jax.nn if tracing() else special).softmax(scores, axis=1)


def _sigmoid(scores: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + xp.exp(-scores))


def log_probabilities(scores: Array) -> Array:
    if scores.ndim == 1:
        log_sigmoid = jax.nn.log_sigmoid if tracing() else special.log_expit
        return log_sigmoid(xp.stack([-scores, scores], axis=1))
    return (jax.nn if tracing() else special).log_softmax(scores, axis=1)
