"""Timing one workload: rivals in turn, warm, by the median."""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

import jaxreg
from benchmarks.workloads import LOGISTIC, Workload, objective

SHORTEST_TURN = 0.2  # seconds; quicker calls are repeated to fill it
REST = 0.15  # seconds for the last rival's threads to stop spinning
SAME_OPTIMUM = 1e-6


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


def placed(name: str, device: str, *arrays: np.ndarray) -> tuple:
    """On a GPU, the libraries that can use it find the data already there."""
    if device == "gpu" and name == "jaxreg":
        with jax.enable_x64(True):
            return jax.block_until_ready(jax.device_put(arrays))
    if name == "PyTorch":
        import torch

        return tuple(torch.tensor(each, device="cuda") for each in arrays)
    return arrays


def race(
    workload: Workload, dtype: str, size: float, device: str, peers: dict, repeats: int
) -> Outcome:
    X, y = workload.load(size=size)
    classes = len(np.unique(y)) if workload.model == LOGISTIC else 0
    X, y = X.astype(dtype), y.astype(int if classes else dtype)

    def prepare(model: object, data: tuple) -> Callable[[], object]:
        if workload.method == "fit":
            return partial(model.fit, *data)
        return partial(getattr(model.fit(*data), workload.method), data[0])

    ours = getattr(jaxreg, workload.model)()
    jax.clear_caches()
    call = prepare(ours, placed("jaxreg", device, X, y))
    first_call = once(call)
    entrants = {"jaxreg": ("auto", ours, call)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # peers warn that they stop short
        for name, ways in peers.items():
            data = placed(name, device, X, y)
            tried = [
                (solver, model, prepare(model, data))
                for solver, model in ways(workload.model, X.shape, classes).items()
                if hasattr(model, workload.method)
            ]
            for _, _, call in tried:
                call()
            if tried:
                entrants[name] = min(tried, key=lambda entrant: turn(entrant[2]))
        rounds = [[turn(each[2]) for each in entrants.values()] for _ in range(repeats)]

    laps, best = {}, objective(workload.model, X, y, ours.coef_, ours.intercept_)
    for name, seconds in zip(entrants, np.median(rounds, axis=0), strict=True):
        solver, model, _ = entrants[name]
        value = objective(workload.model, X, y, model.coef_, model.intercept_)
        laps[name] = Lap(solver, float(seconds), float(value / best - 1))
    return Outcome(workload.name, dtype, workload.goal, first_call, laps)
