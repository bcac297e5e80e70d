"""What each picture holds."""

import numpy as np
import pandas as pd
import pytest
from helpers import classification, regression
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import plots


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_learning_curve(ax):
    curve = jaxreg.learning_curve(jaxreg.Ridge(), *regression(30, 2))
    assert curve.plot(ax) is ax
    assert_array_equal(drawn(ax)["validation"].T, [curve.sizes, curve.val_error])
    assert ax.get_ylabel() == "RMSE"


def test_a_path_names_the_columns_of_a_frame(ax):
    X, y = regression(30, 2)
    fits = jaxreg.path(pd.DataFrame(X, columns=["age", "dose"]), y, 5)
    assert_array_equal(drawn(fits.plot(ax))["dose"].T, [fits.strength, fits.coef[:, 1]])


def test_cross_validation_marks_the_chosen_alpha(ax):
    model = jaxreg.RidgeCV().fit(*regression(30, 2))
    lines = drawn(model.validation_.plot(ax))
    assert_array_equal(lines[f"chosen: {model.alpha_:.3g}"][:, 0], model.alpha_)


def test_history_and_descent_paths(ax):
    X, y = regression(30, 1)
    model = jaxreg.SGDRegressor(keep_path=True, random_state=0).fit(X, y)
    assert_array_equal(
        drawn(model.history_.plot(ax))["training"][:, 1], model.history_.train_loss
    )
    plots.descent_paths(X, y, {"run": model.history_}, ax=ax)
    assert_allclose(drawn(ax)["run"][-1], [model.intercept_[0], model.coef_[0]])


def test_the_boundary_shows_support_vectors(ax):
    X, y = classification(30, 2)
    X = pd.DataFrame(X, columns=["width", "height"])
    model = jaxreg.LinearSVC().fit(X, y)
    plots.decision_boundary(model, X, y, ax=ax)
    assert_array_equal(drawn(ax)["support vectors"], model.support_vectors_)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    with pytest.raises(ValueError, match="two columns"):
        plots.decision_boundary(model, np.ones((30, 3)), y)
