"""Fit real data that ships with scikit-learn, beside scikit-learn's own defaults."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
from sklearn import datasets, linear_model
from sklearn.model_selection import train_test_split
from tabulate import tabulate

import jaxreg
from benchmarks.objectives import objective
from benchmarks.race import once, turn
from benchmarks.workloads import LOGISTIC, OLS, RIDGE

TABLES = [
    ("diabetes", OLS, partial(datasets.load_diabetes, scaled=False)),
    ("diabetes", RIDGE, partial(datasets.load_diabetes, scaled=False)),
    ("breast cancer", LOGISTIC, datasets.load_breast_cancer),
    ("digits", LOGISTIC, datasets.load_digits),
]


def main() -> None:
    device = jax.devices()[0]
    print(
        f"jaxreg {jaxreg.__version__} on {device.device_kind}, jax {jax.__version__}\n"
    )
    warnings.filterwarnings("ignore", module="sklearn")  # its fits stop short
    rows = []
    for name, kind, load in TABLES:
        X, X_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
        for label, library in ("jaxreg", jaxreg), ("scikit-learn", linear_model):
            model = getattr(library, kind)()
            on_gpu = library is jaxreg and device.platform != "cpu"
            fit = partial(model.fit, jnp.asarray(X) if on_gpu else X, y)
            first, warm = once(fit), turn(fit)
            value = objective(kind, {}, X, y, model)
            score = model.score(X_test, y_test)
            rows.append([name, kind, label, score, value, warm * 1e3, first * 1e3])
    headers = ["data", "model", "library", "score", "objective", "warm ms", "first ms"]
    print(tabulate(rows, headers, floatfmt=["", "", "", ".3f", ".7g", ".2f", ".0f"]))
    print(
        "\nThe score is R² or accuracy on held-out rows. A lower objective is better."
    )


if __name__ == "__main__":
    main()
