"""Long ranges, computed on the means of square blocks of cells and interpolated back.

The side of a block is a power of two cells, about a quarter of the range. Blocks are indexed from
the origin of the coordinates, so cropping, tiling or flipping the raster does not move them.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.kernels.footprint import FootprintRuns, is_within_halo
from xspatial2d.kernels.pyramid import interpolate_bilinear
from xspatial2d.neighbourhood.plan import Step
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.runtime.cancellation import get_cancel_flag, raise_if_cancelled

BLOCKS_PER_RANGE = 4
# Cell centres commonly lie at whole or half steps from the origin. This offset, in cells, keeps
# both away from the boundary at which a global index is rounded.
BLOCK_ORIGIN_OFFSET = 0.3


class BlockMeans(NamedTuple):
    """Block means in a window of a pyramid level.

    Attributes:
        window: The global indices of the blocks.
        means: (plane, row, column). A continuous layer has one plane.
        codes: (plane,). The sorted class codes of a categorical layer, or None.
    """

    window: Window
    means: Array
    codes: Array | None

    def compute_step(
        self, grid_metric: GridMetric, step: Step, cells: Window, *, y: Array, x: Array
    ) -> Array:
        """Return the features of `step`, (label, i, j), at fractional cell indices in `cells`.

        `y` has shape (i,), and `x` has shape (i, j) or (1, j).
        """
        level = PyramidLevel.from_factor(grid_metric, get_block_factor(grid_metric, step.b))
        centres = level.get_interpolation_blocks(cells)
        block_features = self._compute_at_blocks(level, step, centres)
        block_y = level.convert_to_block_indices(y, cells, centres, axis=0)
        block_x = level.convert_to_block_indices(x, cells, centres, axis=1)
        return interpolate_bilinear(block_features, block_y, block_x)

    def _compute_at_blocks(self, level: PyramidLevel, step: Step, centres: Window) -> Array:
        """Return the features of `step`, (label, row, column), at the blocks `centres`."""
        top, left = centres.get_offset(self.window)
        footprints = _compute_block_footprints(level, centres.rows, step.b)
        assert is_within_halo(footprints.starts, footprints.stops, top, left)
        runs = FootprintRuns(
            top=top,
            left=left,
            width=len(centres.columns),
            starts=footprints.starts,
            stops=footprints.stops,
            cancel_flag=get_cancel_flag(),
        )
        planes = self.means
        if self.codes is not None:
            planes = planes[np.searchsorted(self.codes, step.kernel_arguments)]
        out = np.empty((len(step.feature_indices), *centres.shape), self.means.dtype)
        step.statistic.compute_on_blocks(planes, runs, step.kernel_arguments, out)
        raise_if_cancelled()
        return out


@lru_cache(maxsize=256)
def get_block_factor(grid_metric: GridMetric, b: float) -> int:
    """Return the side of a block for range `b`, in cells. At 1, the range needs no blocks."""
    cell_size = max((grid_metric.reference or grid_metric).get_cell_size())
    return 2 ** max(0, round(math.log2(b / cell_size / BLOCKS_PER_RANGE)))


@dataclass(frozen=True, eq=False, kw_only=True)
class PyramidLevel:
    """A grid of blocks.

    Attributes:
        cell_metric: The metric of the raster's cells.
        factor: The side of a block, in cells.
        origin: The global (row, column) of the raster's first cell, counted in cells from the
            origin of the coordinates.
    """

    cell_metric: GridMetric
    factor: int
    origin: tuple[int, int]

    @staticmethod
    @lru_cache(maxsize=64)
    def from_factor(grid_metric: GridMetric, factor: int) -> PyramidLevel:
        grid = grid_metric.grid
        reference = (grid_metric.reference or grid_metric).grid
        origin = (_get_global_index(grid.y, reference.y), _get_global_index(grid.x, reference.x))
        return PyramidLevel(cell_metric=grid_metric, factor=factor, origin=origin)

    def get_interpolation_blocks(self, cells: Window) -> Window:
        """Return the blocks that contain `cells`, and the margin that interpolation needs."""
        rows, columns = (
            range((span.start + origin) // self.factor, (span[-1] + origin) // self.factor + 1)
            for span, origin in zip(cells, self.origin, strict=True)
        )
        return Window(rows, columns).pad_window(1, 1)

    def get_required_blocks(self, cells: Window, b: float) -> Window:
        """Return the blocks that a feature of range `b` needs, at any position in `cells`."""
        centres = self.get_interpolation_blocks(cells)
        return centres.pad_window(*_compute_block_footprints(self, centres.rows, b).halo)

    def get_cell_window(self, blocks: Window) -> Window:
        """Return the raster indices of the cells in `blocks`."""
        rows, columns = blocks.scale_window(self.factor)
        return Window(_rebase_span(rows, self.origin[0]), _rebase_span(columns, self.origin[1]))

    def convert_to_block_indices(
        self, cell_indices: Array, cells: Window, blocks: Window, *, axis: int
    ) -> Array:
        """Convert fractional `cell_indices`, clipped to `cells`, to indices within `blocks`."""
        clipped = np.clip(cell_indices, cells[axis].start - 0.5, cells[axis].stop - 0.5)
        global_position = (clipped + self.origin[axis] + 0.5) / self.factor
        # The window's start is subtracted last, so a position has equal weights in any window.
        return global_position - (0.5 + blocks[axis].start)

    @cached_property
    def extent(self) -> Window:
        """The interpolation blocks of the entire raster."""
        return self.get_interpolation_blocks(Window.from_shape(self.cell_metric.grid.shape))

    @cached_property
    def block_metric(self) -> GridMetric:
        """The distances between the blocks of `extent`."""
        cell_grid = self.cell_metric.grid
        cells = self.get_cell_window(self.extent)
        y = self._build_block_axis(cell_grid.y, cells.rows)
        x = self._build_block_axis(cell_grid.x, cells.columns)
        return GridMetric(
            grid=Grid(y=y, x=x, crs=cell_grid.crs),
            distance_metric=self.cell_metric.distance_metric,
            period=None,
        )

    def _build_block_axis(self, cell_axis: Axis, span: range) -> Axis:
        centre_indices = np.array(span[:: self.factor]) + (self.factor - 1) / 2
        return Axis(
            centres=cell_axis.get_coordinates(centre_indices),
            step=cell_axis.step * self.factor,
            ulp=cell_axis.ulp * len(span) / len(cell_axis),
        )


class _BlockFootprints(NamedTuple):
    """The `starts` and `stops` of `FootprintRuns`, and their (row, column) `halo`, in blocks."""

    starts: Array
    stops: Array
    halo: tuple[int, int]


@lru_cache(maxsize=256)
def _compute_block_footprints(level: PyramidLevel, rows: range, b: float) -> _BlockFootprints:
    """Return the footprints of range `b` around the blocks in the global `rows`."""
    extent_rows = _rebase_span(rows, level.extent.rows.start)
    starts, stops = level.block_metric.compute_centre_footprints(b, extent_rows)
    halo_rows = starts.shape[1] // 2
    halo_columns = int(max(-starts.min(), stops.max() - 1))
    return _BlockFootprints(starts, stops, (halo_rows, halo_columns))


def _rebase_span(span: range, origin: int) -> range:
    return range(span.start - origin, span.stop - origin)


def _get_global_index(axis: Axis, reference: Axis) -> int:
    """Return the index of the first cell of `axis` from the origin, in the direction of `axis`.

    Rounded coordinates change the step of a crop slightly, and the error would accumulate over the
    distance to the origin. The index is therefore counted from the first cell of `reference`.
    """
    cell_size = abs(reference.step)
    ascending_index = math.floor(reference.centres[0] / cell_size + BLOCK_ORIGIN_OFFSET)
    ascending_index += round((axis.centres[0] - reference.centres[0]) / cell_size)
    return ascending_index if axis.step > 0 else -1 - ascending_index
