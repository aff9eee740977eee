"""The polygon driver: one task for each tile that polygons cover, which reduces their cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import dask.array as da
import numpy as np
import shapely
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from numpy.typing import DTypeLike

from xspatial2d.arrays import Array
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.neighbourhood.area_mask import (
    AreaMask,
    clip_to_window,
    get_bounding_window,
    mask_cell_centres,
)
from xspatial2d.neighbourhood.grid import (
    TileFunction,
    TileInput,
    build_input_tasks,
    compute_tile_features,
    reserve_tile_memory,
)
from xspatial2d.neighbourhood.overviews import PyramidReader
from xspatial2d.neighbourhood.plan import Plan, Step
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.runtime.graph import Graph, LazyTaskLayer, create_shared_node
from xspatial2d.samples.polygons import clip_to_grid
from xspatial2d.samples.table import Samples

# Constant, so that the order of summation does not depend on the raster's chunks.
_TILE_SIDE = 256

# A polygon's index, its part in one tile, and the cells of that tile within its bounding box.
type _PolygonPart = tuple[int, shapely.Geometry, Window]
# The (row, column) weight in [0, 1] of each cell of a window, for a polygon that lies within it.
type CellWeights = Callable[[shapely.Geometry, Grid, Window], Array]


class PolygonCells(NamedTuple):
    """The cells of a polygon in one tile: indices into the tile's window, and positive weights."""

    rows: Array
    columns: Array
    weights: Array


# Maps a window's (feature, row, column) array and each polygon's cells to a result per polygon.
type PolygonReducer = Callable[[Array, Window, dict[int, PolygonCells]], Mapping[int, object]]


class PolygonTasks(NamedTuple):
    """The result of `map_over_polygons`.

    Attributes:
        tasks: One task for each tile. It returns the reducer's results by polygon index.
        graph: The graph of `tasks` and their dependencies.
        tiles: The indices in `tasks` of the tiles that each polygon overlaps.
    """

    tasks: LazyTaskLayer
    graph: Graph
    tiles_by_polygon: dict[int, list[int]]


@dataclass(frozen=True, eq=False, kw_only=True)
class _PolygonJob:
    """The arguments that all tasks of `map_over_polygons` share."""

    grid_metric: GridMetric
    steps: list[list[Step]]
    reducer: PolygonReducer
    weigh_cells: CellWeights


def map_over_polygons(
    grid_metric: GridMetric,
    polygons: Mapping[int, shapely.Geometry],
    plan: Plan,
    reducer: PolygonReducer,
    area: AreaMask | None = None,
    weigh_cells: CellWeights = mask_cell_centres,
) -> PolygonTasks:
    """Return tasks that apply `reducer` to the features of `plan`, in each tile of `polygons`.

    The polygons must lie on the raster. Features are NaN outside them, and outside `area`.
    """
    parts_by_tile = _split_by_tile(grid_metric.grid, polygons)
    readers = PyramidReader.from_plan(plan, grid_metric)
    job = _PolygonJob(
        grid_metric=grid_metric, steps=plan.steps, reducer=reducer, weigh_cells=weigh_cells
    )
    job_ref, job_graph = create_shared_node("model", job)
    create_task = partial(
        _create_tile_task,
        readers=readers,
        grid_metric=grid_metric,
        job_ref=job_ref,
        steps=plan.steps,
        parts_by_tile=parts_by_tile,
        area=area,
    )
    tasks = LazyTaskLayer("polygons", (len(parts_by_tile),), create_task)
    tiles_by_polygon: dict[int, list[int]] = {index: [] for index in polygons}
    for tile_index, parts in enumerate(parts_by_tile):
        for polygon_index, _, _ in parts:
            tiles_by_polygon[polygon_index].append(tile_index)
    input_graphs = [job_graph, *(reader.graph for reader in readers)]
    if area is not None:
        input_graphs.append(area.graph)
    return PolygonTasks(tasks, tasks.build_graph(input_graphs), tiles_by_polygon)


def compute_polygon_means(
    grid_metric: GridMetric,
    samples: Samples,
    plan: Plan,
    postprocess: TileFunction | None = None,
    output_count: int = 0,
) -> da.Array:
    """Return the mean over the valid cells of each polygon sample, as lazy (sample, feature).

    With `postprocess`, average its `output_count` outputs instead of the features.
    """
    geometries = repair_polygons(samples.table.geometry.values[samples.polygon_rows])
    polygons = {
        row: clip_to_grid(grid_metric.grid, geometry)
        for row, geometry in zip(samples.polygon_rows, geometries, strict=True)
    }
    sums = map_over_polygons(grid_metric, polygons, plan, partial(_sum_by_polygon, postprocess))
    column_count = output_count or plan.feature_count
    dtype = plan.dtype if postprocess is None else np.float64
    create_task = partial(_create_mean_task, sums.tasks, (len(samples), column_count), dtype)
    means = LazyTaskLayer("area-means", (1, 1), create_task)
    return means.build_array(((len(samples),), (column_count,)), dtype, [sums.graph])


def _split_by_tile(
    grid: Grid, polygons: Mapping[int, shapely.Geometry]
) -> list[list[_PolygonPart]]:
    """Return the parts of `polygons` in each tile that has any, with tiles in row-major order."""
    parts_by_tile: dict[tuple[int, int], list[_PolygonPart]] = {}
    for index, polygon in polygons.items():
        if polygon.is_empty:
            continue
        rows, columns = get_bounding_window(grid, polygon)
        # Columns beyond one period of longitude repeat the first ones.
        columns = range(columns.start, min(columns.stop, grid.column_period or columns.stop))
        for window in map(Window._make, product(_split_span(rows), _split_span(columns))):
            geometry = clip_to_window(grid, window, polygon)
            if not geometry.is_empty:
                tile = (window.rows.start // _TILE_SIDE, window.columns.start // _TILE_SIDE)
                parts_by_tile.setdefault(tile, []).append((index, geometry, window))
    return [parts_by_tile[tile] for tile in sorted(parts_by_tile)]


def _split_span(span: range) -> list[range]:
    """Split `span` at the tile boundaries."""
    if not span:
        return []
    edges = range(span.start // _TILE_SIDE * _TILE_SIDE, span.stop, _TILE_SIDE)
    return [range(max(span.start, edge), min(span.stop, edge + _TILE_SIDE)) for edge in edges]


def _create_tile_task(
    key: Key,
    index: tuple[int],
    *,
    readers: list[PyramidReader],
    grid_metric: GridMetric,
    job_ref: TaskRef,
    steps: list[list[Step]],
    parts_by_tile: list[list[_PolygonPart]],
    area: AreaMask | None,
) -> Task:
    parts = parts_by_tile[index[0]]
    cells = Window.from_windows(window for _, _, window in parts)
    is_in_area = True if area is None else area.build_mask_task(cells)
    if is_in_area is None:
        is_in_area = False
    tile_inputs = build_input_tasks(readers, grid_metric, cells, steps)
    return Task(key, _reduce_tile, job_ref, cells, parts, is_in_area, *tile_inputs)


def _reduce_tile(
    job: _PolygonJob,
    cells: Window,
    parts: list[_PolygonPart],
    is_in_area: Array,
    *tile_inputs: TileInput,
) -> Mapping[int, object]:
    """Apply the reducer to one tile. `is_in_area` broadcasts to the shape of `cells`."""
    members = {}
    is_member = np.zeros(cells.shape, bool)
    for index, geometry, window in parts:
        weights = job.weigh_cells(geometry, job.grid_metric.grid, window)
        rows, columns = np.nonzero(weights)
        top, left = window.get_offset(cells)
        members[index] = PolygonCells(rows + top, columns + left, weights[rows, columns])
        is_member[rows + top, columns + left] = True
    with reserve_tile_memory(cells, job.steps):
        features = compute_tile_features(job.grid_metric, cells, job.steps, *tile_inputs)
        np.copyto(features, np.nan, where=~(is_member & is_in_area))
        return job.reducer(features, cells, members)


def _sum_by_polygon(
    postprocess: TileFunction | None,
    features: Array,
    cells: Window,
    members: dict[int, PolygonCells],
) -> dict[int, Array]:
    """Return the sum and the count of each polygon's valid cells, as (2, column)."""
    maps = features if postprocess is None else postprocess(features, cells)
    sums = {}
    for index, (rows, columns, _) in members.items():
        values = maps[:, rows, columns]
        totals = np.nansum(values, axis=1, dtype=np.float64)
        counts = np.count_nonzero(~np.isnan(values), axis=1)
        sums[index] = np.array([totals, counts])
    return sums


def _create_mean_task(
    sums: LazyTaskLayer, shape: tuple[int, int], dtype: DTypeLike, key: Key, _index: tuple[int, int]
) -> Task:
    return Task(key, _compute_means, shape, dtype, *map(sums.get_ref, range(len(sums))))


def _compute_means(shape: tuple[int, int], dtype: DTypeLike, *tile_sums: dict[int, Array]) -> Array:
    totals = np.zeros(shape)
    counts = np.zeros(shape)
    for sums in tile_sums:
        for index, (tile_totals, tile_counts) in sums.items():
            totals[index] += tile_totals
            counts[index] += tile_counts
    return (totals / np.where(counts > 0, counts, np.nan)).astype(dtype)
