"""The valid cells of a window, sorted by value.

A window is sorted once, and filtering the sorted list orders any rectangle inside it without
another sort. A cell's *position* is the integer `row << column_bits | column`.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.integers import WORD_BITS, clear_lowest_bit, find_lowest_bit
from xspatial2d.kernels.simd import load_vector, pack_mask

# A float32 value leaves this many low bits of a float64 zero.
_FLOAT32_UNUSED_BITS = 29
_SIGN_BIT = -(2**63)
_RADIX_BITS = 12
_RADIX = 1 << _RADIX_BITS
_LANES = WORD_BITS


class SortedWindow(NamedTuple):
    """A window and the order of its valid cells.

    Attributes:
        values: (row, column).
        positions: (rank,), int32. The valid cells, in ascending order of value.
        column_bits: The number of low bits of a position that store its column.
    """

    values: Array
    positions: Array
    column_bits: int


def sort_window(window: Array) -> SortedWindow:
    """Sort the valid cells of `window` (row, column), by keys whose low bits are the position."""
    column_bits = (window.shape[1] - 1).bit_length()
    position_bits = column_bits + window.shape[0].bit_length()
    is_truncated = window.dtype == np.float64 or position_bits > _FLOAT32_UNUSED_BITS
    keys = _build_sort_keys(window, column_bits, position_bits)
    keys = _radix_sort(keys, position_bits if is_truncated else _FLOAT32_UNUSED_BITS)
    positions = keys.astype(np.int32)
    positions &= (1 << position_bits) - 1
    if is_truncated:
        # Positions overwrote low bits of the values. Timsort is fast on the nearly sorted result.
        values = window[positions >> column_bits, positions & ((1 << column_bits) - 1)]
        if (values[1:] < values[:-1]).any():
            positions = positions[np.argsort(values, kind="stable")]
    return SortedWindow(values=window, positions=positions, column_bits=column_bits)


@inlined
def decode_position(position: int, column_bits: int) -> tuple[int, int]:
    """Return the row and column of `position`."""
    return position >> column_bits, position & ((1 << column_bits) - 1)


@kernel
def _build_sort_keys(window: Array, column_bits: int, position_bits: int) -> Array:
    """Return a key for each valid cell: the high bits of its value, then its position."""
    keys = np.empty(window.size, np.int64)
    count = 0
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            value = window[row, column]
            bits = np.float64(value).view(np.int64)
            # Inverting all bits of a negative float, or the sign bit of a positive one, gives an
            # unsigned integer in the same order.
            ordered_bits = bits ^ ((bits >> 63) | _SIGN_BIT)
            high_bits = (ordered_bits >> position_bits) << position_bits
            position = (row << column_bits) | column
            keys[uint64(count)] = high_bits | position
            count += int(not np.isnan(value))
    return keys[:count]


@kernel
def _radix_sort(keys: Array, lowest_bit: int) -> Array:
    """Return `keys` stably sorted as unsigned, by the bits from `lowest_bit`. Overwrites `keys`.

    NumPy's sort is four times slower on some AMD processors.
    """
    buffer = np.empty_like(keys)
    for shift in range(lowest_bit, WORD_BITS, _RADIX_BITS):
        bucket_offsets = np.zeros(_RADIX, np.uint32)
        for key in keys:
            bucket_offsets[_extract_digit(key, shift)] += 1
        total = 0
        for bucket in range(_RADIX):
            bucket_size = bucket_offsets[bucket]
            bucket_offsets[bucket] = total
            total += bucket_size
        for key in keys:
            digit = _extract_digit(key, shift)
            buffer[bucket_offsets[digit]] = key
            bucket_offsets[digit] += 1
        keys, buffer = buffer, keys
    return keys


@inlined
def _extract_digit(key: int, shift: int) -> uint64:
    """Return the `_RADIX_BITS` bits of `key` from bit `shift`."""
    return (uint64(key) >> uint64(shift)) & uint64(_RADIX - 1)


@kernel
def select_rectangle(
    positions: Array, column_bits: int, top: int, left: int, height: int, width: int
) -> Array:
    """Return the `positions` in the `height` × `width` rectangle at (`top`, `left`), in order."""
    selected = np.empty(min(len(positions), height * width), np.int32)
    # The last, partial vector is padded with −1, which is outside every rectangle.
    tail_start = len(positions) // _LANES * _LANES
    tail = np.empty(_LANES, np.int32)
    for lane in range(_LANES):
        tail[lane] = positions[tail_start + lane] if tail_start + lane < len(positions) else -1
    start_position = top << column_bits
    stop_position = (top + height) << column_bits
    count = 0
    for start in range(0, tail_start + 1, _LANES):
        if start < tail_start:
            batch = load_vector(positions, start, _LANES)
        else:
            batch = load_vector(tail, 0, _LANES)
        columns = batch & ((1 << column_bits) - 1)
        is_in_rows = (batch > start_position - 1) & (batch < stop_position)
        is_in_columns = (columns > left - 1) & (columns < left + width)
        matches = pack_mask(is_in_rows & is_in_columns)
        while matches:
            selected[uint64(count)] = positions[uint64(start + find_lowest_bit(matches))]
            matches = clear_lowest_bit(matches)
            count += 1
    return selected[:count]
