"""The embedding of features as coordinates: a piecewise linear map of each, then a projection.

Between the knots xₖ and xₖ₊₁ a map is yₖ + sₖ (x − xₖ), and beyond its end knots it is constant.
Adjacent cells have similar values, so a batch of cells evaluates only the few segments it spans.
"""

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.integers import ALL_BITS, WORD_BITS
from xspatial2d.kernels.simd import (
    Vector,
    broadcast_scalar,
    load_vector,
    multiply_add,
    pack_mask,
    select_lanes,
    store_vector,
)

_LANES = WORD_BITS

# The last axis of `segments`.
_X = 0
_Y = 1
_SLOPE = 2


def pack_segments(knots: list[Array]) -> Array:
    """Return (feature, segment, 3), the xₖ, yₖ and sₖ of each feature's `knots` (x or y, knot).

    At least one segment of infinities terminates each feature's segments.
    """
    max_knot_count = max(feature_knots.shape[1] for feature_knots in knots)
    segments = np.full((len(knots), max_knot_count + 1, 3), np.inf)
    for feature, (x, y) in enumerate(knots):
        slopes = np.append(np.diff(y) / np.diff(x), 0)
        segments[feature, : len(x)] = np.column_stack([x, y, slopes])
    return segments


@kernel
def interpolate_rows(segments: Array, feature_matrix: Array, out: Array) -> None:
    """Write to `out` the `numpy.interp` of each row of `feature_matrix` (feature, cell).

    `segments` comes from `pack_segments`.
    """
    feature_count, cell_count = feature_matrix.shape
    buffer = np.empty(_LANES)
    for feature in range(feature_count):
        feature_segments = segments[feature]
        values = feature_matrix[feature]
        results = out[feature]
        first_segment = 0
        for start in range(0, cell_count, _LANES):
            size = min(_LANES, cell_count - start)
            for lane in range(size):
                buffer[lane] = values[uint64(start + lane)]
            buffer[size:] = buffer[0]
            x = load_vector(buffer, 0, _LANES)
            y, first_segment = _interpolate_vector(feature_segments, x, first_segment)
            store_vector(buffer, 0, y)
            for lane in range(size):
                results[uint64(start + lane)] = buffer[lane]


@inlined
def _interpolate_vector(segments: Array, x: Vector, first_segment: int) -> tuple[Vector, int]:
    """Return the map of `x`, and the segment of its minimum, searching from `first_segment`."""
    while first_segment > 0 and pack_mask(x < segments[first_segment, _X]):
        first_segment -= 1
    y = broadcast_scalar(segments[0, _Y], _LANES)
    for segment in range(first_segment, len(segments)):
        is_before = x < segments[segment, _X]
        lanes_before = pack_mask(is_before)
        if lanes_before == ALL_BITS:
            break
        if not lanes_before:
            first_segment = segment
        line = (x - segments[segment, _X]) * segments[segment, _SLOPE] + segments[segment, _Y]
        y = select_lanes(is_before, y, line)
    return y, first_segment


@kernel
def project_onto_axes(axes: Array, feature_matrix: Array) -> Array:
    """Return `axes` (axis, feature) @ `feature_matrix` (feature, cell), in float32.

    Unlike in BLAS, a cell's summation order is independent of its index.
    """
    feature_count, cell_count = feature_matrix.shape
    out = np.empty((len(axes), cell_count), np.float32)
    batch = np.zeros((feature_count, _LANES), np.float32)
    buffer = np.empty(_LANES, np.float32)
    for start in range(0, cell_count, _LANES):
        size = min(_LANES, cell_count - start)
        for feature in range(feature_count):
            for lane in range(size):
                batch[feature, lane] = feature_matrix[feature, uint64(start + lane)]
        for axis in range(len(axes)):
            total = broadcast_scalar(np.float32(0), _LANES)
            for feature in range(feature_count):
                values = load_vector(batch, feature * _LANES, _LANES)
                total = multiply_add(values, axes[axis, feature], total)
            store_vector(buffer, 0, total)
            for lane in range(size):
                out[axis, uint64(start + lane)] = buffer[lane]
    return out
