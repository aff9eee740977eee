"""The grid driver: each output tile reads its cells and a halo around them."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from numpy.typing import DTypeLike

from xspatial2d.arguments import parse_count
from xspatial2d.arrays import Array
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.kernels.footprint import FootprintRuns, is_within_halo
from xspatial2d.neighbourhood.area_mask import AreaMask
from xspatial2d.neighbourhood.overviews import PyramidReader
from xspatial2d.neighbourhood.plan import Plan, Step, get_longest_exact_range
from xspatial2d.neighbourhood.pyramid import BlockMeans
from xspatial2d.neighbourhood.statistics import Statistic
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.runtime.cancellation import get_cancel_flag, raise_if_cancelled
from xspatial2d.runtime.graph import LazyTaskLayer, create_shared_node
from xspatial2d.runtime.memory import reserve_memory

_MAX_TILE_BYTES = 2**27
# Covers a feature value and the copies of it that prediction makes.
_RESERVED_BYTES_PER_VALUE = 12
_MIN_TILE_SIDE = 64
_DEFAULT_TILE_SIDE = 512
# Large rasters use larger tiles: fewer tasks, and fewer file blocks read twice for a halo.
_LARGE_RASTER_CELLS = 2**26
_LARGE_RASTER_TILE_SIDE = 1024
# A tile that follows small source chunks spans at least this many halo widths.
_MIN_HALOS_PER_TILE = 4
# No tile is narrower than its halo, rounded to a multiple of this.
_HALO_ROUNDING = 256

type Chunks = int | tuple[int, int] | None
# Maps the features of a window, (feature, row, column), to outputs, (output, row, column).
type TileFunction = Callable[[Array, Window], Array]


class TileInput(NamedTuple):
    """The data of one layer that a tile needs.

    Attributes:
        window: The tile and its halo.
        values: (row, column). The cells of `window`.
        prepared: The result of `prepare_window(values)` for each exact statistic.
        block_means: The block means for each coarse range.
    """

    window: Window
    values: Array
    prepared: dict[Statistic, object]
    block_means: dict[float, BlockMeans]


@dataclass(frozen=True, eq=False, kw_only=True)
class Tiling:
    """A partition of a grid into tiles of shape `tile_shape`. The last ones may be smaller."""

    grid_metric: GridMetric
    tile_shape: tuple[int, int]

    @classmethod
    def from_plan(
        cls, grid_metric: GridMetric, plan: Plan, values_per_cell: int, chunks: Chunks = None
    ) -> Tiling:
        """Return tiles of shape `chunks` or, without it, of a shape that suits `plan`."""
        b = max(map(get_longest_exact_range, plan.steps))
        if chunks is None:
            height, width = _choose_tile_shape(grid_metric, plan, values_per_cell, b)
        else:
            height, width = (parse_count("chunks", side, 1) for side in np.broadcast_to(chunks, 2))
        tiling = cls(grid_metric=grid_metric, tile_shape=(height, width))
        # A halo that is too large raises here, rather than later inside a task.
        for row in (0, tiling.tile_counts[0] - 1):
            get_halo_window(grid_metric, tiling.get_window(row, 0), b)
        return tiling

    @property
    def tile_counts(self) -> tuple[int, int]:
        """The number of rows and columns of tiles."""
        height, width = self.grid_metric.grid.shape
        return math.ceil(height / self.tile_shape[0]), math.ceil(width / self.tile_shape[1])

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The tile sizes along y and x, in Dask's format."""
        return da.core.normalize_chunks(self.tile_shape, self.grid_metric.grid.shape)

    def get_window(self, row: int, column: int) -> Window:
        """Return the cells of the tile at (`row`, `column`)."""
        height, width = self.grid_metric.grid.shape
        tile_height, tile_width = self.tile_shape
        return Window(
            range(row * tile_height, min((row + 1) * tile_height, height)),
            range(column * tile_width, min((column + 1) * tile_width, width)),
        )


def _choose_tile_shape(
    grid_metric: GridMetric, plan: Plan, values_per_cell: int, b: float
) -> tuple[int, ...]:
    """Return a (height, width) that bounds a tile's memory and is large relative to range `b`."""
    is_large = math.prod(grid_metric.grid.shape) > _LARGE_RASTER_CELLS
    max_side = _LARGE_RASTER_TILE_SIDE if is_large else _DEFAULT_TILE_SIDE
    bytes_per_cell = values_per_cell * plan.dtype.itemsize
    while max_side > _MIN_TILE_SIDE and max_side**2 * bytes_per_cell > _MAX_TILE_BYTES:
        max_side //= 2
    layer_chunks = (layer.chunks for layer in plan.layers if layer.chunks)
    chunk_shape = next(layer_chunks, (max_side, max_side))
    return tuple(
        _choose_tile_side(max_side, b / cell_size, chunk_side)
        for cell_size, chunk_side in zip(grid_metric.get_cell_size(), chunk_shape, strict=True)
    )


def _choose_tile_side(max_side: int, halo_cells: float, chunk_side: int) -> int:
    """Return a multiple of `chunk_side` up to `max_side`, unless the halo needs a longer side."""
    min_side = max(_MIN_TILE_SIDE, _MIN_HALOS_PER_TILE * halo_cells)
    aligned_side = min(max_side, chunk_side * math.ceil(min_side / chunk_side))
    rounded_halo = _HALO_ROUNDING * int(halo_cells / _HALO_ROUNDING + 0.5)
    return max(aligned_side, rounded_halo)


def get_halo_window(grid_metric: GridMetric, cells: Window, b: float) -> Window:
    """Return `cells` padded to contain all their neighbourhoods of range `b`."""
    if b == 0:
        return cells
    return cells.pad_window(*_compute_halo(grid_metric, cells.rows, b))


@lru_cache(maxsize=256)
def _compute_halo(grid_metric: GridMetric, rows: range, b: float) -> tuple[int, int]:
    return grid_metric.compute_halo(b, np.arange(rows.start, rows.stop, dtype=np.float64))


def build_input_tasks(
    readers: list[PyramidReader], grid_metric: GridMetric, cells: Window, steps: list[list[Step]]
) -> list[Task]:
    """Return a task for the `TileInput` of each layer, to nest in the task that consumes it."""
    return [
        _build_input_task(reader, grid_metric, cells, layer_steps)
        for reader, layer_steps in zip(readers, steps, strict=True)
    ]


def _build_input_task(
    reader: PyramidReader,
    grid_metric: GridMetric,
    cells: Window,
    steps: Sequence[Step],
    *,
    key: Key | None = None,
) -> Task:
    window = get_halo_window(grid_metric, cells, get_longest_exact_range(steps))
    statistics = {step.statistic for step in steps if step.b > 0 and not step.statistic.is_coarse}
    values = reader.build_read_task(window)
    block_means = reader.build_blocks_task(cells)
    return Task(key, _prepare_input, values, window, list(statistics), block_means)


def _prepare_input(
    values: Array, window: Window, statistics: list[Statistic], block_means: dict[float, BlockMeans]
) -> TileInput:
    prepared = {statistic: statistic.prepare_window(values) for statistic in statistics}
    return TileInput(window, values, prepared, block_means)


def _compute_step(
    tile_input: TileInput, grid_metric: GridMetric, cells: Window, step: Step
) -> Array:
    """Return the features of `step` in `cells`, (label, row, column)."""
    statistic = step.statistic
    if step.b == 0:
        cell_values = cells.slice_values(tile_input.values, tile_input.window)
        limits = statistic.compute_cell_limit(cell_values.ravel(), step.kernel_arguments)
        return limits.reshape(-1, *cells.shape)
    if statistic.is_coarse:
        return tile_input.block_means[step.b].compute_step(
            grid_metric, step, cells, y=np.array(cells.rows), x=np.array(cells.columns)[None]
        )
    top, left = cells.get_offset(tile_input.window)
    starts, stops = grid_metric.compute_centre_footprints(step.b, cells.rows)
    assert is_within_halo(starts, stops, top, left)
    runs = FootprintRuns(
        top=top,
        left=left,
        width=len(cells.columns),
        starts=starts,
        stops=stops,
        cancel_flag=get_cancel_flag(),
    )
    out = np.empty((len(step.feature_indices), *cells.shape), tile_input.values.dtype)
    statistic.compute_on_grid(tile_input.prepared[statistic], runs, step.kernel_arguments, out)
    raise_if_cancelled()
    return out


def compute_tile_features(
    grid_metric: GridMetric, cells: Window, steps: list[list[Step]], *tile_inputs: TileInput
) -> Array:
    """Return all features in `cells`, (feature, row, column), from one input for each layer."""
    dtype = np.result_type(*(tile_input.values for tile_input in tile_inputs))
    features = np.empty((_count_features(steps), *cells.shape), dtype)
    for tile_input, layer_steps in zip(tile_inputs, steps, strict=True):
        for step in layer_steps:
            features[step.feature_indices] = _compute_step(tile_input, grid_metric, cells, step)
    return features


def reserve_tile_memory(cells: Window, steps: list[list[Step]]) -> AbstractContextManager[None]:
    """Return a context that reserves memory to compute and predict from the features of `cells`."""
    value_count = math.prod(cells.shape) * _count_features(steps)
    return reserve_memory(value_count * _RESERVED_BYTES_PER_VALUE)


def _count_features(steps: list[list[Step]]) -> int:
    return sum(len(step.feature_indices) for layer_steps in steps for step in layer_steps)


def map_steps(grid_metric: GridMetric, plan: Plan, chunks: Chunks = None) -> da.Array:
    """Return the features of `plan` as a lazy (layer, step, label, y, x) array.

    All layers must have the same numbers of steps and labels. Each layer and step has separate
    chunks, and the steps of a layer share each `TileInput`.
    """
    layer_count = len(plan.layers)
    step_count = len(plan.steps[0])
    label_count = len(plan.steps[0][0].feature_indices)
    tiling = Tiling.from_plan(grid_metric, plan, step_count * label_count, chunks)
    readers = PyramidReader.from_plan(plan, grid_metric)
    metric_ref, metric_graph = create_shared_node("grid-metric", grid_metric)

    create_input_task = partial(_create_shared_input_task, readers, tiling, plan.steps)
    inputs = LazyTaskLayer("tile-input", (layer_count, *tiling.tile_counts), create_input_task)
    input_graph = inputs.build_graph(reader.graph for reader in readers)

    create_step_task = partial(
        _create_step_task,
        inputs=inputs,
        metric_ref=metric_ref,
        tiling=tiling,
        steps=plan.steps,
        dtype=plan.dtype,
    )
    task_counts = (layer_count, step_count, 1, *tiling.tile_counts)
    results = LazyTaskLayer("neighbourhood", task_counts, create_step_task)
    chunk_sizes = ((1,) * layer_count, (1,) * step_count, (label_count,), *tiling.chunks)
    return results.build_array(chunk_sizes, plan.dtype, [input_graph, metric_graph])


def _create_shared_input_task(
    readers: list[PyramidReader],
    tiling: Tiling,
    steps: list[list[Step]],
    key: Key,
    index: tuple[int, int, int],
) -> Task:
    layer_index, row, column = index
    cells = tiling.get_window(row, column)
    return _build_input_task(
        readers[layer_index], tiling.grid_metric, cells, steps[layer_index], key=key
    )


def _create_step_task(
    key: Key,
    index: tuple[int, ...],
    *,
    inputs: LazyTaskLayer,
    metric_ref: TaskRef,
    tiling: Tiling,
    steps: list[list[Step]],
    dtype: DTypeLike,
) -> Task:
    layer_index, step_index, _, row, column = index
    tile_input = inputs.get_ref(layer_index, row, column)
    cells = tiling.get_window(row, column)
    step = steps[layer_index][step_index]
    features = Task(None, _compute_step, tile_input, metric_ref, cells, step)
    return Task(key, _convert_to_chunk, features, dtype)


def _convert_to_chunk(features: Array, dtype: DTypeLike) -> Array:
    """Return `features` with leading layer and step axes of length 1."""
    return features.astype(dtype, copy=False)[None, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class _TileJob:
    """The arguments that all tasks of `map_tiles` share."""

    grid_metric: GridMetric
    steps: list[list[Step]]
    postprocess: TileFunction


def map_tiles(
    grid_metric: GridMetric,
    plan: Plan,
    postprocess: TileFunction,
    *,
    output_count: int,
    dtype: DTypeLike,
    chunks: Chunks = None,
    area: AreaMask | None = None,
) -> da.Array:
    """Return a lazy (output, y, x) array: `postprocess` applied to the features of each tile.

    The features are NaN outside `area`. A tile that is entirely outside is NaN.
    """
    tiling = Tiling.from_plan(grid_metric, plan, plan.feature_count + output_count, chunks)
    readers = PyramidReader.from_plan(plan, grid_metric)
    job = _TileJob(grid_metric=grid_metric, steps=plan.steps, postprocess=postprocess)
    job_ref, job_graph = create_shared_node("model", job)
    create_task = partial(
        _create_tile_task,
        readers=readers,
        tiling=tiling,
        steps=plan.steps,
        job_ref=job_ref,
        area=area,
        create_nan_tile=partial(_create_nan_tile, output_count, dtype),
    )
    results = LazyTaskLayer("map", (1, *tiling.tile_counts), create_task)
    input_graphs = [job_graph, *(reader.graph for reader in readers)]
    if area is not None:
        input_graphs.append(area.graph)
    return results.build_array(((output_count,), *tiling.chunks), dtype, input_graphs)


def _create_tile_task(
    key: Key,
    index: tuple[int, int, int],
    *,
    readers: list[PyramidReader],
    tiling: Tiling,
    steps: list[list[Step]],
    job_ref: TaskRef,
    area: AreaMask | None,
    create_nan_tile: Callable[[Window], Array],
) -> Task:
    _, row, column = index
    cells = tiling.get_window(row, column)
    is_inside = np.True_ if area is None else area.build_mask_task(cells)
    if is_inside is None:
        return Task(key, create_nan_tile, cells)
    tile_inputs = build_input_tasks(readers, tiling.grid_metric, cells, steps)
    return Task(key, _compute_tile, job_ref, cells, is_inside, create_nan_tile, *tile_inputs)


def _create_nan_tile(output_count: int, dtype: DTypeLike, cells: Window) -> Array:
    return np.full((output_count, *cells.shape), np.nan, dtype)


def _compute_tile(
    job: _TileJob,
    cells: Window,
    is_inside: Array,
    create_nan_tile: Callable[[Window], Array],
    *tile_inputs: TileInput,
) -> Array:
    if not is_inside.any():
        return create_nan_tile(cells)
    with reserve_tile_memory(cells, job.steps):
        features = compute_tile_features(job.grid_metric, cells, job.steps, *tile_inputs)
        if not is_inside.all():
            np.copyto(features, np.nan, where=~is_inside)
        return job.postprocess(features, cells)
