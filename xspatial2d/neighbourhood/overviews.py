"""Reading the block means of a layer.

The task that needs small blocks averages them from the cells. Larger blocks are averaged from an
overview, which all tasks share and which is small enough to stay in memory. Each overview is
16 times coarser than its source.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import dask.array as da
import numpy as np
from dask.task_spec import Task
from dask.typing import Key

from xspatial2d.arrays import Array
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.kernels.pyramid import downsample_by_two
from xspatial2d.neighbourhood.plan import Plan, Step
from xspatial2d.neighbourhood.pyramid import BlockMeans, PyramidLevel, get_block_factor
from xspatial2d.neighbourhood.windows import Window, WindowReader
from xspatial2d.raster.stack import Layer
from xspatial2d.runtime.graph import Graph, LazyTaskLayer, clone_array_tasks

_OVERVIEW_RATIO = 16
_OVERVIEW_CHUNK_SIDE = 64

type _PlaneSource = _CellSource | _Overview
# For each range: the ratio of its blocks to those of the source, and the blocks that it needs.
type _BlockRequests = dict[float, tuple[int, Window]]


class PyramidReader(WindowReader):
    """Reads windows of a layer's cells, and the block means that its coarse `steps` need."""

    def __init__(self, layer: Layer, grid_metric: GridMetric, steps: Sequence[Step]) -> None:
        super().__init__(layer, grid_metric)
        coarse_steps = [step for step in steps if step.statistic.is_coarse]
        self._levels_by_range = {
            step.b: PyramidLevel.from_factor(grid_metric, get_block_factor(grid_metric, step.b))
            for step in coarse_steps
        }
        codes = [step.kernel_arguments for step in coarse_steps if step.statistic.is_categorical]
        self._codes = np.unique(np.concatenate(codes)) if codes else None
        self._sources_by_factor: dict[int, _PlaneSource] = {
            1: _CellSource(self, grid_metric, self._codes)
        }
        max_factor = max((level.factor for level in self._levels_by_range.values()), default=1)
        if max_factor >= _OVERVIEW_RATIO:
            self._add_overviews(layer, grid_metric, max_factor)

    @classmethod
    def from_plan(cls, plan: Plan, grid_metric: GridMetric) -> list[PyramidReader]:
        """Return a reader for each layer of `plan`."""
        return [
            cls(layer, grid_metric, steps)
            for layer, steps in zip(plan.layers, plan.steps, strict=True)
        ]

    def _add_overviews(self, layer: Layer, grid_metric: GridMetric, max_factor: int) -> None:
        if isinstance(layer.source, da.Array):
            # Chunks shared with the map would all stay in memory from this pass until the map's.
            layer = replace(layer, source=clone_array_tasks(layer.source))
        reader = WindowReader(layer, grid_metric)
        source: _PlaneSource = _CellSource(reader, grid_metric, self._codes)
        graph = reader.graph
        factor = _OVERVIEW_RATIO
        while factor <= max_factor:
            source = _Overview(source, PyramidLevel.from_factor(grid_metric, factor))
            self._sources_by_factor[factor] = source
            graph = source.chunk_tasks.build_graph([graph])
            factor *= _OVERVIEW_RATIO
        self.graph = Graph.merge(self.graph, graph)

    def build_blocks_task(self, cells: Window) -> Task:
        """Return a task for the `BlockMeans` of each range, valid at any position in `cells`."""
        requests_by_factor: dict[int, _BlockRequests] = {}
        for b, level in self._levels_by_range.items():
            source_factor = max(
                factor for factor in self._sources_by_factor if factor <= level.factor
            )
            requests = requests_by_factor.setdefault(source_factor, {})
            requests[b] = (level.factor // source_factor, level.get_required_blocks(cells, b))

        tasks = []
        for source_factor, requests in requests_by_factor.items():
            source_window = Window.from_windows(
                blocks.scale_window(ratio) for ratio, blocks in requests.values()
            )
            planes = self._sources_by_factor[source_factor].build_planes_task(source_window)
            task = Task(None, _compute_block_means, planes, source_window, requests, self._codes)
            tasks.append(task)
        return Task(None, _merge_block_means, *tasks)


class _CellSource:
    """The finest source of planes: the cells themselves, addressed by their global indices."""

    def __init__(self, reader: WindowReader, grid_metric: GridMetric, codes: Array | None) -> None:
        self._reader = reader
        self._level = PyramidLevel.from_factor(grid_metric, 1)
        self._codes = codes

    def build_planes_task(self, window: Window) -> Task:
        """Return a task for an iterable of the (row, column) planes of `window`."""
        values = self._reader.build_read_task(self._level.get_cell_window(window))
        return Task(None, _generate_planes, values, self._codes)


def _generate_planes(values: Array, codes: Array | None) -> Iterable[Array]:
    """Return `values` as one plane, or the indicator of each of `codes`, created lazily."""
    if codes is None:
        return [values]
    zero_or_nan = values * 0
    return (zero_or_nan + (values == code) for code in codes)


class _Overview:
    """The block means of an entire layer at one `level`, in chunks that tasks share."""

    def __init__(self, source: _PlaneSource, level: PyramidLevel) -> None:
        rows, columns = level.extent
        if level.cell_metric.period:
            # A neighbourhood can wrap around in longitude.
            columns = level.extent.pad_window(0, len(columns)).columns
        self._extent = Window(rows, columns)
        chunk_counts = tuple(math.ceil(side / _OVERVIEW_CHUNK_SIDE) for side in self._extent.shape)
        create_task = partial(_create_chunk_task, source, self._extent)
        self.chunk_tasks = LazyTaskLayer("overview", chunk_counts, create_task)

    def build_planes_task(self, window: Window) -> Task:
        """Return a task for the (plane, row, column) means of `window`, NaN outside the extent."""
        top, left = window.get_offset(self._extent)
        height, width = window.shape
        row_count, column_count = self.chunk_tasks.shape
        chunk_rows = _find_overlapping_chunks(top, height, row_count)
        chunk_columns = _find_overlapping_chunks(left, width, column_count)
        offsets = []
        chunks = []
        for row, column in product(chunk_rows, chunk_columns):
            offsets.append((row * _OVERVIEW_CHUNK_SIDE - top, column * _OVERVIEW_CHUNK_SIDE - left))
            chunks.append(self.chunk_tasks.get_ref(row, column))
        return Task(None, _mosaic_chunks, window.shape, offsets, *chunks)


def _find_overlapping_chunks(start: int, length: int, chunk_count: int) -> range:
    first_chunk = max(start, 0) // _OVERVIEW_CHUNK_SIDE
    return range(first_chunk, min(math.ceil((start + length) / _OVERVIEW_CHUNK_SIDE), chunk_count))


def _create_chunk_task(
    source: _PlaneSource, extent: Window, key: Key, index: tuple[int, int]
) -> Task:
    rows, columns = (
        span[chunk * _OVERVIEW_CHUNK_SIDE : (chunk + 1) * _OVERVIEW_CHUNK_SIDE]
        for span, chunk in zip(extent, index, strict=True)
    )
    planes = source.build_planes_task(Window(rows, columns).scale_window(_OVERVIEW_RATIO))
    return Task(key, _downsample_planes, planes, _OVERVIEW_RATIO)


def _downsample_planes(planes: Iterable[Array], ratio: int) -> Array:
    return np.array([_downsample_plane(plane, ratio) for plane in planes])


def _downsample_plane(plane: Array, ratio: int) -> Array:
    """Average `plane` (row, column) by repeated halving. `ratio` is a power of two."""
    for _ in range(ratio.bit_length() - 1):
        plane = downsample_by_two(np.ascontiguousarray(plane))
    return plane


def _mosaic_chunks(shape: tuple[int, int], offsets: list[tuple[int, int]], *chunks: Array) -> Array:
    """Return (plane, *shape), with each of `chunks` at its offset and clipped to the bounds."""
    height, width = shape
    mosaic = np.full((len(chunks[0]), height, width), np.nan, chunks[0].dtype)
    for (top, left), chunk in zip(offsets, chunks, strict=True):
        overlap = chunk[:, max(-top, 0) : height - top, max(-left, 0) : width - left]
        row = max(top, 0)
        column = max(left, 0)
        mosaic[:, row : row + overlap.shape[1], column : column + overlap.shape[2]] = overlap
    return mosaic


def _compute_block_means(
    planes: Iterable[Array], source_window: Window, requests: _BlockRequests, codes: Array | None
) -> dict[float, BlockMeans]:
    """Downsample `planes`, which cover `source_window`, for each range in `requests`."""
    means: dict[float, list[Array]] = {b: [] for b in requests}
    for plane in planes:
        for b, (ratio, blocks) in requests.items():
            values = blocks.scale_window(ratio).slice_values(plane, source_window)
            means[b].append(_downsample_plane(values, ratio))
    return {b: BlockMeans(blocks, np.array(means[b]), codes) for b, (_, blocks) in requests.items()}


def _merge_block_means(*mappings: dict[float, BlockMeans]) -> dict[float, BlockMeans]:
    return {b: block_means for mapping in mappings for b, block_means in mapping.items()}
