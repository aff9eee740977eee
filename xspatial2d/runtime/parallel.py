"""Parallel maps over threads and processes."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController

from xspatial2d.runtime.memory import get_memory_budget
from xspatial2d.runtime.progress import create_progress_bar

# A process started by `multiprocessing` cannot exit until its idle workers have.
_IDLE_WORKER_TIMEOUT_SECONDS = 10


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context in which BLAS is single-threaded."""
    return _get_blas_controller().limit(limits=1)


@cache
def _get_blas_controller() -> ThreadpoolController:
    # SciPy bundles a second BLAS library, which the controller finds only once it is loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


def count_workers(task_bytes: int) -> int:
    """Return how many tasks of `task_bytes` each can run at once, given the cores and budget."""
    max_tasks_in_budget = get_memory_budget() // max(task_bytes, 1)
    return max(1, min(joblib.cpu_count(), max_tasks_in_budget))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str, task_bytes: int = 0
) -> list[Result]:
    """Map a `function` that releases the GIL over `items`. Each call needs `task_bytes`."""
    pool = ThreadPoolExecutor(count_workers(task_bytes))
    try:
        with limit_blas_threads():
            return list(create_progress_bar(description, len(items), pool.map(function, items)))
    finally:
        # Not waiting lets Ctrl-C return immediately.
        pool.shutdown(wait=False, cancel_futures=True)


def map_in_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    task_bytes: int = 0,
    *,
    max_serial_seconds: float = 4.0,
) -> list[Result]:
    """Map a `function` that may hold the GIL, such as an estimator's fit, over `items`.

    Worker processes must first import their libraries, so the calls start in this process. The
    remaining items move to workers once their estimated time exceeds `max_serial_seconds`.
    Each call needs `task_bytes` of the memory budget.
    """
    results: list[Result] = []
    with create_progress_bar(description, len(items)) as progress:
        for item in items:
            start_time = time.perf_counter()
            results.append(function(item))
            progress.update()
            remaining_count = len(items) - len(results)
            remaining_seconds = (time.perf_counter() - start_time) * remaining_count
            if remaining_count > 1 and remaining_seconds > max_serial_seconds:
                break
        remaining_items = items[len(results) :]
        if remaining_items:
            for result in _map_in_workers(function, remaining_items, count_workers(task_bytes)):
                results.append(result)
                progress.update()
    return results


def _map_in_workers[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    pool = joblib.Parallel(
        n_jobs=worker_count,
        return_as="generator",
        max_nbytes=None,
        idle_worker_timeout=_IDLE_WORKER_TIMEOUT_SECONDS,
    )
    return pool(joblib.delayed(function)(item) for item in items)
