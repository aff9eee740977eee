"""Class shares: the number of a class's cells in a neighbourhood, divided by its valid cells.

Cells are counted in a histogram with a bin for each of the requested class `codes`, then a bin for
all other classes, then a bin for missing cells.
"""

import numpy as np
import pandas as pd
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import kernel
from xspatial2d.kernels.footprint import FootprintRuns


def compute_sliding_shares(window: Array, runs: FootprintRuns, codes: Array, out: Array) -> None:
    """Write the shares in `window` to `out` (class, row, column). A missing centre gives NaN."""
    _fill_sliding_shares(_assign_bins(window, codes), runs, out)


def compute_row_shares(values: Array, codes: Array) -> Array:
    """Return the shares, (class, row), in `values` (row, cell); NaN if no cell is valid."""
    out = np.empty((len(values), len(codes)), values.dtype)
    _fill_row_shares(_assign_bins(values, codes), out)
    return out.T


def _assign_bins(values: Array, codes: Array) -> Array:
    """Return the histogram bin of each of `values`. The bin of a NaN in `codes` stays empty."""
    other_bin = len(codes)
    missing_bin = len(codes) + 1
    class_bins = np.flatnonzero(~np.isnan(codes))
    lookup = pd.Index(np.append(codes[class_bins], np.nan), values.dtype)
    # A value that is not in `lookup` has the index −1, which selects `other_bin`.
    bins = np.append(class_bins, [missing_bin, other_bin]).astype(np.uint32)
    return bins[lookup.get_indexer(values.ravel())].reshape(values.shape)


@kernel
def _fill_row_shares(bins: Array, out: Array) -> None:
    """Write to `out` (row, class) the shares in each row of `bins` (row, cell)."""
    class_count = out.shape[1]
    missing_bin = class_count + 1
    histogram = np.empty(missing_bin + 1, np.int64)
    for row in range(len(bins)):
        histogram[:] = 0
        for cell_bin in bins[row]:
            histogram[cell_bin] += 1
        valid_count = bins.shape[1] - histogram[missing_bin]
        for class_bin in range(class_count):
            out[row, class_bin] = histogram[class_bin] / valid_count


@kernel
def _fill_sliding_shares(bins: Array, runs: FootprintRuns, out: Array) -> None:
    """Write to `out` (class, row, column) the shares in each footprint of `bins` (row, column).

    Moving one column to the right removes one cell of each run from the histogram, and adds one.
    """
    class_count = len(out)
    missing_bin = class_count + 1
    run_count = runs.starts.shape[1]
    for i in range(len(runs.starts)):
        if runs.cancel_flag[0]:
            return
        histogram = np.zeros(missing_bin + 1, np.int64)
        top = runs.top + i - run_count // 2
        cell_count = 0
        for run in range(run_count):
            for offset in range(runs.starts[i, run], runs.stops[i, run]):
                histogram[bins[top + run, runs.left + offset]] += 1
                cell_count += 1
        for j in range(runs.width):
            column = runs.left + j
            if j > 0:
                for run in range(run_count):
                    removed_bin = bins[uint64(top + run), uint64(column - 1 + runs.starts[i, run])]
                    added_bin = bins[uint64(top + run), uint64(column - 1 + runs.stops[i, run])]
                    if removed_bin != added_bin:
                        histogram[removed_bin] -= 1
                        histogram[added_bin] += 1
            is_missing = bins[runs.top + i, column] == missing_bin
            valid_count = np.nan if is_missing else cell_count - histogram[missing_bin]
            for class_bin in range(class_count):
                out[class_bin, i, j] = histogram[class_bin] / valid_count
