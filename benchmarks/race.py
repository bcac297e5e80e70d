"""Timing one workload: rivals in turn, warm, by the median."""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from scipy import sparse

import jaxreg
from benchmarks import objectives
from benchmarks.batches import Curve, Search, Summarised
from benchmarks.peers import ours
from benchmarks.workloads import LOGISTIC, LOGISTIC_CV, MANY, SGD_CLASSES, SVC, Workload

SHORTEST_TURN = 0.2  # seconds; quicker calls are repeated to fill it
REST = 0.15  # seconds for the last rival's threads to stop spinning
SLOW = 4  # seconds; a turn this long is not repeated
SAME_OPTIMUM = 1e-6
AS_GOOD = 1e-3  # for errors on new rows, which no library minimises
PERFECT = 1e-6  # of the variance of y; a smaller objective is rounding
AS_CLOSE = 1e-2  # for a few epochs of descent, which reach no optimum


@dataclass
class Lap:
    solver: str
    seconds: float
    excess: float  # the objective, relative to jaxreg's, less 1


@dataclass
class Outcome:
    name: str
    dtype: str
    goal: str
    first_call: float
    laps: dict[str, Lap]
    setting: str = ""  # the hardware and the releases

    def speedup(self, peer: str) -> float | None:
        """None if the peer did not run, or found a better optimum."""
        lap = self.laps.get(peer)
        counts = lap is not None and lap.excess >= -SAME_OPTIMUM
        return lap.seconds / self.laps["jaxreg"].seconds if counts else None


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def turn(call: Callable[[], object]) -> float:
    time.sleep(REST)
    times = [once(call)]
    while sum(times) < SHORTEST_TURN:
        times.append(once(call))
    return statistics.median(times)


def trial(call: Callable[[], object]) -> float:
    """Warm up and time a call. A warm-up of seconds is close enough by itself."""
    first = once(call)
    return first if first > 2 else turn(call)


def in_form(X: np.ndarray, form: str) -> object:
    """X as a type, or as float64 in Fortran order or a DataFrame, or float32 in JAX."""
    if form == "DataFrame":
        import pandas as pd

        return pd.DataFrame(X.astype(float)).add_prefix("x")
    if form == "Fortran":
        return np.asfortranarray(X, float)
    if form == "JAX":
        return jax.device_put(X.astype(np.float32))
    return (X * 4).round().astype(form) if "int" in form else X.astype(form)


def placed(name: str, device: str, *arrays: np.ndarray) -> tuple:
    """On a GPU, the libraries that can use it find the data already there."""
    if device == "gpu" and name == "jaxreg":
        with jax.enable_x64(True):
            return jax.block_until_ready(jax.device_put(arrays))
    if name == "PyTorch":
        import torch

        return tuple(torch.tensor(each, device="cuda") for each in arrays)
    in_jax = name != "jaxreg" and isinstance(arrays[0], jax.Array)
    return tuple(map(np.array, arrays)) if in_jax else arrays


def race(
    workload: Workload, dtype: str, size: float, device: str, peers: dict, repeats: int
) -> Outcome:
    X, y = workload.load(size=size)
    classifies = workload.model in (LOGISTIC, LOGISTIC_CV, MANY, SGD_CLASSES, SVC)
    classes = len(np.unique(y)) if classifies else 0
    given = in_form(X, dtype)
    X = given if sparse.issparse(given) else np.asarray(given)
    y = y.astype(int if classes else np.result_type(X.dtype, np.float32))
    params = workload.params(X, y) if callable(workload.params) else workload.params
    objective = partial(objectives.objective, workload.model, params, X, y)

    def wrapped(model: object, theirs: bool) -> object:
        if workload.method == "fit_summary" and not theirs:
            return Summarised(model)
        if workload.curve:
            return Curve(model, in_a_loop=theirs)
        return Search(model) if workload.model.endswith("CV") else model

    def prepare(model: object, data: tuple) -> Callable[[], object]:
        if workload.within:  # find the fewest epochs that come so close
            goal = (1 + workload.within) * objective(
                jaxreg.Ridge(1e-4 * len(X)).fit(X, y)
            )
            for model.max_iter in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
                if objective(model.fit(*data)) <= goal:
                    break
        if "fit" in workload.method:
            return partial(getattr(model, workload.method), *data)
        rows = data[0][: workload.new_rows] if workload.new_rows else data[0]
        return partial(getattr(model.fit(*data), workload.method), rows)

    model = wrapped(ours(workload.model, params), False)
    call = prepare(model, placed("jaxreg", device, given, y))
    jax.clear_caches()
    first_call = once(call)
    entrants = {"jaxreg": ("auto", model, call)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # peers warn that they stop short
        for name, ways in peers.items():
            data = placed(name, device, given, y)
            models = ways(workload.model, params, X, classes).items()
            tried = [
                (solver, (entrant := wrapped(model, True)), prepare(entrant, data))
                for solver, model in models
                if hasattr(model, workload.method)
                and (name == "scikit-learn" or not workload.curve)
                and (name == "statsmodels") == (workload.method == "fit_summary")
            ]
            if tried and name == "skglm":  # it compiles at first
                tried[0][2]()
            if len(tried) > 1:
                tried.sort(key=lambda entrant: trial(entrant[2]))
            if tried:
                entrants[name] = tried[0]
        calls = [each[2] for each in entrants.values()]
        rounds = [list(map(turn, calls))]
        for _ in range(repeats - 1):
            pairs = zip(calls, rounds[0], strict=True)
            rounds.append([took if took > SLOW else turn(call) for call, took in pairs])

    laps, best = {}, objective(entrants["jaxreg"][1])
    for name, seconds in zip(entrants, np.median(rounds, axis=0), strict=True):
        solver, model, _ = entrants[name]
        # Repeated steps on a few rows aim at no optimum.
        excess = 0 if workload.method == "partial_fit" else objective(model) - best
        excess /= best + PERFECT * y.var() + 1e-300
        if isinstance(model, Search | Curve) and abs(excess) < AS_GOOD:
            excess = 0
        if workload.model.startswith("SGD") and -AS_CLOSE < excess < 0:
            excess = 0
        laps[name] = Lap(solver, float(seconds), float(excess))
    return Outcome(workload.name, dtype, workload.goal, first_call, laps)
