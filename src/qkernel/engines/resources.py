"""Threads and memory."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from qkernel.checks import check_count
from qkernel.engines.limits import number_in_environment, room_within_limits
from qkernel.storage import format_bytes

Task = TypeVar("Task")

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Starting a thread costs about as much as this many operations.
_WORK_PER_THREAD = 2_000_000
# On products this small, setting BLAS's limit takes longer than they do, and changes nothing.
_BLAS_STAYS_SERIAL = 2**17
SURELY_AVAILABLE = 2**25
"""Asking the system for its free memory takes longer than a job of this many bytes."""

_cpu_count = cache(joblib.cpu_count)
_thread_pools = cache(ThreadpoolController)
_blas_limit = threading.Lock()


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`. Unset, it is every core that the usual variables allow."""
    if n_jobs is None:
        limits = filter(None, map(number_in_environment, _THREAD_VARIABLES))
        return min([_cpu_count(), *limits])
    if n_jobs == 0 or check_count("n_jobs", n_jobs, least=-sys.maxsize) > 0:
        return check_count("n_jobs", n_jobs)
    return max(1, _cpu_count() + 1 + n_jobs)


def threads_worth_starting(work: float, most: int) -> int:
    return max(1, min(most, int(work // _WORK_PER_THREAD)))


def run_tasks(
    make_worker: Callable[[], Callable[[Task], None]], tasks: Sequence[Task], n_threads: int
) -> None:
    """Share out tasks that release the GIL. Each thread makes its own worker."""
    queue = iter(tasks)

    def drain() -> None:
        try:
            work = make_worker()
            for task in queue:
                work(task)
        finally:  # after an error or Ctrl-C, leave the other threads nothing to start
            for _ in queue:
                pass

    n_helpers = min(n_threads, len(tasks)) - 1
    if n_helpers < 1:
        return drain()
    with ThreadPoolExecutor(n_helpers) as pool:
        helpers = [pool.submit(drain) for _ in range(n_helpers)]
        drain()
    for helper in helpers:
        helper.result()


@contextmanager
def single_threaded_blas(multiplications: int) -> Iterator[None]:
    """Keep BLAS's own pool from fighting our threads."""
    # The limit is process-wide: a second caller would take it for the value to restore.
    if multiplications < _BLAS_STAYS_SERIAL or not _blas_limit.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_limit.release()


def available_memory() -> int:
    """Bytes that this process may still take, within the limits of its shell, container and job."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += room_within_limits()
    return max(0, min(room))


def require_memory(needed: int, available: int, purpose: str, way_out: str) -> None:
    if needed > available:
        raise MemoryError(
            f"{purpose} needs {format_bytes(needed)}, but {format_bytes(available)} is "
            f"available; {way_out}"
        )


def fits_in_memory(needed: int) -> bool:
    return needed <= SURELY_AVAILABLE or needed <= available_memory()


def require_free(needed: int, purpose: str, way_out: str) -> None:
    if needed > SURELY_AVAILABLE:
        require_memory(needed, available_memory(), purpose, way_out)


def require_matrices(count: int, n_rows: int, purpose: str) -> None:
    """Refuse work that holds this many square matrices at once, unless they fit."""
    require_free(8 * count * n_rows**2, f"{purpose} on {n_rows} rows", "use fewer rows")
