"""The memory budget."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask

from xspatial2d.runtime.memory import reserve_memory


def test_reservations_respect_budget_and_oversized_reservation_runs_alone():
    lock = threading.Lock()
    pair_barrier = threading.Barrier(2, timeout=60)
    active_sizes = []
    observed_totals = []

    def run_task(byte_count):
        with reserve_memory(byte_count):
            with lock:
                active_sizes.append(byte_count)
                observed_totals.append(sum(active_sizes))
            if byte_count == 400:
                pair_barrier.wait()
            with lock:
                active_sizes.remove(byte_count)

    with dask.config.set({"xspatial2d.memory": 1000}), ThreadPoolExecutor(9) as pool:
        list(pool.map(run_task, [400] * 8 + [5000]))
    assert set(observed_totals) == {400, 800, 5000}
