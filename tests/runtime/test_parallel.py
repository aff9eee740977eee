"""Parallel maps."""

import math
import os
import threading

import dask
import joblib

from xspatial2d.runtime.parallel import count_workers, map_in_processes, map_in_threads


def test_memory_budget_limits_thread_count(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    with dask.config.set({"xspatial2d.memory": "3 GB"}):
        thread_ids = map_in_threads(lambda _: threading.get_ident(), range(500), "", 10**9)
    assert len(set(thread_ids)) <= 3
    assert count_workers(8 * 10**8) == 3


def test_worker_processes_return_same_results_as_serial_map(monkeypatch):
    # With one core, joblib would start no worker.
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)

    def compute_root(number):
        return os.getpid(), math.sqrt(number)

    serial = map_in_processes(compute_root, range(8), "", max_serial_seconds=math.inf)
    parallel = map_in_processes(compute_root, range(8), "", max_serial_seconds=0)

    serial_pids, serial_roots = zip(*serial, strict=True)
    parallel_pids, parallel_roots = zip(*parallel, strict=True)
    assert set(serial_pids) == {os.getpid()}
    # The first item always runs in this process, to be timed.
    assert parallel_pids[0] == os.getpid()
    assert os.getpid() not in parallel_pids[1:]
    assert parallel_roots == serial_roots == tuple(map(math.sqrt, range(8)))
