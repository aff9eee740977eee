"""The memory budget that all concurrent tasks of a process share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dask

from xspatial2d.runtime.cancellation import raise_if_cancelled

_DEFAULT_BUDGET = "2.5 GB"


def get_memory_budget() -> int:
    """Return the budget in bytes, which the Dask setting `xspatial2d.memory` overrides."""
    return dask.utils.parse_bytes(dask.config.get("xspatial2d.memory", _DEFAULT_BUDGET))


class _MemorySemaphore:
    """A semaphore that counts the bytes reserved from the budget."""

    def __init__(self) -> None:
        self._reserved_bytes = 0
        self._condition = threading.Condition()

    @contextmanager
    def reserve_bytes(self, byte_count: int) -> Iterator[None]:
        """Block until `byte_count` fits in the budget. A request above the budget runs alone."""
        with self._condition:
            self._condition.wait_for(lambda: self._can_reserve(byte_count))
            self._reserved_bytes += byte_count
        try:
            raise_if_cancelled()
            yield
        finally:
            with self._condition:
                self._reserved_bytes -= byte_count
                self._condition.notify_all()

    def _can_reserve(self, byte_count: int) -> bool:
        return self._reserved_bytes == 0 or self._reserved_bytes + byte_count <= get_memory_budget()


reserve_memory = _MemorySemaphore().reserve_bytes
