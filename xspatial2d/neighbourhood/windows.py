"""Rectangles of cells, which may extend past the raster's edges or wrap around in longitude."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from types import EllipsisType
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.raster.stack import Layer, WindowDecoder
from xspatial2d.runtime.graph import Graph, annotate_graph_files, create_shared_node

_MAX_WINDOW_CELLS = 2**27

type _Indexer = tuple[int | slice, ...] | EllipsisType
# The (row, column) offset of a block's cells in a window, and the indexer that selects them.
type _Placement = tuple[int, int, _Indexer]


class Window(NamedTuple):
    """The row and column indices of a rectangle of cells."""

    rows: range
    columns: range

    @classmethod
    def from_shape(cls, shape: tuple[int, int]) -> Window:
        """Return the window that covers an array of `shape`."""
        return cls(range(shape[0]), range(shape[1]))

    @classmethod
    def from_indices(cls, rows: Array, columns: Array) -> Window:
        """Return the bounding window of the indices `rows` and `columns`."""
        return cls(range(rows.min(), rows.max() + 1), range(columns.min(), columns.max() + 1))

    @classmethod
    def from_windows(cls, windows: Iterable[Window]) -> Window:
        """Return the bounding window of `windows`."""
        # (window, axis, first or last)
        bounds = np.array([[(span[0], span[-1]) for span in window] for window in windows])
        return cls.from_indices(bounds[:, 0], bounds[:, 1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def get_offset(self, outer: Window) -> tuple[int, int]:
        """Return the (row, column) of this window's first cell, relative to `outer`."""
        return self.rows.start - outer.rows.start, self.columns.start - outer.columns.start

    def slice_values(self, values: Array, outer: Window) -> Array:
        """Return this window's part of `values`, which are the (row, column) cells of `outer`."""
        top, left = self.get_offset(outer)
        height, width = self.shape
        return values[top : top + height, left : left + width]

    def scale_window(self, factor: int) -> Window:
        """Return the same rectangle on a grid that is `factor` times finer."""
        return Window(*(range(span.start * factor, span.stop * factor) for span in self))

    def pad_window(self, rows: int, columns: int) -> Window:
        """Return this window with `rows` and `columns` added on both sides."""
        padded = Window(
            range(self.rows.start - rows, self.rows.stop + rows),
            range(self.columns.start - columns, self.columns.stop + columns),
        )
        height, width = padded.shape
        if height * width > _MAX_WINDOW_CELLS:
            coarsen = Option("coarsen", 10, python="ds.s2d.coarsen(10)")
            raise InputError(
                t"The range needs windows of {height:,} × {width:,} cells, and the limit is "
                t"{_MAX_WINDOW_CELLS:,}. Use a shorter range, or larger cells: {coarsen}."
            )
        return padded


class WindowReader:
    """Builds the tasks that read windows of one layer. The tasks depend on `graph`."""

    def __init__(self, layer: Layer, grid_metric: GridMetric) -> None:
        self._decoder = layer.decoder
        self._shape = grid_metric.grid.shape
        self._column_period = grid_metric.period
        self._chunk_edges: list[list[int]] | None = None
        # A NumPy array, the name of a Dask array, or a reference to a file-backed array.
        self._source: Array | str | TaskRef
        if isinstance(layer.source, np.ndarray):
            self._source = layer.source
            graph = Graph({}, {})
        elif isinstance(layer.source, da.Array):
            self._source = layer.source.name
            self._chunk_edges = [[0, *accumulate(sizes)] for sizes in layer.source.chunks]
            graph = layer.source.dask
        else:
            self._source, graph = create_shared_node("source", layer.source)
        self.graph = annotate_graph_files(graph, layer.files)

    def __getstate__(self) -> dict[str, object]:
        """Omit `graph`, which Dask sends to the scheduler separately."""
        return {**self.__dict__, "graph": None}

    def build_read_task(self, window: Window) -> Task:
        """Return a task for the decoded (row, column) values, NaN where there is no valid cell."""
        row_segments = _find_segments(window.rows, self._shape[0], period=None)
        column_segments = _find_segments(window.columns, self._shape[1], period=self._column_period)
        placements = []
        blocks = []
        for (top, rows), (left, columns) in product(row_segments, column_segments):
            for (row_offset, column_offset, indexer), block in self._find_blocks(rows, columns):
                placements.append((top + row_offset, left + column_offset, indexer))
                blocks.append(block)
        return Task(None, _assemble_window, self._decoder, window.shape, placements, *blocks)

    def read_window(self, window: Window) -> Array:
        """Read `window` synchronously, for use inside another task."""
        task = self.build_read_task(window)
        return dask.get({**self.graph, "window": task}, "window")

    def _find_blocks(
        self, rows: slice, columns: slice
    ) -> Iterator[tuple[_Placement, DataNode | TaskRef]]:
        """Yield each source block that overlaps `rows` and `columns`, with its placement there."""
        indexer = self._decoder.build_index(rows, columns)
        if isinstance(self._source, np.ndarray):
            yield (0, 0, ...), DataNode(None, self._source[indexer])
        elif self._chunk_edges is None:
            yield (0, 0, indexer), self._source
        else:
            y_axis = self._decoder.axes.index("y")
            x_axis = self._decoder.axes.index("x")
            for overlaps in product(*map(_split_by_chunk, indexer, self._chunk_edges, strict=True)):
                chunk_index, offsets, chunk_indexer = zip(*overlaps, strict=True)
                placement = (offsets[y_axis], offsets[x_axis], chunk_indexer)
                yield placement, TaskRef((self._source, *chunk_index))


def _find_segments(span: range, size: int, period: int | None) -> Iterator[tuple[int, slice]]:
    """Yield (offset in `span`, slice of the axis) for each overlap with an axis of `size` cells.

    An axis with a `period` repeats after that many cells.
    """
    shifts = range(span.start // period * period, span.stop, period) if period else [0]
    for shift in shifts:
        start = max(span.start - shift, 0)
        stop = min(span.stop - shift, size, period or size)
        if start < stop:
            yield start + shift - span.start, slice(start, stop)


def _split_by_chunk(
    indexer: int | slice, edges: list[int]
) -> Iterator[tuple[int, int, int | slice]]:
    """Yield (chunk index, offset in `indexer`, indexer in the chunk) along one axis."""
    if isinstance(indexer, int):
        chunk = bisect_right(edges, indexer) - 1
        yield chunk, 0, indexer - edges[chunk]
        return
    first_chunk = bisect_right(edges, indexer.start) - 1
    for chunk in range(first_chunk, bisect_right(edges, indexer.stop - 1)):
        start = max(indexer.start, edges[chunk])
        stop = min(indexer.stop, edges[chunk + 1])
        yield chunk, start - indexer.start, slice(start - edges[chunk], stop - edges[chunk])


def _assemble_window(
    decoder: WindowDecoder, shape: tuple[int, int], placements: list[_Placement], *blocks: Array
) -> Array:
    window = np.full(shape, np.nan, decoder.encoding.dtype)
    for (top, left, indexer), block in zip(placements, blocks, strict=True):
        values = decoder.decode_window(block[indexer])
        window[top : top + values.shape[0], left : left + values.shape[1]] = values
    return window
