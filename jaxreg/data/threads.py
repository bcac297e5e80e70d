"""Spreading blocks of rows over the CPU's cores."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


class _Cores:
    """Workers that each get one BLAS thread, which beats a BLAS that splits a block.

    BLAS has one thread count for the process, so concurrent fits share one limit:
    the first sets it and the last restores it.
    """

    def __init__(self) -> None:
        self.blas = ThreadpoolController().select(user_api="blas")
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="jaxreg")
        self.lock = threading.Lock()
        self.users = 0

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Yield the number of workers: as many threads as BLAS was allowed."""
        with self.lock:
            if self.users == 0:
                counts = [library["num_threads"] for library in self.blas.info()]
                self.workers = min(counts, default=os.cpu_count() or 1)
                self.limit = self.blas.limit(limits=1)
            self.users += 1
        try:
            yield self.workers
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.limit.restore_original_limits()


@cache
def _cores(process_id: int) -> _Cores:
    """One for each process, since threads do not survive a fork."""
    return _Cores()


def claim_cores() -> AbstractContextManager[int]:
    return _cores(os.getpid()).claim()


def share_out(work: Callable[[range], T], rows: range, least: int) -> list[T]:
    """Give each worker an equal run of `rows`, and return the results in order.

    Fewer workers are used if their shares would be under `least` rows.
    """
    if len(rows) < 2 * least:
        return [work(rows)]
    # These settings belong to a thread, so each worker needs the caller's.
    x64, device, errors = jax.enable_x64.value, jax.default_device.value, np.geterr()

    def run(share: range) -> T:
        with jax.enable_x64(x64), jax.default_device(device), np.errstate(**errors):
            return work(share)

    with claim_cores() as workers:
        count = min(workers, len(rows) // least)
        cuts = [len(rows) * i // count for i in range(count + 1)]
        first, *rest = (rows[start:stop] for start, stop in pairwise(cuts))
        others = [_cores(os.getpid()).pool.submit(run, share) for share in rest]
        try:
            mine = work(first)
        finally:
            wait(others)
        return [mine, *(other.result() for other in others)]


def chunks(rows: range, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, rows.stop)) for start in rows[::size])
