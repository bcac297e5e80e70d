"""How close the two kinds of pass over X come to what the GPU can do."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.race import once, turn
from jaxreg import losses
from jaxreg.data.device import DeviceDesign
from jaxreg.objective import RowLoss

TURNS = 20  # passes within one program, as in a solve


def seconds(function, *arrays) -> float:
    compiled = jax.jit(function)
    once(lambda: compiled(*arrays))
    return turn(lambda: compiled(*arrays))


def passes(X, y, kind: str):
    data, loss = DeviceDesign.of(X, y, None, True), RowLoss.of(losses.logistic, y)

    def step(_, theta):  # each pass needs the last, so none can be left out
        if kind == "gradient":
            return data.sweep(loss, theta)[3:] / len(X)
        moved = replace(data, shift=theta[:-1])
        return moved.sum(lambda block: block.gram(None)).sum(axis=0) * 1e-12

    return lax.fori_loop(0, TURNS, step, jnp.zeros(data.width))


def measure(dtype: str, size: float) -> list[dict]:
    """Ceilings are measured too: a large elementwise update, and a large product."""
    rows, key = [], jax.random.key(0)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        A = jax.random.normal(key, (int(2**30 * size),), dtype)
        bandwidth = 2 * A.nbytes / seconds(lambda A: A + 1, A)
        A = jax.random.normal(key, (int(8192 * size**0.5),) * 2, dtype)
        flops = 2 * len(A) ** 3 / seconds(lambda A: A @ A, A)
        for n, p in (int(10**6 * size), 100), (int(10**5 * size), 1000):
            X, y = jax.random.normal(key, (n, p), dtype), jnp.arange(n) % 2
            gradient = seconds(partial(passes, kind="gradient"), X, y) / TURNS
            gram = seconds(partial(passes, kind="gram"), X, y) / TURNS
            rows.append(
                {
                    "X": f"{n:,} × {p:,} {dtype}",
                    "gradient, ms": f"{gradient * 1e3:.2f}",
                    "its two reads, share of bandwidth": (
                        f"{2 * X.nbytes / gradient / bandwidth:.0%} "
                        f"of {bandwidth / 1e12:.1f} TB/s"
                    ),
                    "Gram, ms": f"{gram * 1e3:.2f}",
                    "share of FLOPs": (
                        f"{2 * n * p * p / gram / flops:.0%} of {flops / 1e12:.0f} T/s"
                    ),
                }
            )
    return rows
