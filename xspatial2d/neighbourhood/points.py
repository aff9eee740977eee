"""The point driver: one task for each tile that has samples, reading only the cells they need."""

import math
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.typing import Key

from xspatial2d.arrays import Array
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Grid, Positions
from xspatial2d.kernels.footprint import gather_runs, is_within_halo
from xspatial2d.neighbourhood.overviews import PyramidReader
from xspatial2d.neighbourhood.plan import Plan, Step, get_longest_exact_range
from xspatial2d.neighbourhood.pyramid import BlockMeans
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.runtime.cancellation import raise_if_cancelled
from xspatial2d.runtime.graph import LazyTaskLayer, create_shared_node

_TILE_SIDE = 512
_GROUPS_PER_CONCATENATION = 8
# A batch of neighbourhoods has about this many cells, so that it stays in the CPU cache.
_TARGET_BATCH_CELLS = 2**18
# Large neighbourhoods still fill a kernel's SIMD vector, unless the batch would exceed the maximum.
_MIN_BATCH_SIZE = 16
_MAX_BATCH_CELLS = 2**24
# A sample in a missing cell takes the value of the nearest valid cell within this radius.
FILL_RADIUS_CELLS = 2


class SampleGroup(NamedTuple):
    """The samples in one tile.

    Attributes:
        sample_indices: (sample,). Their indices among all samples.
        positions: Their fractional cell indices.
        cells: The bounding window of their anchor cells.
    """

    sample_indices: Array
    positions: Positions
    cells: Window


def compute_at_points(
    grid_metric: GridMetric, positions: Positions, plan: Plan, *, fill_empty: bool = False
) -> da.Array:
    """Return the features of `plan` at `positions`, as a lazy (sample, column) array.

    Each layer has a column for each label of each step, then one that is 1 where the cell value
    was filled from a nearby cell. With `fill_empty`, an empty neighbourhood takes the statistic
    of the cell value alone.
    """
    sample_count = len(positions.x)
    groups = group_by_tile(grid_metric, positions)
    metric_ref, metric_graph = create_shared_node("grid-metric", grid_metric)
    readers = PyramidReader.from_plan(plan, grid_metric)
    windows_by_range = {
        b: [get_group_window(grid_metric, group, b) for group in groups]
        for b in set(map(get_longest_exact_range, plan.steps))
    }
    create_group_task = partial(
        _create_group_task,
        readers=readers,
        metric_ref=metric_ref,
        groups=groups,
        windows_by_range=windows_by_range,
        steps=plan.steps,
        fill_empty=fill_empty,
    )
    group_tasks = LazyTaskLayer("gather", (len(groups), len(readers)), create_group_task)
    graph = group_tasks.build_graph([metric_graph, *(reader.graph for reader in readers)])

    concatenation_count = math.ceil(len(groups) / _GROUPS_PER_CONCATENATION)
    create_concatenation_task = partial(_create_concatenation_task, group_tasks)
    concatenations = LazyTaskLayer("concatenate", (concatenation_count,), create_concatenation_task)
    graph = concatenations.build_graph([graph])

    create_assembly_task = partial(_create_assembly_task, concatenations, groups, sample_count)
    assembly = LazyTaskLayer("samples", (1, 1), create_assembly_task)
    column_count = plan.feature_count + len(readers)
    return assembly.build_array(((sample_count,), (column_count,)), plan.dtype, [graph])


def group_by_tile(grid_metric: GridMetric, positions: Positions) -> list[SampleGroup]:
    """Group the `positions` that are not NaN by tile, with the tiles in row-major order."""
    valid_indices = np.flatnonzero(~np.isnan(positions.x))
    rows, columns = grid_metric.find_anchor_cells(positions.select_rows(valid_indices))
    tile_ids = rows // _TILE_SIDE * 2**31 + columns // _TILE_SIDE
    order = np.lexsort((rows, tile_ids))
    group_starts = np.flatnonzero(np.diff(tile_ids[order])) + 1
    groups = []
    for sample_indices in np.split(valid_indices[order], group_starts):
        group_positions = positions.select_rows(sample_indices)
        cells = Window.from_indices(*grid_metric.find_anchor_cells(group_positions))
        groups.append(SampleGroup(sample_indices, group_positions, cells))
    return groups


def get_group_window(grid_metric: GridMetric, group: SampleGroup, b: float) -> Window:
    """Return the cells that `group` needs for range `b`, and to fill missing cell values."""
    halo = grid_metric.compute_halo(b, group.positions.y) if b > 0 else (0, 0)
    return group.cells.pad_window(*(max(side, FILL_RADIUS_CELLS) for side in halo))


def _create_group_task(
    key: Key,
    index: tuple[int, int],
    *,
    readers: list[PyramidReader],
    metric_ref: TaskRef,
    groups: list[SampleGroup],
    windows_by_range: dict[float, list[Window]],
    steps: list[list[Step]],
    fill_empty: bool,
) -> Task:
    group_index, layer_index = index
    group = groups[group_index]
    reader = readers[layer_index]
    window = windows_by_range[get_longest_exact_range(steps[layer_index])][group_index]
    return Task(
        key,
        _compute_group_features,
        values=reader.build_read_task(window),
        window=window,
        block_means=reader.build_blocks_task(group.cells),
        grid_metric=metric_ref,
        positions=group.positions,
        steps=steps[layer_index],
        fill_empty=fill_empty,
    )


def _create_concatenation_task(group_tasks: LazyTaskLayer, key: Key, index: tuple[int]) -> Task:
    """Return the task that concatenates the results of several consecutive groups."""
    (position,) = index
    group_count, layer_count = group_tasks.shape
    start = position * _GROUPS_PER_CONCATENATION
    group_indices = range(start, min(start + _GROUPS_PER_CONCATENATION, group_count))
    results_by_layer = [
        List(*(group_tasks.get_ref(group_index, layer_index) for group_index in group_indices))
        for layer_index in range(layer_count)
    ]
    # Depending on the previous task makes Dask proceed row by row, and release finished chunks.
    previous = TaskRef((key[0], position - 1)) if position > 0 else None
    return Task(key, _concatenate_groups, previous, *results_by_layer)


def _concatenate_groups(_previous: Array | None, *results_by_layer: list[Array]) -> Array:
    """Return (column, sample), with the layers along the columns and groups along the samples."""
    return np.block(list(results_by_layer))


def _create_assembly_task(
    concatenations: LazyTaskLayer,
    groups: list[SampleGroup],
    sample_count: int,
    key: Key,
    _index: tuple[int, int],
) -> Task:
    sample_indices = np.concatenate([group.sample_indices for group in groups])
    blocks = map(concatenations.get_ref, range(len(concatenations)))
    return Task(key, _assemble_samples, sample_indices, sample_count, *blocks)


def _assemble_samples(sample_indices: Array, sample_count: int, *blocks: Array) -> Array:
    """Return (sample, column) in the samples' original order, NaN for those in no group."""
    result = np.full((sample_count, len(blocks[0])), np.nan, blocks[0].dtype)
    result[sample_indices] = np.hstack(blocks).T
    return result


class _GroupInput(NamedTuple):
    """The (row, column) `values` of a window, and each sample's anchor cell as indices into it."""

    values: Array
    rows: Array
    columns: Array


def _compute_group_features(
    *,
    values: Array,
    window: Window,
    block_means: dict[float, BlockMeans],
    grid_metric: GridMetric,
    positions: Positions,
    steps: list[Step],
    fill_empty: bool,
) -> Array:
    """Return one layer's columns of `compute_at_points` for one group, as (column, sample)."""
    rows, columns = grid_metric.find_anchor_cells(positions)
    anchor_window = Window.from_indices(rows, columns)
    group_input = _GroupInput(values, rows - window.rows.start, columns - window.columns.start)
    cell_values, is_filled = _read_cell_values(group_input, window, grid_metric.grid, positions)
    results = []
    for step in steps:
        if step.statistic.is_coarse:
            features = block_means[step.b].compute_step(
                grid_metric, step, anchor_window, y=positions.y, x=positions.x[:, None]
            )[..., 0]
        elif step.b > 0:
            features = _compute_exact_step(group_input, grid_metric, positions, step)
        else:
            features = np.full((len(step.feature_indices), len(rows)), np.nan, values.dtype)
        if fill_empty or step.b == 0:
            is_empty = np.isnan(features[0])
            if is_empty.any():
                features[:, is_empty] = step.statistic.compute_cell_limit(
                    cell_values[is_empty], step.kernel_arguments
                )
        results.append(features)
    return np.vstack([*results, is_filled], dtype=values.dtype)


def _compute_exact_step(
    group_input: _GroupInput, grid_metric: GridMetric, positions: Positions, step: Step
) -> Array:
    """Return the features of `step`, (label, sample), from the cells of each neighbourhood."""
    values, rows, columns = group_input
    halo_rows, halo_columns = grid_metric.compute_halo(step.b, positions.y)
    batch_size = _choose_batch_size(cells_per_sample=4 * halo_rows * halo_columns)
    features = np.empty((len(step.feature_indices), len(rows)), values.dtype)
    for start in range(0, len(rows), batch_size):
        raise_if_cancelled()
        batch = slice(start, start + batch_size)
        starts, stops = grid_metric.compute_point_footprints(step.b, positions.select_rows(batch))
        assert is_within_halo(starts, stops, halo_rows, halo_columns)
        max_cell_count = (stops - starts).sum(axis=1).max(initial=1)
        neighbourhoods = np.empty((len(starts), max_cell_count), values.dtype)
        gather_runs(values, rows[batch], columns[batch], starts, stops, neighbourhoods)
        features[:, batch] = step.statistic.compute_on_rows(neighbourhoods, step.kernel_arguments)
    return features


def _choose_batch_size(cells_per_sample: int) -> int:
    min_size = min(_MIN_BATCH_SIZE, _MAX_BATCH_CELLS // cells_per_sample)
    return max(_TARGET_BATCH_CELLS // cells_per_sample, min_size, 1)


def _read_cell_values(
    group_input: _GroupInput, window: Window, grid: Grid, positions: Positions
) -> tuple[Array, Array]:
    """Return each sample's cell value, and whether it was filled from a nearby valid cell."""
    values, rows, columns = group_input
    is_on_grid = grid.contains_positions(positions)
    cell_values = np.where(is_on_grid, values[rows, columns], np.nan)
    is_missing = np.isnan(cell_values) & is_on_grid
    missing = np.flatnonzero(is_missing)
    if len(missing) > 0:
        missing_input = _GroupInput(values, rows[missing], columns[missing])
        cell_values[missing] = _find_nearest_values(
            missing_input, window, grid, positions.select_rows(missing)
        )
    return cell_values, is_missing & ~np.isnan(cell_values)


def _find_nearest_values(
    group_input: _GroupInput, window: Window, grid: Grid, positions: Positions
) -> Array:
    """Return the nearest valid value within `FILL_RADIUS_CELLS` of each sample, or NaN."""
    # Candidates start from the north-west in any orientation, and ties go to the first.
    offsets = np.arange(-FILL_RADIUS_CELLS, FILL_RADIUS_CELLS + 1)
    southward = 1 if grid.y.step < 0 else -1
    eastward = 1 if grid.x.step > 0 else -1
    # (sample, candidate)
    rows = group_input.rows[:, None] + np.repeat(offsets, len(offsets)) * southward
    columns = group_input.columns[:, None] + np.tile(offsets, len(offsets)) * eastward
    candidates = group_input.values[rows, columns]
    dy = (rows + window.rows.start) - positions.y[:, None]
    dx = (columns + window.columns.start) - positions.x[:, None]
    is_usable = ~np.isnan(candidates) & (np.hypot(dy, dx) <= FILL_RADIUS_CELLS * (1 + 1e-9))

    aspect_ratio = np.abs(grid.x.step / grid.y.step)
    if grid.crs is not None and grid.crs.is_geographic:
        latitudes = grid.y.get_coordinates(positions.y[:, None])
        aspect_ratio = aspect_ratio * np.cos(np.radians(latitudes))
    distances = np.where(is_usable, np.hypot(dy, dx * aspect_ratio).round(9), np.inf)
    nearest = distances.argmin(axis=1)
    return np.where(is_usable, candidates, np.nan)[np.arange(len(nearest)), nearest]
