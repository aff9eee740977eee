"""Samples in their normalised form: a GeoDataFrame, and their positions on a grid."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from xspatial2d.arguments import check_known_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Message, Option, format_list
from xspatial2d.geometry.crs import (
    get_transformer,
    is_crs_unknown,
    is_same_crs,
    is_within_degree_range,
    parse_crs,
    transform_coordinates,
)
from xspatial2d.geometry.grid import Grid, Positions
from xspatial2d.raster.nodata import find_sentinel_values
from xspatial2d.samples.columns import parse_numeric_column
from xspatial2d.samples.coordinates import find_coordinate_columns, parse_coordinate_columns
from xspatial2d.samples.geometry_columns import parse_geometry_column
from xspatial2d.samples.summary_rows import reject_summary_rows

# In map units. If a raster extends further than this from the origin of its CRS, samples that are
# all within 360 of the origin are probably in degrees.
_MAX_LOCAL_EXTENT = 5000
_POLYGON_TYPES = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """Samples in the CRS of a grid.

    Attributes:
        table: The user's columns, and a point or polygon for each sample.
        x: (sample,) coordinates of the points or centroids. NaN without a geometry.
        y: As `x`.
        positions: The positions of `x` and `y` on the grid.
    """

    table: gpd.GeoDataFrame
    x: Array
    y: Array
    positions: Positions

    def __len__(self) -> int:
        return len(self.x)

    def select_rows(self, rows: Array) -> Samples:
        """Return the samples at `rows`, which are indices or a mask."""
        return Samples(
            table=self.table.iloc[rows],
            x=self.x[rows],
            y=self.y[rows],
            positions=self.positions.select_rows(rows),
        )

    def get_column(self, name: str) -> pd.Series:
        """Return column `name` of `table`, or raise `InputError` if there is none."""
        check_known_names("column", [name], self.table.columns)
        return self.table[name]

    @property
    def polygon_rows(self) -> Array:
        """The row indices of the samples that are polygons and have a position."""
        type_ids = shapely.get_type_id(self.table.geometry.values)
        return np.flatnonzero(np.isin(type_ids, _POLYGON_TYPES) & ~np.isnan(self.positions.x))


def parse_sample_frame(
    points: object, x: str | None = None, y: str | None = None, crs: object = None
) -> gpd.GeoDataFrame:
    """Return `points` as a GeoDataFrame.

    Args:
        points: A GeoDataFrame, a GeoSeries, or a DataFrame with coordinate or geometry columns.
        x: The name of the x column, or None to detect it.
        y: The name of the y column, or None to detect it.
        crs: The CRS of the coordinates, in any form that pyproj accepts.
    """
    parsed_crs = None if crs is None else parse_crs(crs)
    if isinstance(points, gpd.GeoSeries):
        points = gpd.GeoDataFrame(geometry=points)
    if not isinstance(points, pd.DataFrame):
        raise InputError(
            f"Samples must be a GeoDataFrame or a DataFrame, not {type(points).__name__}. Read a "
            "file with read_samples(...)."
        )
    frame = find_feature_frame(points, x, y)
    if frame is None:
        return _build_point_frame(points, x, y, parsed_crs)
    if parsed_crs is None or is_same_crs(parsed_crs, frame.crs):
        return frame
    if not is_crs_unknown(frame.crs):
        raise InputError(
            t"The samples are in {frame.crs.name}, not {parsed_crs.name}. Omit {Option('crs')}, or "
            t"correct them with points.set_crs(..., allow_override=True)."
        )
    return frame.set_crs(parsed_crs, allow_override=True)


def _build_point_frame(
    table: pd.DataFrame, x: str | None, y: str | None, crs: pyproj.CRS | None
) -> gpd.GeoDataFrame:
    """Return `table` with a point from its coordinate columns, or None where one is missing."""
    _, x_values, y_values, crs = parse_coordinate_columns(table, x, y, crs)
    has_coordinates = ~np.isnan(x_values + y_values)
    points = shapely.points(x_values, y_values)
    points[~has_coordinates] = None
    attributes = pd.DataFrame(table).drop(columns="geometry", errors="ignore")
    reject_summary_rows(attributes, has_coordinates)
    frame = gpd.GeoDataFrame(attributes, geometry=gpd.array.GeometryArray(points), crs=crs)
    frame.attrs = table.attrs
    return frame


def find_feature_frame(
    table: pd.DataFrame, x: str | None, y: str | None
) -> gpd.GeoDataFrame | None:
    """Return `table` as a GeoDataFrame if a geometry column locates its rows, or else None.

    Two coordinate columns have priority over geometries in text, unless `x` and `y` both name the
    column of geometries.
    """
    if x is not None and x == y and x in table:
        shapes = parse_geometry_column(table[[x]])
    elif x is not None or y is not None:
        return None
    elif isinstance(table, gpd.GeoDataFrame) and table.active_geometry_name in table:
        return table
    elif find_coordinate_columns(list(table.columns)):
        return None
    else:
        shapes = parse_geometry_column(table)
    if shapes is None:
        return None
    attributes = table.drop(columns=[shapes.name, "geometry"], errors="ignore")
    frame = gpd.GeoDataFrame(attributes, geometry=shapes.values)
    frame.attrs = table.attrs
    return frame


def compute_centroids(frame: gpd.GeoDataFrame) -> tuple[Array, Array]:
    """Return the x and y of each point or centroid, with NaN where there is no finite geometry."""
    geometry = np.array(frame.geometry.values)
    needs_centroid = shapely.get_type_id(geometry) != shapely.GeometryType.POINT
    geometry[needs_centroid] = shapely.centroid(geometry[needs_centroid])
    coordinates, rows = shapely.get_coordinates(geometry, return_index=True)
    is_finite = np.isfinite(coordinates).all(axis=1)
    centroids = np.full((len(frame), 2), np.nan)
    centroids[rows[is_finite]] = coordinates[is_finite]
    return centroids[:, 0].copy(), centroids[:, 1].copy()


def parse_measurements(frame: gpd.GeoDataFrame, name: str) -> Array:
    """Return column `name` in float64. It must not be a coordinate or contain sentinel values."""
    values = parse_numeric_column(frame, name)
    axis = {"x": 0, "y": 1}.get(name.lower())
    if axis is not None and isinstance(frame, gpd.GeoDataFrame):
        coordinates = compute_centroids(frame)[axis]
        if np.array_equal(values, coordinates, equal_nan=True):
            x_option = Option("x", python="read_samples(..., x=...)")
            raise InputError(
                t"Column {name!r} is both the response and a coordinate. Name the coordinate "
                t"columns with {x_option} and {Option('y')}."
            )
    sentinels = find_sentinel_values(values)
    if sentinels:
        sentinel_list = format_list((f"{value:.10g}" for value in sentinels), quoted=False)
        rows = frame.index[np.isin(values, sentinels)]
        raise InputError(
            f"Column {name!r} has {sentinel_list} in rows {format_list(rows)}, far from all its "
            "other values, like a code for a missing value. Leave those cells blank."
        )
    return values


def locate_samples(points: object, grid: Grid) -> Samples:
    """Transform `points` to the CRS of `grid`, which is assumed if they have none.

    Raises:
        InputError: No sample is on the grid.
    """
    source_frame = parse_sample_frame(points)
    frame = source_frame
    if source_frame.crs is None and grid.crs is not None:
        _reject_undeclared_degrees(source_frame, grid)
        frame = source_frame.set_crs(grid.crs)
    elif grid.crs is not None and not is_same_crs(source_frame.crs, grid.crs):
        # If there is no transformation, this error names a fix, unlike that of GeoPandas.
        get_transformer(source_frame.crs, grid.crs)
        frame = source_frame.to_crs(grid.crs)
    x, y = compute_centroids(frame)
    positions = grid.locate_points(x, y)
    if not grid.contains_positions(positions).any():
        raise InputError(_describe_missing_overlap(source_frame, grid))
    return Samples(table=frame, x=x, y=y, positions=positions)


def _contains_any_point(grid: Grid, x: Array, y: Array, crs: pyproj.CRS | None) -> bool:
    """Return whether any of the points, whose coordinates are in `crs`, is on `grid`."""
    positions = grid.locate_points(*transform_coordinates(x, y, crs, grid.crs))
    return bool(grid.contains_positions(positions).any())


def _reject_undeclared_degrees(frame: gpd.GeoDataFrame, grid: Grid) -> None:
    """Raise `InputError` if `frame`, which has no CRS, appears to be in degrees but `grid` not.

    Degrees that are read as metres are all near a projection's origin, which may be on the grid.
    """
    if grid.crs is None or not grid.crs.is_projected:
        return
    x, y = compute_centroids(frame)
    x = x[~np.isnan(x)]
    y = y[~np.isnan(y)]
    if len(x) == 0 or not is_within_degree_range(x, y):
        return
    fits_as_degrees = _contains_any_point(grid, x, y, pyproj.CRS(4326))
    fits_as_map_units = _contains_any_point(grid, x, y, grid.crs)
    if fits_as_degrees or (fits_as_map_units and np.abs(grid.bounds).max() > _MAX_LOCAL_EXTENT):
        raise InputError(
            t"The samples have no CRS, and look like degrees, but the raster is in "
            t"{grid.crs.name}. If they are, read them with {Option('crs', 4326)}; if not, with the "
            t"raster's CRS."
        )


def _describe_missing_overlap(frame: gpd.GeoDataFrame, grid: Grid) -> Message:
    """Return the error message for a `frame` that has no sample on `grid`."""
    x, y = compute_centroids(frame)
    if np.isnan(x).all():
        return f"No sample lies on the raster: none of the {len(x)} samples has coordinates."
    if _contains_any_point(grid, x=y, y=x, crs=frame.crs):
        hint = (
            t"They would fit with x and y swapped: exchange the values of {Option('x')} and "
            t"{Option('y')}."
        )
    elif grid.crs is None:
        hint = t"Set the raster's CRS with {Option('crs', python='ds.rio.write_crs(...)')}."
    else:
        option = Option("crs", python="read_samples(..., crs=) or points.set_crs(...)")
        hint = t"Check their CRS, and set it with {option}."
    extent = (np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y))
    return (
        t"No sample lies on the raster. The samples span {describe_extent(extent, frame.crs)}, and "
        t"the raster {describe_extent(grid.bounds, grid.crs)}. {hint}"
    )


def describe_extent(bounds: tuple[float, ...], crs: pyproj.CRS | None) -> str:
    """Format (west, south, east, north) `bounds` and their `crs` for a message."""
    west, south, east, north = (f"{edge:.8g}" for edge in bounds)
    return f"x {west} to {east}, y {south} to {north} ({'no CRS' if crs is None else crs.name})"
