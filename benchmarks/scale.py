"""How time and memory grow with rows, features and devices, and from a file."""

import argparse
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import psutil
from scipy import sparse
from tqdm import tqdm

import jaxreg
from benchmarks.workloads import synthetic

BATCH_ROWS = 100_000
MODELS = {"ridge": jaxreg.Ridge, "logistic": jaxreg.LogisticRegression}


def streamed(rows: int) -> tuple:
    """20 columns, generated on the fly by shifting one batch."""
    X, y = synthetic(BATCH_ROWS, 20, 2)
    shifts = np.linspace(0, 1, rows // BATCH_ROWS, dtype=X.dtype)
    return (jaxreg.Batches(lambda: ((X + shift, y) for shift in shifts)),)


def wide(features: int) -> tuple:
    """400,000 sparse rows with 2 million entries."""
    rng, n = np.random.default_rng(0), 400_000
    X = sparse.random_array((n, features), density=5 / features, format="csr", rng=rng)
    return X, X @ rng.normal(size=features) + rng.logistic(size=n) > 0


def sharded(devices: int) -> tuple:
    """1,000,000 x 50, on so many GPUs or else simulated CPU devices."""
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_cuda_visible_devices", ",".join(map(str, range(devices))))
    return jaxreg.spread(*synthetic(10**6, 50, 2))


def stored(folder: str, mode: str | None) -> tuple:
    return np.load(f"{folder}/X.npy", mode), np.load(f"{folder}/y.npy")


def store(folder: str, rows: int) -> None:
    X = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", float, (rows, 100))
    batch, y = synthetic(BATCH_ROWS, 100, 2)
    for i, part in enumerate(np.split(X, rows // BATCH_ROWS)):
        part[:] = batch + i / 100
    np.save(f"{folder}/y.npy", np.resize(y, rows))


def measure(load: partial, model: str) -> tuple[float, float]:
    """Return the seconds of a warm fit, and the peak GB, less any mapped file."""
    data, seconds = load(), []
    while len(seconds) < 3 and sum(seconds) < 10:
        start = time.perf_counter()
        MODELS[model]().fit(*data)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return min(seconds), (peak - psutil.Process().memory_info().shared) / 1e9


def alone(function, *arguments):
    """A new process has a peak of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    from matplotlib.figure import Figure

    from benchmarks import report

    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--write", action="store_true", help="update the docs")
    options, rows = parser.parse_args(), []
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    series = {
        "streamed rows": (streamed, [10**6, 10**7, 10**8]),
        "sparse features": (wide, [4000, 40_000, 400_000]),
        "devices": (sharded, options.devices),
    }

    def run(name: str, load: partial) -> list[tuple[float, float]]:
        found = [alone(measure, load, model) for model in MODELS]
        rows.append({"data": name})
        for model, (seconds, peak) in zip(MODELS, found, strict=True):
            rows[-1][f"{model}, s"] = report.rounded(seconds)
            rows[-1][f"{model}, GB"] = f"{peak:.2f}"
        return found

    figure = Figure((10, 5), layout="constrained")
    panels = figure.subplots(2, len(series), sharex="col").T
    for (name, (load, sizes)), pair in zip(series.items(), panels, strict=True):
        found = np.array(
            [run(f"{name}: {n:,}", partial(load, n)) for n in tqdm(sizes, name)]
        )
        pair[0].loglog(sizes, found[..., 0], "o-", label=list(MODELS))
        pair[1].semilogx(sizes, found[..., 1], "o-")
        pair[0].set(ylabel="seconds")
        pair[1].set(xlabel=name, ylabel="peak GB", ylim=0)
        pair[1].set_xticks(sizes, [f"{n:,}" for n in sizes])
        pair[1].minorticks_off()
    panels[0, 0].legend()
    with TemporaryDirectory() as folder:
        alone(store, folder, 5 * 10**6)
        run("4 GB in memory", partial(stored, folder, None))
        run("4 GB memory-mapped", partial(stored, folder, "r"))
    print(text := f"{report.setting('cpu', [])}\n\n{report.markdown(rows)}")
    if options.write:
        figure.savefig(Path(report.PAGE).with_name("scale.png"), dpi=100)
        report.write("scale", f"{text}\n\n![Time and memory](scale.png)")


if __name__ == "__main__":
    main()
