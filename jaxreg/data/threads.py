"""Spreading blocks of rows over the CPU's cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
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
                self.workers = min(counts, default=1)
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


def share_out(work: Callable[[Sequence[S]], T], tasks: Sequence[S]) -> list[T]:
    """Give each worker one run of `tasks`, and return their results in order."""
    if len(tasks) == 1:
        return [work(tasks)]
    # These settings belong to a thread, so each worker needs the caller's.
    x64, device, errors = jax.enable_x64.value, jax.default_device.value, np.geterr()

    def run(share: Sequence[S]) -> T:
        with jax.enable_x64(x64), jax.default_device(device), np.errstate(**errors):
            return work(share)

    with claim_cores() as workers:
        count = min(workers, len(tasks))
        cuts = [len(tasks) * i // count for i in range(count + 1)]
        first, *rest = (tasks[cuts[i] : cuts[i + 1]] for i in range(count))
        others = [_cores(os.getpid()).pool.submit(run, share) for share in rest]
        try:
            mine = work(first)
        finally:
            wait(others)
        return [mine, *(other.result() for other in others)]
