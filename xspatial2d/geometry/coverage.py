"""The exact fraction of each grid cell that a polygon covers."""

import numpy as np
import shapely

from xspatial2d.arrays import Array
from xspatial2d.geometry.grid import Grid

# A smaller fraction of a cell, or of a polygon smaller than a cell, is rounding error.
_TOLERANCE = 1e-9


def compute_coverage(polygon: shapely.Geometry, grid: Grid, rows: range, columns: range) -> Array:
    """Return (row, column) fractions in [0, 1]. `polygon` must be within `rows` and `columns`.

    The boundary is split at cell edges. By Green's theorem, each segment adds a signed trapezoid
    to the cell that contains it, and its full height to every later cell of the row. The cost is
    linear in the boundary's length, plus one cumulative sum.
    """
    starts, ends = _extract_edges(polygon)
    origin = np.array(
        [grid.x.get_coordinates(columns.start - 0.5), grid.y.get_coordinates(rows.start - 0.5)]
    )
    step = np.array([grid.x.step, grid.y.step])
    size = np.array([len(columns), len(rows)])
    starts, ends = _split_at_integers((starts - origin) / step, (ends - origin) / step)

    midpoints = (starts + ends) / 2
    column, row = np.clip(np.floor(midpoints).astype(np.int64), 0, size - 1).T
    heights = ends[:, 1] - starts[:, 1]
    cell_indices = row * len(columns) + column
    height_sums = np.bincount(cell_indices, heights, size.prod())
    # The area between a segment and the start of its cell.
    trapezoid_sums = np.bincount(cell_indices, heights * (midpoints[:, 0] - column), size.prod())
    shape = (len(rows), len(columns))
    coverage = np.abs(height_sums.reshape(shape).cumsum(axis=1) - trapezoid_sums.reshape(shape))
    coverage[coverage < _TOLERANCE * coverage.max()] = 0
    coverage[coverage > 1 - _TOLERANCE] = 1
    return coverage


def _extract_edges(polygon: shapely.Geometry) -> tuple[Array, Array]:
    """Return the (edge, xy) starts and ends of all rings, with holes wound opposite to shells."""
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(polygon)))
    vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring_indices[:-1] == ring_indices[1:]
    return vertices[:-1][is_edge], vertices[1:][is_edge]


def _split_at_integers(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Split segments wherever x or y is an integer, so that each lies in one cell."""
    segment_indices = np.arange(len(starts))
    # A split point is the index of its parent segment, and a fraction of that segment's length.
    parent_parts = [segment_indices, segment_indices]
    fraction_parts = [np.zeros(len(starts)), np.ones(len(starts))]
    for start, end in zip(starts.T, ends.T, strict=True):
        first_line = np.floor(np.minimum(start, end)) + 1
        counts = np.maximum(np.ceil(np.maximum(start, end)) - first_line, 0).astype(np.int64)
        parents = np.repeat(segment_indices, counts)
        lines = first_line[parents] + np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
        parent_parts.append(parents)
        fraction_parts.append((lines - start[parents]) / (end - start)[parents])
    parents = np.concatenate(parent_parts)
    fractions = np.concatenate(fraction_parts)
    order = np.lexsort((fractions, parents))
    parents = parents[order]
    points = starts[parents] + fractions[order, None] * (ends - starts)[parents]
    is_segment = parents[:-1] == parents[1:]
    return points[:-1][is_segment], points[1:][is_segment]
