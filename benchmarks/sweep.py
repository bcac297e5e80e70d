"""Look for slow corners: every estimator against scikit-learn, on varied data."""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from statistics import geometric_mean

import numpy as np
from tqdm import tqdm

from benchmarks import peers, report
from benchmarks import workloads as w
from benchmarks.race import Outcome, race
from benchmarks.workloads import Workload

FORMS = "float64", "float32", "Fortran", "DataFrame", "int32", "JAX", "float64"
SHAPES = (100, 5), (3000, 30), (200, 2000), (100_000, 50), (5_000_000, 8)
LARGE = 100_000
# Each has its name, its estimator, its number of classes and its parameters.
MODELS = [
    ("least squares", w.OLS, 0, {}),
    ("ridge", w.RIDGE, 0, {}),
    ("lasso", w.LASSO, 0, w.lasso(0.02)),
    ("elastic net", "ElasticNet", 0, w.lasso(0.02)),
    ("logistic", w.LOGISTIC, 2, {}),
    ("softmax", w.LOGISTIC, 4, {}),
    ("L1 logistic", w.LOGISTIC, 2, w.L1),
    ("squared hinge", w.SVC, 2, {}),
    ("hinge", w.SVC, 2, w.HINGE),
    ("SGD regression", w.SGD, 0, w.epochs("auto")),
    ("SGD hinge", w.SGD_CLASSES, 2, w.epochs("auto")),
    ("RidgeCV", w.RIDGE_CV, 0, {}),
    ("LassoCV", w.LASSO_CV, 0, {}),
    ("LogisticRegressionCV", w.LOGISTIC_CV, 2, {}),
]
SLOW_PEERS = ("softmax", "L1 logistic", "hinge", "SGD hinge", "LogisticRegressionCV")
SPECTRUM = [f"x_{j:03}" for j in range(1, 101)]
GENES = [f"data.{j}" for j in range(1, 6831)]
GEMS = ["carat", "cut", "color", "clarity", "depth", "table", "x", "y", "z"]
MOTHERS = ["gender1", "gender2", "age", "afam", "hispanic", "other", "morekids"]
# Each has its rows, its loader, a target and a class.
TABLES = {
    "flights": (327_346, w.flights, "arr_delay", "arr_delay > 15"),
    "military": (
        1_414_593,
        partial(w.table, "openintro/military", columns=w.MILITARY[:4]),
        "rank",
        "gender == 'female'",
    ),
    "Fertility": (
        254_654,
        partial(w.table, "AER/Fertility", columns=MOTHERS),
        "work",
        "work > 0",
    ),
    "diamonds": (
        53_940,
        partial(w.table, "ggplot2/diamonds", columns=GEMS),
        "price",
        "price > 5000",
    ),
    "meats": (
        215,
        partial(w.table, "modeldata/meats", columns=SPECTRUM),
        "fat",
        "fat > 20",
    ),
    "NCI60": (
        64,
        partial(w.table, "ISLR/NCI60", columns=GENES),
        "labs == 'RENAL'",
        "labs == 'RENAL'",
    ),
}


def awkward(kind: str, classes: int, size: float = 1.0) -> w.Table:
    X, y = w.synthetic(LARGE, 50, classes * (kind != "imbalanced"), size)
    if kind == "imbalanced":
        return X, y > np.quantile(y, 0.995)
    return (X + 30 * X[:, :1]) * np.geomspace(0.01, 100, 50) + 100, y


def cases() -> Iterator[tuple[int, Workload, str]]:
    """Yield the rows fitted, a workload and a form. The forms take turns."""
    forms = cycle(FORMS)
    for name, model, k, params in MODELS:
        make = partial(Workload, model=model, params=params)
        for n, p in SHAPES:
            minutes = name in SLOW_PEERS if n > LARGE else p > n and model == w.LASSO_CV
            if not minutes:
                load = partial(w.synthetic, n, p, k)
                yield n, make(f"{name} {n:,} × {p:,}", load=load), next(forms)
        if name in ("least squares", "lasso", "logistic"):
            for kind in ("ill-conditioned", "imbalanced")[: 1 + bool(k)]:
                yield (
                    LARGE,
                    make(f"{name}, {kind}", load=partial(awkward, kind, k)),
                    "float64",
                )
            for title, (n, table, *targets) in TABLES.items():
                load = partial(table, targets[bool(k)])
                yield n, make(f"{name}, {title}", load=load), "float64"
        if name in ("ridge", "lasso", "logistic", "squared hinge"):
            load = partial(w.skewed, 3000, 2000, 60_000, k)
            yield 0, make(f"{name}, sparse 3,000 × 2,000", load=load), "float64"
    many = partial(w.synthetic, 20_000, 100, 200)
    yield 0, Workload("softmax 20,000 × 100 × 200", w.LOGISTIC, many), "float32"
    for model, k, method in [
        (w.RIDGE, 0, "predict"),
        (w.LOGISTIC, 4, "predict"),
        (w.LOGISTIC, 2, "predict_proba"),
        ("StandardScaler", 0, "transform"),
        ("PolynomialFeatures", 0, "transform"),
        ("StandardScaler", 0, "partial_fit"),
        (w.SGD, 0, "partial_fit"),
    ]:
        for n in 1, 1000, LARGE:
            load = partial(w.synthetic, n if "fit" in method else max(n, 1000), 20, k)
            name = f"{model}.{method} {n:,} × 20"
            yield 0, Workload(name, model, load, method=method, new_rows=n), next(forms)
    for n in 100, LARGE:
        load = partial(w.synthetic, n, 10)
        name = f"summary {n:,} × 10 (statsmodels)"
        yield 0, Workload(name, w.OLS, load, method="fit_summary"), "float64"


def speedup(outcome: Outcome) -> float:
    return outcome.speedup([*outcome.laps][-1]) or np.nan


def digest(outcomes: list[Outcome], large: set[str]) -> str:
    ratios = [speedup(each) for each in outcomes if each.name in large]
    mean = geometric_mean(np.array(ratios)[np.isfinite(ratios)])
    losing = sorted((each for each in outcomes if not speedup(each) >= 1), key=speedup)
    return (
        f"{outcomes[0].setting}\n\nOver the {len(ratios)} fits of 100,000 rows or "
        f"more, the geometric mean is **{mean:.1f}×**.\nOf all {len(outcomes)} rows, "
        f"jaxreg loses these {len(losing)}:\n\n{report.table(losing)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--rows", nargs="+", default=[""], help="parts of their names")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update the docs")
    options, every = parser.parse_args(), list(cases())
    rivals = {"scikit-learn": peers.scikit_learn, "statsmodels": peers.statsmodels}
    setting, outcomes = report.setting("cpu", list(rivals)), []
    chosen = [case for case in every if any(p in case[1].name for p in options.rows)]
    for _, workload, form in tqdm(chosen, unit="row"):
        outcomes.append(race(workload, form, 1.0, "cpu", rivals, options.repeats))
        outcomes[-1].setting = setting
        if options.write:
            recorded = report.record("sweep", outcomes[-1:], [c[1].name for c in every])
    print(report.table(outcomes))
    if options.write:
        large = {workload.name for n, workload, _ in every if n >= LARGE}
        report.write("sweep", digest(recorded, large))


if __name__ == "__main__":
    main()
