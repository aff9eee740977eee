"""Cancellation of tasks in worker threads when the interpreter exits."""

import threading
from functools import cache

import numpy as np

from xspatial2d.arrays import Array

# Ctrl-C interrupts only the main thread, and Python joins the other threads before it exits.
# They therefore poll a flag that is set at shutdown. The main thread's flag is never set.
_WORKER_CANCEL_FLAG = np.zeros(1, bool)
_MAIN_CANCEL_FLAG = np.zeros(1, bool)


def get_cancel_flag() -> Array:
    """Return the (1,) flag that a long kernel polls. Call `raise_if_cancelled` after the kernel."""
    if threading.current_thread() is threading.main_thread():
        return _MAIN_CANCEL_FLAG
    _register_exit_hook()
    return _WORKER_CANCEL_FLAG


def raise_if_cancelled() -> None:
    """Raise `RuntimeError` in a worker thread if the interpreter is shutting down."""
    if get_cancel_flag()[0]:
        raise RuntimeError("The task was cancelled because Python is exiting.")


@cache
def _register_exit_hook() -> None:
    """Arrange for the workers' flag to be set at shutdown. Registering twice is harmless."""
    try:
        # This private hook runs before Python joins the threads, and `atexit` only afterwards.
        threading._register_atexit(_WORKER_CANCEL_FLAG.fill, True)  # type: ignore[attr-defined]  # noqa: FBT003
    except RuntimeError:
        # Shutdown has already begun.
        _WORKER_CANCEL_FLAG[0] = True
