"""The decorators that compile kernels, and the conventions that kernels follow.

Kernels are serial and release the GIL; Dask supplies the threads. They do not check bounds.
Numba's cache detects changes only in a function's own file, so run `make clean` after editing a
helper that other modules inline.

- Write no comprehension in a kernel: Numba then drops writes to the arrays of a named tuple.
- `array[uint64(index)]` marks a non-negative index, which removes Numba's wraparound test.
- `int(condition)` is 0 or 1. It replaces a branch that the processor could not predict.
"""

from collections.abc import Callable
from contextlib import suppress

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher


class _OptionalCache(FunctionCache):
    """Numba's disk cache, except that a failed write, as on a full disk, is not an error."""

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            # Numba writes its index first, which may now point to an older version's code.
            with suppress(OSError):
                self.flush()


def _create_decorator(**options: bool) -> Callable[[Callable[..., object]], Dispatcher]:
    """Return a caching `numba.njit` decorator with the additional `options`."""

    def compile_function(function: Callable[..., object]) -> Dispatcher:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no cache directory is writable
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return compile_function


kernel = _create_decorator()

# For helpers in hot loops, called from kernels only. They allocate nothing, so they can skip
# the atomic reference counting of their array arguments.
inlined = _create_decorator(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
