"""Warping one (y, x) layer onto another grid with GDAL, one task per tile."""

import sys
import threading
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
from affine import Affine
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import reproject

from xspatial2d.arrays import Array
from xspatial2d.geometry.crs import format_gdal_wkt, is_same_crs, transform_coordinates
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Grid
from xspatial2d.neighbourhood.grid import Tiling
from xspatial2d.neighbourhood.windows import Window, WindowReader
from xspatial2d.raster.stack import Layer
from xspatial2d.runtime.graph import LazyTaskLayer, create_shared_node

# GDAL requires a CRS, even if neither grid has one.
_UNNAMED_CRS = 'LOCAL_CS["unnamed",UNIT["metre",1]]'
_PROBE_POINTS_PER_SIDE = 33
# In cells of the coarser grid. It covers the widest kernel, which is Lanczos.
_KERNEL_MARGIN = 4


class _WarpWarningFilter:
    """Ignores rasterio's spurious `NotGeoreferencedWarning` while any thread is warping.

    rasterio suppresses that warning about its own buffers with `catch_warnings`, which is not
    thread-safe: one thread can restore the filters while another still needs them. So all threads
    share one outer `catch_warnings`, which the first to arrive enters and the last to leave exits.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            # With context-aware warnings, rasterio's own suppression is thread-safe.
            if self._thread_count == 0 and not sys.flags.context_aware_warnings:
                self._exit_stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings(
                    "ignore", category=NotGeoreferencedWarning, module=r"rasterio\.warp"
                )
            self._thread_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._thread_count -= 1
            if self._thread_count == 0:
                self._exit_stack.close()


_WARNING_FILTER = _WarpWarningFilter()


@dataclass(frozen=True, kw_only=True)
class _WarpJob:
    """The data that the tasks of all tiles share."""

    layer: Layer
    source_metric: GridMetric
    tiling: Tiling
    method: str


def warp_layer(layer: Layer, source_metric: GridMetric, tiling: Tiling, method: str) -> da.Array:
    """Return `layer` as a lazy (y, x) array on the grid of `tiling`, resampled by `method`."""
    job = _WarpJob(layer=layer, source_metric=source_metric, tiling=tiling, method=method)
    job_ref, job_graph = create_shared_node("resampling", job)
    tasks = LazyTaskLayer("resample", tiling.tile_counts, partial(_create_task, job_ref))
    return tasks.build_array(tiling.chunks, layer.dtype, [job_graph])


def build_probe_points(grid: Grid, window: Window) -> tuple[Array, Array]:
    """Return the (point,) x and y of a lattice that covers `window`, including its edges."""
    rows, columns = (
        np.linspace(span.start - 0.5, span.stop - 0.5, _PROBE_POINTS_PER_SIDE) for span in window
    )
    x, y = np.meshgrid(grid.x.get_coordinates(columns), grid.y.get_coordinates(rows))
    return x.ravel(), y.ravel()


def _create_task(job_ref: TaskRef, key: Key, tile_index: tuple[int, int]) -> Task:
    return Task(key, _warp_tile, job_ref, *tile_index)


def _warp_tile(job: _WarpJob, tile_row: int, tile_column: int) -> Array:
    """Return one (y, x) tile of the target grid, with NaN where the source has no data."""
    source = job.source_metric.grid
    target = job.tiling.grid_metric.grid
    target_window = job.tiling.get_window(tile_row, tile_column)
    tile = np.full(target_window.shape, np.nan, job.layer.dtype)
    x, y = transform_coordinates(*build_probe_points(target, target_window), target.crs, source.crs)
    is_finite = np.isfinite(x + y)
    if not is_finite.any():
        return tile
    x, x_offset = _unwrap_longitudes(source, x[is_finite])
    source_window = _find_source_window(job.source_metric, x, y[is_finite], target_window.shape)
    source_crs = target.crs if is_same_crs(source.crs, target.crs) else source.crs
    source_values = WindowReader(job.layer, job.source_metric).read_window(source_window)
    with _WARNING_FILTER:
        reproject(
            source_values,
            tile,
            src_transform=_compute_window_transform(source, source_window, x_offset),
            src_crs=format_gdal_wkt(source_crs) if source_crs else _UNNAMED_CRS,
            src_nodata=np.nan,
            dst_transform=_compute_window_transform(target, target_window),
            dst_crs=format_gdal_wkt(target.crs) if target.crs else _UNNAMED_CRS,
            dst_nodata=np.nan,
            resampling=Resampling[job.method],
        )
    return tile


def _unwrap_longitudes(source: Grid, x: Array) -> tuple[Array, float]:
    """Return `x` as contiguous longitudes near those of `source`, and the offset subtracted.

    Two grids may have different longitude ranges, such as -180 to 180 and 0 to 360.
    """
    period = source.longitude_period
    if not period:
        return x, 0.0
    middle = x[len(x) // 2]
    contiguous = x - period * np.round((x - middle) / period)
    offset = period * round((middle - np.mean(source.x.edges)) / period)
    return contiguous - offset, offset


def _find_source_window(
    source_metric: GridMetric, x: Array, y: Array, tile_shape: tuple[int, int]
) -> Window:
    """Return the source cells around the (point,) probe points of a tile, plus a margin."""
    source = source_metric.grid
    rows = np.clip(source.y.get_fractional_indices(y), 0, len(source.y) - 1)
    columns = source.x.get_fractional_indices(x)
    if not source_metric.period:
        columns = np.clip(columns, 0, len(source.x) - 1)
    scale = max(np.ptp(rows) / tile_shape[0], np.ptp(columns) / tile_shape[1])
    margin = _KERNEL_MARGIN * (1 + int(scale))
    window = Window.from_indices(rows.astype(np.int64), columns.astype(np.int64))
    return window.pad_window(margin, margin)


def _compute_window_transform(grid: Grid, window: Window, x_offset: float = 0) -> Affine:
    transform = grid.transform
    x_origin = transform.a * window.columns.start + transform.c
    y_origin = transform.e * window.rows.start + transform.f
    return Affine(transform.a, 0, x_origin + x_offset, 0, transform.e, y_origin)
