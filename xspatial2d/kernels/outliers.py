"""Outlier strengths. With z = (value − mean) / SD over a neighbourhood's valid cells,

    positive = Σ z [z > threshold],    negative = Σ z [z < −threshold].

Both are 0 if the SD is 0 or there are fewer than `min_cells` valid cells. A segment (see `moments`)
is skipped if neither its maximum nor its minimum is an outlier.
"""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.footprint import FootprintRuns
from xspatial2d.kernels.moments import (
    LANES,
    SEGMENT_LENGTH,
    FlatFootprint,
    FlatWindow,
    compute_centred_moments,
    flatten_footprint,
    flatten_rows,
    write_lanes,
)
from xspatial2d.kernels.simd import (
    Vector,
    broadcast_scalar,
    load_vector,
    pack_mask,
    select_lanes,
    store_vector,
)

# A z-score that equals the threshold to within rounding error is not an outlier.
_THRESHOLD_MARGIN = 1 + 1e-9


def compute_row_strengths(values: Array, threshold: float, min_cells: int) -> Array:
    """Return the strengths, (sign, row), of `values` (row, cell). Valid cells must come first."""
    window, footprint = flatten_rows(values)
    out = np.empty((2, 1, len(values)), values.dtype)
    _fill_strengths(
        window, footprint, first_centre=0, threshold=threshold, min_cells=min_cells, out=out, row=0
    )
    return out[:, 0]


@kernel
def compute_sliding_strengths(
    window: FlatWindow, runs: FootprintRuns, threshold: float, min_cells: int, out: Array
) -> None:
    """Write the strengths to `out` (sign, row, column). A missing centre gives NaN."""
    for row in range(len(runs.starts)):
        if runs.cancel_flag[0]:
            return
        _fill_strengths(
            window,
            flatten_footprint(window, runs, row),
            first_centre=(runs.top + row) * window.column_count + runs.left,
            threshold=threshold,
            min_cells=min_cells,
            out=out,
            row=row,
        )


@kernel
def _fill_strengths(
    window: FlatWindow,
    footprint: FlatFootprint,
    first_centre: int,
    threshold: float,
    min_cells: int,
    out: Array,
    row: int,
) -> None:
    """Fill `out[:, row]` for consecutive centres from the flat index `first_centre`."""
    results = np.empty((2, LANES))
    for column in range(0, out.shape[2], LANES):
        if footprint.cancel_flag[0]:
            return
        start = first_centre + column
        count, mean_offset, sd = compute_centred_moments(window, footprint, start)
        positive, negative = _sum_outlier_deviations(
            window,
            footprint,
            start=start,
            mean_offset=mean_offset,
            upper_limit=sd * (threshold * _THRESHOLD_MARGIN),
        )
        is_defined = (count > min_cells - 0.5) & (sd > 0.0)  # vectors have no >=
        nan_if_missing = mean_offset * 0.0
        store_vector(results, 0, select_lanes(is_defined, positive / sd, 0.0) + nan_if_missing)
        store_vector(results, LANES, select_lanes(is_defined, negative / sd, 0.0) + nan_if_missing)
        write_lanes(results, out, row, column)


@inlined
def _sum_outlier_deviations(
    window: FlatWindow,
    footprint: FlatFootprint,
    start: int,
    mean_offset: Vector,
    upper_limit: Vector,
) -> tuple[Vector, Vector]:
    """Return the sums of the deviations from the mean above `upper_limit` and below its negative.

    The lanes are the centres from the flat index `start`, and `mean_offset` is mean − centre.
    """
    centre = load_vector(window.values, start, LANES)
    lower_limit = upper_limit * -1.0
    zeros = broadcast_scalar(0.0, LANES)
    positive = negative = zeros
    for cell_offset in footprint.cell_offsets:
        deviation = _load_deviation(window.values, start + cell_offset, centre, mean_offset)
        positive = select_lanes(deviation > upper_limit, positive + deviation, positive)
        negative = select_lanes(deviation < lower_limit, negative + deviation, negative)
    for segment_offset in footprint.segment_offsets:
        index = start + segment_offset
        max_deviation = _load_deviation(window.segment_maxima, index, centre, mean_offset)
        min_deviation = _load_deviation(window.segment_minima, index, centre, mean_offset)
        has_outlier = (max_deviation > upper_limit) | (min_deviation < lower_limit)
        if pack_mask(has_outlier):
            high_sum = low_sum = zeros
            for offset in range(SEGMENT_LENGTH):
                deviation = _load_deviation(window.values, index + offset, centre, mean_offset)
                high_sum = select_lanes(deviation > upper_limit, high_sum + deviation, high_sum)
                low_sum = select_lanes(deviation < lower_limit, low_sum + deviation, low_sum)
            positive = positive + high_sum
            negative = negative + low_sum
    return positive, negative


@inlined
def _load_deviation(values: Array, index: int, centre: Vector, mean_offset: Vector) -> Vector:
    """Return the vector at `index` minus the mean. Subtracting `centre` first keeps precision."""
    return load_vector(values, index, LANES) - centre - mean_offset
