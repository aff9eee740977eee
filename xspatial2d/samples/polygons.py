"""Boundaries and districts in their normalised form: valid polygons, in the CRS of a grid.

A parameter called `argument` names the user's argument in error messages.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Message, Option, format_list
from xspatial2d.geometry.crs import is_crs_unknown, is_same_crs
from xspatial2d.geometry.grid import Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.samples.reprojection import reproject_polygons
from xspatial2d.samples.table import describe_extent, find_feature_frame

# The (x, y) offset of a polygon, in cells. It moves edges off the cell centres, so that each cell
# belongs to exactly one of two adjacent polygons.
_OFFSET_IN_CELLS = np.array([-1e-6, 1.4142e-6])


def parse_polygon_frame(polygons: object, argument: Message | Option) -> gpd.GeoDataFrame:
    """Return `polygons` as a GeoDataFrame, or raise `InputError` if any is a point or a line.

    `polygons` is a data frame, a GeoSeries, or one or more Shapely geometries, which have no CRS
    and later take the raster's.
    """
    if isinstance(polygons, shapely.Geometry):
        polygons = [polygons]
    if isinstance(polygons, list | tuple) and shapely.is_valid_input(polygons).all():
        polygons = gpd.GeoSeries(polygons)
    if isinstance(polygons, gpd.GeoSeries):
        polygons = gpd.GeoDataFrame(geometry=polygons)
    frame = find_feature_frame(polygons, None, None) if isinstance(polygons, pd.DataFrame) else None
    if frame is None:
        raise InputError(
            t"{argument} must be polygons or their file, but this {type(polygons).__name__} has "
            t"none. Pass a GeoDataFrame, or the path of a GeoPackage or shapefile."
        )
    shapes = frame.geometry.values
    is_point_or_line = (shapely.get_dimensions(shapes) < 2) & ~shapes.isna() & ~shapes.is_empty
    if is_point_or_line.any():
        rows = frame.index[is_point_or_line]
        raise InputError(
            t"{argument} must be polygons, but rows {format_list(rows, 5)} are points or lines. "
            t"Drop those rows, or convert them with .buffer(...) or .polygonize()."
        )
    return frame


def project_polygons(grid: Grid, frame: gpd.GeoDataFrame, argument: Message | Option) -> Array:
    """Return the polygons of `frame` in the CRS of `grid`. At least one must overlap the grid."""
    shapes, _ = project_polygon_frame(grid, frame, argument)
    return shapes


def project_polygon_frame(
    grid: Grid, frame: gpd.GeoDataFrame, argument: Message | Option
) -> tuple[Array, Array]:
    """Return `project_polygons`, and a mask of the polygons that were clipped far from `grid`."""
    shapes = repair_polygons(frame.geometry.values)
    is_clipped = np.zeros(len(shapes), bool)
    if (
        not is_crs_unknown(frame.crs)
        and grid.crs is not None
        and not is_same_crs(frame.crs, grid.crs)
    ):
        shapes, is_clipped = reproject_polygons(shapes, frame.crs, grid, grid.crs)
    if not any(clip_to_grid(grid, shape).area > 0 for shape in shapes):
        description = "holds no polygon"
        if shapely.area(repair_polygons(frame.geometry.values)).any():
            description = f"spans {describe_extent(tuple(frame.total_bounds), frame.crs)}"
        raise InputError(
            t"{argument} lies nowhere on the raster: it {description}, and the raster spans "
            t"{describe_extent(grid.bounds, grid.crs)}. Check the file, and its CRS."
        )
    return shapes, is_clipped


def clip_to_grid(grid: Grid, shape: shapely.Geometry) -> shapely.Geometry:
    """Return the part of `shape` within the bounds of `grid`, wrapping longitudes if it has any."""
    period = grid.longitude_period
    x_shifts = (0, -period, period) if period else (0,)
    extent = shapely.box(*grid.bounds)
    parts = []
    for x_shift in x_shifts:
        shifted = _translate_shape(shape, np.array([x_shift, 0]))
        if extent.intersects(shifted):
            parts.append(shifted if extent.covers(shifted) else shifted & extent)
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def offset_polygon(grid: Grid, shape: shapely.Geometry) -> shapely.Geometry:
    """Translate `shape` by about a millionth of a cell, so that no cell centre is on an edge."""
    return _translate_shape(shape, _compute_offset(grid))


def remove_polygon_offset(grid: Grid, shape: shapely.Geometry) -> shapely.Geometry:
    """Invert `offset_polygon`."""
    return _translate_shape(shape, -_compute_offset(grid))


def _compute_offset(grid: Grid) -> Array:
    return _OFFSET_IN_CELLS * np.abs([grid.x.step, grid.y.step])


def _translate_shape(shape: shapely.Geometry, offset: Array) -> shapely.Geometry:
    return shapely.transform(shape, lambda coordinates: coordinates + offset)
