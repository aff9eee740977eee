"""The area to map: polygons, or a raster that is true inside it."""

from typing import Protocol

import numpy as np
import shapely
import xarray as xr
from dask.task_spec import Task

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.crs import is_same_crs
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.neighbourhood.plan import Plan
from xspatial2d.neighbourhood.points import compute_at_points
from xspatial2d.neighbourhood.windows import Window, WindowReader
from xspatial2d.raster.encoding import NODATA_ATTRIBUTES, get_finite_numbers
from xspatial2d.raster.georeference import Spatial, get_grid, get_spatial_dims
from xspatial2d.raster.overrides import CovariateOverrides
from xspatial2d.raster.stack import RasterStack, build_raster_stack
from xspatial2d.runtime.graph import Graph, is_in_memory
from xspatial2d.samples.polygons import (
    clip_to_grid,
    offset_polygon,
    parse_polygon_frame,
    project_polygons,
)

_MASK_CHUNK_SIDE = 1024


class AreaMask(Protocol):
    """A set of cells. A cell is inside the area if its centre is.

    Attributes:
        extent: A window that contains all cells that are inside.
        graph: The graph on which the mask's tasks depend.
    """

    extent: Window
    graph: Graph

    def build_mask_task(self, cells: Window) -> Task | None:
        """Return a task for the (row, column) mask of `cells`, or None if none can be inside."""

    def contains_cells(self, rows: Array, columns: Array) -> Array:
        """Return whether each cell (rows[i], columns[i]) is inside."""


def build_area_mask(area: object, raster: RasterStack) -> AreaMask:
    """Return the mask of `area` (polygons, a raster or a boolean array) on the grid of `raster`."""
    if isinstance(area, np.ndarray) and area.dtype == bool and area.shape == raster.grid.shape:
        area = xr.DataArray(area, raster.coords, raster.dims)
    if isinstance(area, Spatial):
        return _RasterMask(area, raster)
    frame = parse_polygon_frame(area, Option("area"))
    return PolygonMask(raster.grid, project_polygons(raster.grid, frame, Option("area")))


class PolygonMask:
    """The cells of `grid` whose centres are in `shape`, the union of `polygons`."""

    def __init__(self, grid: Grid, polygons: Array) -> None:
        self.grid = grid
        self.graph = Graph({}, {})
        self.geometry = offset_polygon(grid, clip_to_grid(grid, shapely.union_all(polygons)))
        self.extent = get_bounding_window(grid, self.geometry)

    def build_mask_task(self, cells: Window) -> Task | None:
        clipped = clip_to_window(self.grid, cells, self.geometry)
        if clipped.is_empty:
            return None
        return Task(None, mask_cell_centres, clipped, self.grid, cells)

    def contains_cells(self, rows: Array, columns: Array) -> Array:
        x = self.grid.x.get_coordinates(columns)
        y = self.grid.y.get_coordinates(rows)
        return _contains_points(self.geometry, x, y)


def get_bounding_window(grid: Grid, geometry: shapely.Geometry) -> Window:
    """Return the cells of `grid` that the bounding box of `geometry` touches."""
    west, south, east, north = geometry.bounds
    rows = _find_nearest_indices(grid.y, [south, north])
    columns = _find_nearest_indices(grid.x, [west, east])
    return Window.from_indices(rows, columns)


def _find_nearest_indices(axis: Axis, coordinates: list[float]) -> Array:
    indices = axis.get_fractional_indices(np.array(coordinates)).round().astype(int)
    return np.clip(indices, 0, len(axis) - 1)


def clip_to_window(grid: Grid, cells: Window, geometry: shapely.Geometry) -> shapely.Geometry:
    """Return the part of `geometry` within the outer edges of `cells`."""
    south, north = _get_outer_edges(grid.y, cells.rows)
    west, east = _get_outer_edges(grid.x, cells.columns)
    return shapely.clip_by_rect(geometry, west, south, east, north)


def _get_outer_edges(axis: Axis, span: range) -> Array:
    return np.sort(axis.get_coordinates(np.array([span.start, span.stop]) - 0.5))


def mask_cell_centres(geometry: shapely.Geometry, grid: Grid, cells: Window) -> Array:
    """Return the (row, column) mask of the centres in `geometry`, which lies within `cells`."""
    window_area = np.prod(cells.shape) * abs(grid.x.step * grid.y.step)
    covers_window = geometry.area >= window_area * (1 - 1e-12)
    if covers_window:
        return np.ones(cells.shape, bool)
    x = grid.x.get_coordinates(np.array(cells.columns))
    y = grid.y.get_coordinates(np.array(cells.rows))
    return _contains_points(geometry, x[None], y[:, None])


def _contains_points(geometry: shapely.Geometry, x: Array, y: Array) -> Array:
    # `prepare` mutates its argument, and other threads may be using `geometry`.
    prepared_copy = shapely.from_wkb(geometry.wkb)
    shapely.prepare(prepared_copy)
    return shapely.contains_xy(prepared_copy, x, y)


class _RasterMask:
    """The cells of `raster` whose centres are in a valid, non-zero cell of `area`."""

    def __init__(self, area: Spatial, raster: RasterStack) -> None:
        mask = _align_mask(_extract_mask_layer(area, raster.grid), raster)
        self._layer = build_raster_stack(mask).get_layers()["area"]
        self._grid_metric = GridMetric.from_grid(raster.grid, None)
        self._reader = WindowReader(self._layer, self._grid_metric)
        self.graph = self._reader.graph
        # A lazy mask is not computed to find its extent or its empty tiles.
        self._values = None if mask.chunks else mask.values
        if self._values is None:
            self.extent = Window.from_shape(raster.grid.shape)
        else:
            self.extent = _find_true_extent(self._values)

    def build_mask_task(self, cells: Window) -> Task | None:
        if self._values is not None and not self._values[np.ix_(*cells)].any():
            return None
        return Task(None, np.equal, self._reader.build_read_task(cells), 1)

    def contains_cells(self, rows: Array, columns: Array) -> Array:
        positions = self._grid_metric.grid.get_cell_positions(rows, columns)
        values = compute_at_points(self._grid_metric, positions, Plan.from_layer(self._layer))
        return values[:, 0] == 1


def _extract_mask_layer(area: Spatial, grid: Grid) -> xr.DataArray:
    """Return the only layer of `area`, decoded. It must be 2-D and in the CRS of `grid`."""
    layers = _decode_mask(area)
    mask = next(iter(layers.values())).squeeze()
    mask_crs = get_grid(mask).crs
    is_single_layer = len(layers) == 1 and mask.ndim == 2
    has_matching_crs = mask_crs is None or is_same_crs(mask_crs, grid.crs)
    if not (is_single_layer and has_matching_crs):
        raise InputError(
            t"{Option('area')} must be one layer in the CRS of the covariates. Select the layer, "
            t"and align it: area.astype('u1').rio.reproject_match(ds, nodata=0)."
        )
    return mask


def _decode_mask(mask: Spatial) -> xr.Dataset:
    """Return a variable for each band, with NaN in missing cells, however the mask was opened."""
    mask = mask.copy(deep=False)
    layers = mask.variables.values() if isinstance(mask, xr.Dataset) else [mask.variable]
    for layer in layers:
        # Zero is outside in either case, so a nodata value of 0 is never ambiguous here.
        for key in NODATA_ATTRIBUTES:
            if set(get_finite_numbers(layer.attrs.get(key))) == {0}:
                del layer.attrs[key]
    return CovariateOverrides().decode_raster(mask)


def _align_mask(mask: xr.DataArray, raster: RasterStack) -> xr.DataArray:
    """Return `mask` as booleans on the grid of `raster`, by nearest-neighbour resampling."""
    mask_grid = get_grid(mask)
    y_dim, x_dim = get_spatial_dims(mask)
    if not is_in_memory(mask.variable) and not mask.chunks:
        mask = mask.chunk(_MASK_CHUNK_SIDE)
    is_inside = ((mask != 0) & mask.notnull()).transpose(y_dim, x_dim)
    axes = [(y_dim, mask_grid.y, raster.grid.y), (x_dim, mask_grid.x, raster.grid.x)]
    for dim, mask_axis, target_axis in axes:
        if not mask_axis.has_same_centres(target_axis):
            half_cell = abs(mask_axis.step) * (0.5 + 1e-6)
            is_inside = is_inside.reindex(
                {dim: target_axis.centres}, method="nearest", tolerance=half_cell, fill_value=False
            )
    return xr.DataArray(is_inside.data, raster.coords, raster.dims, name="area")


def _find_true_extent(mask: Array) -> Window:
    """Return the bounding window of the true cells of `mask` (row, column)."""
    if not mask.any():
        raise InputError(
            t"{Option('area')} is true nowhere on the raster. Check its values and coordinates."
        )
    return Window.from_indices(np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0)))
