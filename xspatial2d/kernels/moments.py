"""The mean and sample standard deviation (SD) of a neighbourhood.

With d the differences of its n valid cells from its centre cell c,

    mean = c + Σd / n,    variance = (Σd² − (Σd)² / n) / (n − 1).

So neither a large offset nor a spike just outside the footprint costs any precision. Adjacent
centres share a SIMD vector, and each lane sums its cells in a fixed order.

Each run of a footprint is split into *segments* of `SEGMENT_LENGTH` cells, whose summaries are
precomputed, and a remainder of single cells. A segment of m valid cells with mean μ and sum of
squared deviations S adds m(μ − c) to Σd, and S + m(μ − c)² to Σd².
"""

from typing import NamedTuple

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.footprint import FootprintRuns
from xspatial2d.kernels.simd import (
    Vector,
    broadcast_scalar,
    compute_sqrt,
    load_vector,
    select_lanes,
    store_vector,
)

LANES = 16
SEGMENT_LENGTH = 16
_SEGMENT_OFFSETS = np.arange(SEGMENT_LENGTH)


class FlatWindow(NamedTuple):
    """A flattened float64 window, and a summary of the segment that starts at each cell.

    The arrays are (cell,), padded so that a vector can be loaded from the last cell.
    """

    values: Array
    column_count: int
    segment_counts: Array  # m
    segment_means: Array  # μ
    segment_squares: Array  # S
    segment_maxima: Array
    segment_minima: Array


class FlatFootprint(NamedTuple):
    """A footprint as offsets from its centre in a `FlatWindow`."""

    segment_offsets: Array  # (segment,)
    cell_offsets: Array  # (single cell,)
    cancel_flag: Array  # as in `FootprintRuns`


def flatten_window(window: Array, *, with_segments: bool = True) -> FlatWindow:
    """Flatten `window` (row, column). Without `with_segments`, the summaries are empty."""
    padded_size = window.size + 2 * LANES
    values = np.zeros(padded_size + SEGMENT_LENGTH)
    values[: window.size].reshape(window.shape)[:] = window
    counts, means, squares, maxima, minima = np.empty((5, padded_size if with_segments else 0))
    flat_window = FlatWindow(
        values=values,
        column_count=window.shape[1],
        segment_counts=counts,
        segment_means=means,
        segment_squares=squares,
        segment_maxima=maxima,
        segment_minima=minima,
    )
    _summarise_segments(flat_window)
    return flat_window


@kernel
def _summarise_segments(window: FlatWindow) -> None:
    """Fill the segment summaries of `window`. Differences are taken from a segment's maximum."""
    for start in range(0, len(window.segment_means) - LANES + 1, LANES):
        maximum = broadcast_scalar(-np.inf, LANES)
        minimum = broadcast_scalar(np.inf, LANES)
        for offset in range(SEGMENT_LENGTH):
            value = load_vector(window.values, start + offset, LANES)
            maximum = select_lanes(value > maximum, value, maximum)
            minimum = select_lanes(value < minimum, value, minimum)
        count, total, squares = _sum_differences(window.values, start, _SEGMENT_OFFSETS, maximum)
        has_cells = count > 0.0
        mean_offset = select_lanes(has_cells, total / count, 0.0)
        mean = select_lanes(has_cells, maximum + mean_offset, 0.0)
        store_vector(window.segment_counts, start, count)
        store_vector(window.segment_means, start, mean)
        store_vector(window.segment_squares, start, squares - total * mean_offset)
        store_vector(window.segment_maxima, start, maximum)
        store_vector(window.segment_minima, start, minimum)


def flatten_rows(values: Array) -> tuple[FlatWindow, FlatFootprint]:
    """Return a window and a footprint in which centre i has the neighbourhood `values[i]`.

    `values` is (row, cell). A row's first cell is its centre, so valid cells must come first.
    """
    row_count, cell_count = values.shape
    footprint = FlatFootprint(
        segment_offsets=np.empty(0, np.int64),
        cell_offsets=np.arange(cell_count) * row_count,
        cancel_flag=np.zeros(1, bool),
    )
    return flatten_window(values.T, with_segments=False), footprint


@kernel
def flatten_footprint(window: FlatWindow, runs: FootprintRuns, row: int) -> FlatFootprint:
    """Return the footprint of the centres in `row` of `runs`, as offsets in `window`."""
    run_count = runs.starts.shape[1]
    run_lengths = runs.stops[row] - runs.starts[row]
    segment_offsets = np.empty((run_lengths // SEGMENT_LENGTH).sum(), np.int64)
    cell_offsets = np.empty((run_lengths % SEGMENT_LENGTH).sum(), np.int64)
    segment_count = 0
    cell_count = 0
    for run in range(run_count):
        start = (run - run_count // 2) * window.column_count + runs.starts[row, run]
        full_segments = run_lengths[run] // SEGMENT_LENGTH
        for segment in range(full_segments):
            segment_offsets[segment_count] = start + segment * SEGMENT_LENGTH
            segment_count += 1
        for cell in range(full_segments * SEGMENT_LENGTH, run_lengths[run]):
            cell_offsets[cell_count] = start + cell
            cell_count += 1
    return FlatFootprint(segment_offsets, cell_offsets, runs.cancel_flag)


def compute_row_moments(values: Array) -> Array:
    """Return the mean and SD, (2, row), of `values` (row, cell). Valid cells must come first."""
    window, footprint = flatten_rows(values)
    out = np.empty((2, 1, len(values)), values.dtype)
    _fill_moments(window, footprint, first_centre=0, out=out, row=0)
    return out[:, 0]


@kernel
def compute_sliding_moments(window: FlatWindow, runs: FootprintRuns, out: Array) -> None:
    """Write the mean and SD to `out` (2, row, column). A missing centre gives NaN."""
    for row in range(len(runs.starts)):
        if runs.cancel_flag[0]:
            return
        footprint = flatten_footprint(window, runs, row)
        first_centre = (runs.top + row) * window.column_count + runs.left
        _fill_moments(window, footprint, first_centre=first_centre, out=out, row=row)


@kernel
def _fill_moments(
    window: FlatWindow, footprint: FlatFootprint, first_centre: int, out: Array, row: int
) -> None:
    """Fill `out[:, row]` for consecutive centres from the flat index `first_centre`."""
    results = np.empty((2, LANES))
    for column in range(0, out.shape[2], LANES):
        if footprint.cancel_flag[0]:
            return
        start = first_centre + column
        count, mean_offset, sd = compute_centred_moments(window, footprint, start)
        nan_if_missing = mean_offset * 0.0
        store_vector(results, 0, load_vector(window.values, start, LANES) + mean_offset)
        store_vector(results, LANES, select_lanes(count > 1.0, sd, 0.0) + nan_if_missing)
        write_lanes(results, out, row, column)


@inlined
def compute_centred_moments(
    window: FlatWindow, footprint: FlatFootprint, start: int
) -> tuple[Vector, Vector, Vector]:
    """Return n, the mean minus the centre, and the SD, for `LANES` centres from `start`.

    The mean is NaN where the centre is missing.
    """
    centre = load_vector(window.values, start, LANES)
    count, total, squares = _sum_differences(window.values, start, footprint.cell_offsets, centre)
    for i in range(len(footprint.segment_offsets)):
        index = start + footprint.segment_offsets[i]
        segment_count = load_vector(window.segment_counts, index, LANES)
        difference = load_vector(window.segment_means, index, LANES) - centre
        segment_squares = load_vector(window.segment_squares, index, LANES)
        count = count + segment_count
        total = total + segment_count * difference
        squares = squares + (segment_squares + segment_count * difference * difference)
    variance = (squares - total * total / count) / (count - 1.0)
    return count, total / count, compute_sqrt(variance)


@inlined
def _sum_differences(
    values: Array, start: int, offsets: Array, centre: Vector
) -> tuple[Vector, Vector, Vector]:
    """Return n, Σd and Σd² over the vectors at `start + offsets`, with d = value − `centre`."""
    count = total = squares = broadcast_scalar(0.0, LANES)
    for i in range(len(offsets)):
        difference = load_vector(values, start + offsets[i], LANES) - centre
        is_valid = difference == difference  # false for NaN
        difference = select_lanes(is_valid, difference, 0.0)
        count = select_lanes(is_valid, count + 1.0, count)
        total = total + difference
        squares = squares + difference * difference
    return count, total, squares


@inlined
def write_lanes(results: Array, out: Array, row: int, column: int) -> None:
    """Copy `results` (label, lane) to `out[:, row, column:]`, dropping lanes past its end."""
    for label in range(len(results)):
        for lane in range(min(LANES, out.shape[2] - column)):
            value = results[label, lane]
            # Arithmetic gives NaNs of either sign, which would make files depend on their tiling.
            out[label, row, column + lane] = np.nan if np.isnan(value) else value
