"""What scikit-learn's users write, with only the import changed."""

import numpy as np
import pytest
from helpers import classification, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import BaggingRegressor, StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import jaxreg

X, y = load_diabetes(return_X_y=True)
IRIS = load_iris(return_X_y=True)


def same_as_scikit_learn(idiom):
    """For models whose defaults there are exact."""
    assert_allclose(idiom(jaxreg), idiom(linear_model), rtol=1e-6)


def test_grid_search_in_two_processes():
    def idiom(library):
        pipeline = make_pipeline(jaxreg.StandardScaler(), library.Ridge())
        search = GridSearchCV(pipeline, {"ridge__alpha": [0.1, 100]}, n_jobs=2)
        return search.fit(X, y).cv_results_["mean_test_score"]

    same_as_scikit_learn(idiom)


def test_cross_validation():
    same_as_scikit_learn(lambda library: cross_val_score(library.RidgeCV(), X, y))


def test_a_transformed_target():
    def idiom(library):
        options = {"func": np.log, "inverse_func": np.exp}
        model = TransformedTargetRegressor(library.LinearRegression(), **options)
        return model.fit(X, y).predict(X)

    same_as_scikit_learn(idiom)


def test_recursive_elimination():
    same_as_scikit_learn(lambda library: RFE(library.Ridge()).fit(X, y).ranking_)


def test_bagging_and_permutation_importance():
    def idiom(library):
        model = BaggingRegressor(library.Ridge(), random_state=0).fit(X, y)
        return permutation_importance(
            model, X, y, n_repeats=1, random_state=0
        ).importances

    same_as_scikit_learn(idiom)


def test_categories_in_a_frame():
    frame = load_diabetes(as_frame=True).data.assign(ward=np.arange(442) % 5)

    def idiom(library):
        encoder = OneHotEncoder(), ["ward"]
        columns = make_column_transformer(encoder, remainder="passthrough")
        return make_pipeline(columns, library.Ridge()).fit(frame, y).predict(frame)

    same_as_scikit_learn(idiom)


def test_selecting_by_the_lasso():
    selector = SelectFromModel(jaxreg.Lasso(1.0)).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [2, 3, 8])


def test_calibration_stacking_and_one_against_the_rest():
    parts = [("svm", jaxreg.LinearSVC()), ("log", jaxreg.LogisticRegression())]
    for model in [
        CalibratedClassifierCV(jaxreg.LinearSVC()),
        StackingClassifier(parts, cv=2),
        OneVsRestClassifier(jaxreg.LogisticRegression()),
    ]:
        assert model.fit(*IRIS).score(*IRIS) > 0.9
        assert_allclose(model.predict_proba(IRIS[0]).sum(axis=1), 1)


def test_text():
    model = make_pipeline(TfidfVectorizer(), jaxreg.LinearSVC())
    model.fit(["good film", "fine and good", "bad film", "dull, bad"], list("yynn"))
    assert model.predict(["so good", "so bad"]).tolist() == ["y", "n"]


def test_frames_out_of_transformers():
    frame = load_diabetes(as_frame=True).data[["age", "bmi"]]
    steps = make_pipeline(jaxreg.PolynomialFeatures(), jaxreg.StandardScaler())
    columns = steps.set_output(transform="pandas").fit_transform(frame).columns
    assert list(columns) == ["1", "age", "bmi", "age^2", "age bmi", "bmi^2"]


@pytest.mark.parametrize(
    "model", [jaxreg.Ridge, jaxreg.LassoCV, jaxreg.LogisticRegression]
)
def test_polars_frames(model):
    pl = pytest.importorskip("polars")
    X, y = (classification if model is jaxreg.LogisticRegression else regression)(60, 3)
    X[:, 0], X[:, 1] = X[:, 0].round(), X[:, 1] > 0
    frame = pl.DataFrame(X, list("abc")).cast({"a": pl.Int8, "b": pl.Boolean})
    fitted = model().fit(frame, pl.Series(y))
    assert_allclose(fitted.predict(frame), model().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame.select("c", "b", "a"))
    with pytest.raises(ValueError, match="missing"):
        model().fit(frame.shift(1), y)
