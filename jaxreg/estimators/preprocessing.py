"""scikit-learn's transformers over the functions in `features`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from jaxreg import features
from jaxreg.arrays import Array, tracing
from jaxreg.data import inputs
from jaxreg.data.design import stored_float
from jaxreg.data.moments import Moments
from jaxreg.data.sparse import SparseMatrix
from jaxreg.estimators.base import Estimator, require_choice


class _Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = not getattr(self, "with_mean", False)
        return tags


class StandardScaler(OneToOneFeatureMixin, _Transformer):
    """Give each column mean 0 and variance 1. Constant columns become zero.

    NaN is left out of the statistics, and stays NaN. X is never changed, whatever
    `copy` says.

    >>> StandardScaler().fit([[1.0], [5.0]]).transform([[7.0]])
    array([[2.]])
    """

    mean_: Any
    var_: Any
    scale_: Any
    n_samples_seen_: Any

    def __init__(
        self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure the columns."""
        self._require_zeros_kept(X)
        matrix = inputs.as_matrix(X)
        return self._keep_moments(X, matrix, _known_moments(matrix, sample_weight))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those measured so far."""
        if not hasattr(self, "mean_"):
            return self.fit(X, y, sample_weight)
        matrix = self._as_seen_in_fit(X)
        new = _known_moments(matrix, sample_weight)
        old = Moments(self.n_samples_seen_, self.mean_, self.var_)
        if self.var_ is None:
            old = old._replace(variance=new.variance)
        if self.mean_ is None:
            old = old._replace(mean=new.mean)
        with np.errstate(invalid="ignore"):
            both = np.broadcast_arrays(*old.merged(new))
        sides = [np.broadcast_arrays(*each) for each in (new, old)]
        merged = np.where(old.total == 0, sides[0], np.where(new.total, both, sides[1]))
        return self._keep_moments(None, matrix, Moments(*merged))

    def transform(self, X: Any, copy: bool | None = None) -> Array:
        """Return `(X - mean_) / scale_`."""
        matrix = self._as_seen_in_fit(X)
        if sparse.issparse(X):
            inputs.require_no_infinity(matrix, "X")
            return self._times(X, 1 / self._frame()[1])
        if not tracing():
            inputs.require_no_infinity(matrix, "X")
        return features.standardize(matrix, *self._frame())

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Array:
        """Return `X * scale_ + mean_`."""
        matrix, (mean, scale) = self._as_seen_in_fit(X, names=False), self._frame()
        if sparse.issparse(X):
            return self._times(X, scale)
        return features.standardize(matrix, -mean / scale, 1 / scale)

    def _times(self, X: Any, factors: Any) -> Any:
        self._require_zeros_kept(X)
        X = X.tocsr().astype(stored_float(X))
        X.data *= np.broadcast_to(factors, X.shape[1])[X.indices]
        return X

    def _require_zeros_kept(self, X: Any) -> None:
        if self.with_mean and sparse.issparse(X):
            raise ValueError("Centring would fill in a sparse X. Set with_mean=False.")

    def _frame(self) -> tuple[Any, Any]:
        mean = self.mean_ if self.with_mean else 0.0
        return mean, self.scale_ if self.with_std else 1.0

    def _keep_moments(self, X: Any, matrix: Array, found: Moments) -> Self:
        require_choice("with_mean", self.with_mean, (True, False))
        require_choice("with_std", self.with_std, (True, False))
        totals = np.ravel(found.total)
        return self._keep(
            X,
            matrix,
            mean_=found.mean if self.with_mean or self.with_std else None,
            var_=found.variance if self.with_std else None,
            scale_=features.spread(found) if self.with_std else None,
            n_samples_seen_=totals if np.ptp(totals) else totals[0],
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _known_moments(X: Array, sample_weight: Any) -> Moments:
    """The moments of each column's values that are not NaN."""
    found = features.moments(X, sample_weight)
    gaps = np.flatnonzero(~np.isfinite(found.variance))
    if not gaps.size:
        return found
    inputs.require_no_infinity(X, "X")
    weight = inputs.as_weights(1 if sample_weight is None else sample_weight, len(X))
    table = np.array(np.broadcast_arrays(*found))
    for j in gaps:
        column = (
            X.raw[:, [j]].toarray()[:, 0]
            if isinstance(X, SparseMatrix)
            else np.asarray(X[:, j])
        )
        known = ~np.isnan(column) & (np.asarray(weight) > 0)
        table[:, j] = 0, np.nan, np.nan
        if known.any():
            own = features.moments(column[known, None], np.asarray(weight)[known])
            table[:, j] = np.hstack(own)
    return Moments(*table)


class PolynomialFeatures(_Transformer):
    """All products of up to `degree` columns: see `features.polynomial`.

    >>> PolynomialFeatures().fit([[2, 3]]).get_feature_names_out().tolist()
    ['1', 'x0', 'x1', 'x0^2', 'x0 x1', 'x1^2']
    """

    n_features_in_: int

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns of X."""
        require_choice("order", self.order, ("C", "F"))
        matrix = inputs.as_matrix(X)
        inputs.require_finite(matrix, "X")
        width = self._expansion(matrix.shape[1]).width
        return self._keep(X, matrix, n_output_features_=width)

    def transform(self, X: Any) -> Array:
        """Return the products."""
        matrix = self._as_seen_in_fit(X)
        if sparse.issparse(X):
            inputs.require_finite(matrix, "X")
            expansion = preprocessing.PolynomialFeatures(**self.get_params())
            return expansion.fit_transform(X.astype(stored_float(X)))
        products = features.polynomial(
            matrix,
            self.degree,
            interaction_only=self.interaction_only,
            include_bias=self.include_bias,
        )
        by_column = self.order == "F" and isinstance(products, np.ndarray)
        return np.asfortranarray(products) if by_column else products

    @property
    def powers_(self) -> np.ndarray:
        """Each output's exponent of each input."""
        return self._expansion(self.n_features_in_).powers()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "x0^2 x1"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)

        def product(powers: np.ndarray) -> str:
            used = zip(names[powers > 0], powers[powers > 0], strict=True)
            return " ".join(f"{name}^{k}" if k > 1 else name for name, k in used) or "1"

        return np.array(list(map(product, self.powers_)), object)

    def _expansion(self, n_features: int) -> features.Expansion:
        options = self.degree, self.interaction_only, self.include_bias
        return features.Expansion.of(n_features, *options)
