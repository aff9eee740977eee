"""Run-length encoded footprints: one run of columns for each row of a neighbourhood."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import kernel


class FootprintRuns(NamedTuple):
    """The footprints of a rectangle of centre cells, in a window that contains all their cells.

    Attributes:
        top: The window row of the first centre.
        left: The window column of the first centre.
        width: The number of centres in each row.
        starts: (centre row, run). Each run's first column, relative to the centre. Runs are
            consecutive rows of the window, and the middle run passes through the centre.
        stops: (centre row, run). Each run's exclusive end, relative to the centre.
        cancel_flag: (1,). Once it is set, a kernel returns at the next row.
    """

    top: int
    left: int
    width: int
    starts: Array
    stops: Array
    cancel_flag: Array


def is_within_halo(starts: Array, stops: Array, halo_rows: int, halo_columns: int) -> bool:
    """Return whether all runs fit in the halo. Kernels do not check bounds, so callers must."""
    row_radius = starts.shape[1] // 2
    column_radius = max(-starts.min(), stops.max() - 1)
    return row_radius <= halo_rows and column_radius <= halo_columns


@kernel
def gather_runs(
    window: Array, rows: Array, columns: Array, starts: Array, stops: Array, out: Array
) -> None:
    """Write to `out[i]` the valid cells of the footprint at (`rows[i]`, `columns[i]`), then NaN.

    `window` is (row, column), `starts` and `stops` are (centre, run), and `out` is (centre, cell).
    """
    row_radius = starts.shape[1] // 2
    for i in range(len(rows)):
        count = 0
        for run in range(starts.shape[1]):
            for column in range(columns[i] + starts[i, run], columns[i] + stops[i, run]):
                value = window[uint64(rows[i] + run - row_radius), uint64(column)]
                out[i, uint64(count)] = value
                count += int(not np.isnan(value))
        for index in range(count, out.shape[1]):
            out[i, index] = np.nan
