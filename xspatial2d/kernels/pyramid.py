"""Downsampling to the blocks of a pyramid level, and bilinear interpolation between blocks."""

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel


@kernel
def downsample_by_two(cells: Array) -> Array:
    """Return the mean of the valid values in each 2 × 2 block of `cells` (row, column).

    The sum is (a + b) + (c + d), so flipping the raster does not change any bit of a mean.
    """
    out = np.empty((cells.shape[0] // 2, cells.shape[1] // 2), cells.dtype)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            count = 0.0
            for row_offset in range(2):
                left = cells[2 * i + row_offset, uint64(2 * j)]
                right = cells[2 * i + row_offset, uint64(2 * j + 1)]
                left_term = 0.0 if np.isnan(left) else left
                right_term = 0.0 if np.isnan(right) else right
                total += left_term + right_term
                count += 2 - int(np.isnan(left)) - int(np.isnan(right))
            out[i, j] = total / count
    return out


@kernel
def interpolate_bilinear(blocks: Array, y: Array, x: Array) -> Array:
    """Interpolate `blocks` (label, row, column) at the fractional indices `y[i]` and `x[i, j]`.

    Each result is Σ wₖvₖ / Σ wₖ over the valid values vₖ of the four surrounding blocks, with the
    bilinear weights wₖ. The horizontal step comes first, so that on a grid, where `x` has a single
    row, consecutive rows reuse it. Each index must be less than the last on its axis, and a block
    must be missing for all labels or for none.

    Returns:
        (label, i, j).
    """
    label_count = len(blocks)
    width = x.shape[1]
    out = np.empty((label_count, len(y), width), blocks.dtype)
    # The horizontal interpolations in the block rows `top_row` and `top_row + 1`.
    row_values = np.empty((2, label_count, width))
    row_weights = np.empty((2, width))
    fractions = np.empty(width)
    top_row = -1
    for i in range(len(y)):
        if int(y[i]) != top_row or len(x) > 1:
            top_row = int(y[i])
            for side in range(2):
                _interpolate_row(
                    blocks,
                    row=top_row + side,
                    x=x[i % len(x)],
                    values=row_values[side],
                    weights=row_weights[side],
                )
        row_fraction = y[i] - top_row
        for j in range(width):
            top_weight = row_weights[0, j] * (1 - row_fraction)
            bottom_weight = row_weights[1, j] * row_fraction
            fractions[j] = bottom_weight / (top_weight + bottom_weight)
        for label in range(label_count):
            for j in range(width):
                out[label, i, j] = _interpolate_linear(
                    row_values[0, label, j], row_values[1, label, j], fractions[j]
                )
    return out


@inlined
def _interpolate_row(blocks: Array, row: int, x: Array, values: Array, weights: Array) -> None:
    """Interpolate one `row` of `blocks` at the fractional columns `x`, into `values` (label, j).

    `weights` (j,) receives the total weight of the valid blocks.
    """
    for j in range(len(x)):
        left = uint64(x[j])
        right = left + uint64(1)
        fraction = x[j] - left
        weights[j] = 0.0 if np.isnan(blocks[0, row, left]) else 1 - fraction
        weights[j] += 0.0 if np.isnan(blocks[0, row, right]) else fraction
        for label in range(len(blocks)):
            values[label, j] = _interpolate_linear(
                blocks[label, row, left], blocks[label, row, right], fraction
            )


@inlined
def _interpolate_linear(start: float, end: float, fraction: float) -> float:
    """Return start + (end − start) · fraction, which is exact for equal endpoints.

    A missing endpoint takes the value of the other.
    """
    start = end if np.isnan(start) else start
    end = start if np.isnan(end) else end
    return start + (np.float64(end) - start) * fraction
