"""Each cross-validated score is that of a separate fit on its fold."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import classification, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as splitters
from sklearn.metrics import get_scorer

import jaxreg
from jaxreg import ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeCV

ALPHAS = np.array([30.0, 1.0, 0.01])
MSE = "neg_mean_squared_error"
SPLITTERS = [
    splitters.KFold(3),
    splitters.KFold(3, shuffle=True, random_state=0),
    splitters.TimeSeriesSplit(3),
]


def awkward(n, p):
    """Raw scales, a timestamp, a column that one fold lacks, and uneven weights."""
    X, y = regression(n, p)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + 1e4 * X[:, 0], X[:, 1] / 100, np.arange(n) < 3
    return X, y + 1e3, 1.0 + np.arange(n) % 3


def separately(make, X, y, weight, cv, scoring, standardize=False):
    """Return scores as (training, validation) x folds x alphas."""

    def scores(alpha, train, test):
        scale = (
            jaxreg.StandardScaler().fit(X[train], sample_weight=weight[train]).scale_
        )
        Z = X / scale if standardize else X
        model = make(alpha).fit(Z[train], y[train], weight[train])
        return [
            get_scorer(scoring)(model, Z[rows], y[rows], sample_weight=weight[rows])
            for rows in (train, test)
        ]

    found = [[scores(alpha, *split) for alpha in ALPHAS] for split in cv.split(X, y)]
    return np.moveaxis(found, 2, 0)


def assert_scores(model, expected, rtol=1e-6):
    found = model.validation_
    assert_allclose(
        [found.train_score, found.val_score], expected.mean(axis=1), rtol, 1e-9
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(200, 5), (24, 60)])
@pytest.mark.parametrize(
    ("cv", "scoring"),
    list(zip(SPLITTERS, [None, MSE, "neg_mean_absolute_error"], strict=True)),
)
def test_ridge_folds(cv, scoring, shape, standardize):
    X, y, weight = awkward(*shape)
    y = np.c_[y, X[:, 3] ** 2]
    model = RidgeCV(ALPHAS, cv=cv, scoring=scoring, standardize=standardize).fit(
        X, y, weight
    )
    assert_scores(
        model,
        separately(jaxreg.Ridge, X, y, weight, cv, scoring or "r2", standardize),
        1e-5,
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (20, 19), (15, 60)])
def test_ridge_leave_one_out(shape, fit_intercept):
    X, y, weight = awkward(*shape)
    X[:, 0] -= 1.7e9 * (not fit_intercept)
    alphas, options = [30, 1, 1e-7], {"fit_intercept": fit_intercept}
    model = RidgeCV(alphas, store_cv_results=True, **options).fit(X, y, weight)

    def error(i, alpha):
        rest = weight * (np.arange(len(y)) != i)
        return jaxreg.Ridge(alpha, **options).fit(X, y, rest).predict(X)[i] - y[i]

    squares = np.array([[error(i, a) ** 2 for a in alphas] for i in range(len(y))])
    assert_allclose(model.cv_results_, weight[:, None] * squares, 1e-4, 1e-6)
    assert_allclose(-model.validation_.val_score, weight @ squares / weight.sum(), 1e-5)
    refit = jaxreg.Ridge(model.alpha_, **options).fit(X, y, weight)
    assert_allclose(model.predict(X), refit.predict(X), 1e-8)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_ridge_picks_an_alpha_per_target(scoring):
    X, y = regression(60, 8)
    y = np.c_[y, np.random.default_rng(1).normal(size=60)]
    grid = {"alphas": [0.1, 1e4], "scoring": scoring}
    model = RidgeCV(alpha_per_target=True, **grid).fit(X, y)
    assert_array_equal(model.alpha_, [0.1, 1e4])
    for i in range(2):
        alone = RidgeCV(**grid).fit(X, y[:, i])
        assert_allclose(model.coef_[i], alone.coef_)
        assert_allclose(model.best_score_[i], alone.best_score_)


def test_leave_one_out_scales_inside_each_fold():
    X, y, _ = awkward(20, 4)
    model, cv = RidgeCV(ALPHAS, standardize=True).fit(X, y), splitters.LeaveOneOut()
    assert_scores(model, separately(jaxreg.Ridge, X, y, np.ones(20), cv, MSE, True))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("shape", "cv"), [*(((200, 5), cv) for cv in SPLITTERS), ((60, 100), SPLITTERS[1])]
)
def test_lasso_folds(shape, cv, standardize):
    X, y, weight = awkward(*shape)
    model = LassoCV(alphas=ALPHAS, cv=cv, standardize=standardize).fit(X, y, weight)
    expected = separately(jaxreg.Lasso, X, y, weight, cv, MSE, standardize)
    assert_scores(model, expected, 1e-3)
    assert_allclose(model.mse_path_, -expected[1].T, 1e-3)


def test_the_grid_starts_where_every_coefficient_is_zero_and_the_best_ratio_wins():
    X, y = regression(100, 6)
    model = ElasticNetCV(l1_ratio=[0.1, 1], alphas=10, eps=0.1).fit(X, y)
    largest = np.abs((y - y.mean()) @ X).max() / 100
    assert_allclose(model.alphas_[:, [0, -1]], np.outer([10, 1], [1, 0.1]) * largest)
    i, j = np.unravel_index(model.mse_path_.mean(axis=2).argmin(), (2, 10))
    assert (model.l1_ratio_, model.alpha_) == ([0.1, 1][i], model.alphas_[i, j])
    refit = jaxreg.ElasticNet(model.alpha_, l1_ratio=model.l1_ratio_).fit(X, y)
    assert_allclose(model.predict(X), refit.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("n", "k", "scoring", "standardize", "options"),
    [
        (90, 2, None, False, {}),
        (90, 3, "neg_log_loss", True, {"class_weight": "balanced"}),
        (90, 2, "roc_auc", True, {"penalty": "l1"}),
        (30_000, 2, "neg_log_loss", False, {}),
        (30_000, 3, "neg_log_loss", True, {}),
    ],
)
def test_logistic_folds(n, k, scoring, standardize, options):
    X, y = classification(n, 4, k)
    X, weight, cv = X * [1, 30, 0.1, 1], 1.0 + np.arange(n) % 3, SPLITTERS[0]
    X[:, 3] = (np.arange(n) < 20) & (y == 0)  # only the first fold has this column
    model = LogisticRegressionCV(
        alphas=ALPHAS, cv=cv, scoring=scoring, standardize=standardize, **options
    )

    def make(alpha):
        return jaxreg.LogisticRegression(alpha=alpha, **options)

    model.fit(X, y, weight)
    assert_scores(
        model,
        separately(make, X, y, weight, cv, scoring or "accuracy", standardize),
        1e-5,
    )
    assert_allclose(model.coefs_paths_[0, ..., 3], 0, atol=1e-6)
    scale = jaxreg.StandardScaler().fit(X, sample_weight=weight).scale_ ** standardize
    refit = make(model.alpha_).fit(X / scale, y, weight)
    assert_allclose(model.predict_proba(X), refit.predict_proba(X / scale), atol=1e-3)


@pytest.mark.parametrize("k", [2, 3])
def test_a_class_that_a_fold_lacks_is_never_predicted_there(k):
    X, y = classification(60, 2)
    y = np.r_[2, y[1:] * (k - 2)]
    model = LogisticRegressionCV(Cs=3, cv=splitters.KFold(3)).fit(X, y)
    assert len(model.classes_) == k
    assert (model.scores_[0] <= 19 / 20).all()
    assert np.isfinite(model.predict_proba(X)).all()


def test_legacy_attributes_have_scikit_learns_shapes():
    X, y = classification(60, 2, 3)
    model = LogisticRegressionCV(Cs=4, use_legacy_attributes=True, refit=False).fit(
        X, y
    )
    assert model.C_.shape == (3,)
    assert model.scores_[2].shape == model.n_iter_.shape[1:] == (5, 4)
    assert model.coefs_paths_[2].shape == (5, 4, 3)


@pytest.mark.parametrize(
    "model",
    [
        LassoCV(),
        RidgeCV(np.logspace(-2, 3, 30)),
        LogisticRegressionCV(Cs=30, scoring="neg_log_loss"),
    ],
)
def test_one_standard_error_takes_the_strongest_penalty_within_it(model):
    X, y = classification(100, 6)
    best = model.fit(X, y).validation_
    model.set_params(one_standard_error=True).fit(X, y)
    enough = best.val_score >= (best.val_score - best.standard_error)[best.chosen]
    assert model.alpha_ == best.alphas[enough].max() > best.alphas[best.chosen]


@pytest.mark.parametrize(
    ("p", "n", "verdict"),
    [(1, 500, "underfits"), (5, 500, "fits"), (26, 30, "overfits")],
)
def test_the_verdict(p, n, verdict):
    """Five columns bear equally on y, and the rest are noise."""
    X = np.random.default_rng(0).normal(size=(n, 27))
    found = RidgeCV([1e-9]).fit(X[:, :p], X[:, :5].sum(axis=1) + X[:, -1]).validation_
    assert found.verdict == verdict
    assert f"{found.val_r2:.2f}" in str(found)


@pytest.mark.parametrize("model", [RidgeCV, LassoCV, LogisticRegressionCV])
def test_groups_jax_input_and_bad_values(model):
    X, y = classification(120, 3)
    groups, cv = np.arange(120) // 30, splitters.LeaveOneGroupOut()
    grouped = model(alphas=ALPHAS, cv=cv).fit(
        jnp.asarray(X), jnp.asarray(y), groups=groups
    )
    plain = model(alphas=ALPHAS, cv=splitters.KFold(4)).fit(X, y)
    assert_allclose(
        grouped.validation_.val_score, plain.validation_.val_score, atol=1e-4
    )
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN.*row 7, column 1"):
        plain.fit(X, y)
