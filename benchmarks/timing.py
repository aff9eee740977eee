"""Measurement of wall time and peak memory."""

import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import dask
from threadpoolctl import threadpool_limits


def time_once(function):
    """Return the seconds that one call of `function` takes."""
    return _time_call(function)[0]


def time_best(function, duration=3.0):
    """Return the minimum time of one warm-up call and repeats that total `duration` seconds."""
    times = [time_once(function), time_once(function)]
    while sum(times[1:]) < duration:
        times.append(time_once(function))
    return min(times)


def time_against_peer(function, peer, *, check=None, run_count=1, warm_up=None):
    """Return the minimum times of `function` and `peer` over `run_count` alternating runs.

    `warm_up`, or else one more call of `function`, compiles the kernels first.
    `check(result, peer_result)` asserts that both computed the same thing.
    """
    (warm_up or function)()
    times = []
    peer_times = []
    for _ in range(run_count):
        result = peer_result = None  # Frees the previous run's arrays before the next allocation.
        seconds, result = _time_call(function)
        times.append(seconds)
        seconds, peer_result = _time_call(peer)
        peer_times.append(seconds)
    if check is not None:
        check(result, peer_result)
    return min(times), min(peer_times)


def _time_call(function):
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


@contextmanager
def limit_cores(core_count):
    """Pin every thread of this process to `core_count` cores, and resize the thread pools."""
    available_cores = sorted(os.sched_getaffinity(0))
    _set_affinity(available_cores[:core_count])
    try:
        with (
            threadpool_limits(core_count),
            dask.config.set(scheduler="threads", num_workers=core_count),
        ):
            yield
    finally:
        _set_affinity(available_cores)


def _set_affinity(cores):
    for thread_id in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread_id), cores)


def run_in_new_process(function, *args):
    """Return `function(*args)` and the peak resident memory, in GB, of the process that ran it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_peak_memory, function, *args).result()


def _measure_peak_memory(function, *args):
    warnings.simplefilter("ignore")
    result = function(*args)
    status_lines = Path("/proc/self/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in status_lines)
    peak_kibibytes = int(status["VmHWM"].split()[0])
    return result, peak_kibibytes * 1024 / 1e9
