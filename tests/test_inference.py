"""`summary` against statsmodels, formulas and NIST's certified figures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import classification, regression
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from jaxreg import Lasso, LinearRegression, LinearSVC, LogisticRegression, Ridge

GROUPS = np.arange(300) % 17


def options(cov_type):
    """jaxreg's, and statsmodels'."""
    grouping = {"groups": GROUPS} if cov_type == "cluster" else {}
    theirs = {"cov_type": cov_type.replace("classical", "nonrobust")}
    return {"cov_type": cov_type, **grouping}, theirs | (
        {"cov_kwds": grouping} if grouping else {}
    )


def assert_same(ours, theirs, r2):
    for name, their_name in [
        ("coef", "params"),
        ("std_error", "bse"),
        ("statistic", "tvalues"),
        ("p_value", "pvalues"),
        ("log_likelihood", "llf"),
        ("aic", "aic"),
        ("bic", "bic"),
        ("r2", r2),
    ]:
        expected = np.transpose(getattr(theirs, their_name))
        assert_allclose(getattr(ours, name), expected, rtol=1e-6, err_msg=name)
    assert_allclose(ours.conf_int, theirs.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 3, 300)], ids=["", "WLS"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_least_squares_matches_statsmodels(cov, intercept, weights):
    X, y = regression(300, 4)
    X, (ours, theirs) = X * [1, 10, 100, 0.01] + [0, 50, 0, 1], options(cov)
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    summary = model.summary(X, y, sample_weight=weights, **ours)
    design = sm.add_constant(X) if intercept else X
    expected = sm.WLS(y, design, 1.0 if weights is None else weights).fit(**theirs)
    assert_same(summary, expected, "rsquared")
    new = expected.get_prediction(design[:6], weights=1.0)
    assert_allclose(summary.prediction_interval(X[:6]), new.conf_int(obs=True))
    assert_allclose(summary.prediction_interval(X[:6], mean=True), new.conf_int())


@pytest.mark.parametrize(
    ("k", "cov"),
    [(2, "classical"), (2, "HC0"), (2, "cluster"), (3, "classical"), (3, "HC0")],
)
def test_classifiers_match_statsmodels(k, cov):
    (X, y), (ours, theirs) = classification(300, 3, k), options(cov)
    X = X * [1, 10, 100] + 20
    expected = (sm.Logit if k == 2 else sm.MNLogit)(y, sm.add_constant(X))
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y, **ours)
    assert_same(summary, expected.fit(disp=False, **theirs), "prsquared")


@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
def test_whole_weights_repeat_rows(cov):
    (X, y), weight = regression(300, 3), np.arange(300) % 3
    model, rows = LinearRegression().fit(X, y, weight), np.arange(300).repeat(weight)
    groups = (GROUPS, GROUPS[rows]) if cov == "cluster" else (None, None)
    weighted = model.summary(X, y, cov, groups=groups[0], sample_weight=weight)
    repeated = model.summary(X[rows], y[rows], cov, groups=groups[1])
    assert_allclose(weighted.to_frame(), repeated.to_frame())
    assert_allclose(weighted.aic, repeated.aic)


def test_a_high_polynomial_keeps_its_digits():
    """In an orthogonal basis, the top power's error is the noise over its norm."""
    x, rng = np.linspace(-9, -3, 80), np.random.default_rng(0)
    X, y = x[:, None] ** np.arange(1, 10), np.sin(x) + rng.normal(size=80) / 100
    q, r = np.linalg.qr(np.vander(x + 6, 10, increasing=True))
    noise = np.linalg.norm(y - q @ (q.T @ y)) / 70**0.5
    summary = LinearRegression().fit(X, y).summary(X, y)
    assert_allclose(summary.std_error[-1], noise / abs(r[-1, -1]), rtol=1e-6)


@pytest.mark.parametrize(
    "form", [lambda X: X + 2.0**30, lambda X: X.astype("f4"), sparse.csr_array]
)
def test_offsets_float32_and_sparse_data_change_nothing(form):
    X, y = regression(30_000, 10)
    X = X.round()
    clean, other = (
        LinearRegression().fit(each, y).summary(each, y, "HC1") for each in (X, form(X))
    )
    assert_allclose(other.statistic[1:], clean.statistic[1:], rtol=1e-6)
    found = other.prediction_interval(form(X[:9]))
    assert_allclose(found, clean.prediction_interval(X[:9]), atol=1e-5)


def test_names_stay_text_in_every_form():
    X, y = classification(100, 2, k=3)
    X, y = pd.DataFrame(X, columns=["<b>a", "007"]), np.array(list("xyz"))[y]
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    assert "z v x: 007" in str(summary)
    assert "&lt;b&gt;a" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert summary.to_frame().loc[("z", "007"), "coef"] == summary.coef[1, 2]


def test_p_values_that_would_mean_nothing_are_refused():
    X, y = classification(100, 3)
    for model in (
        Ridge(),
        Lasso(),
        LogisticRegression(),
        LinearSVC(),
        Ridge(0, positive=True),
    ):
        with pytest.raises(ValueError, match="biases.*Use LinearRegression"):
            model.fit(X, y).summary(X, y)
    for cause, A in [
        (r"\['x0', 'x1', 'x3'\].*collinear", np.c_[X, X[:, 0] + X[:, 1]]),
        (r"\['x3'\] are constant", np.c_[X, np.ones(100)]),
        ("collinear", np.c_[X, X[:, 0] + X[:, 1] + 50].astype("f4")),
        ("more rows", np.eye(100)),
    ]:
        with pytest.raises(ValueError, match=cause):
            LinearRegression().fit(A, y).summary(A, y)
    for model in LinearRegression(), LogisticRegression(C=np.inf):
        with pytest.raises(ValueError, match="not the optimum for these rows"):
            model.fit(X[:50], y[:50]).summary(X[50:], y[50:])
    A = (X + 2000).astype("f4")
    with pytest.raises(ValueError, match="not the optimum for these rows"):
        LinearRegression().fit(A, 3 * X[:, 1] + y).summary(A, 3 * X[:, 1] + y + X[:, 0])
    for A in np.c_[X, y], np.c_[X, y * (X[:, 0] > 1)]:
        with pytest.warns(ConvergenceWarning):
            model = LogisticRegression(C=np.inf).fit(A, y)
        with pytest.raises(ValueError, match="separates"):
            model.summary(A, y)
