"""Building a raster from a table of cell centres."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.geometry.crs import is_crs_unknown, is_within_degree_range, parse_crs
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.raster.covariates import check_distinct_covariates
from xspatial2d.raster.georeference import build_spatial_coords
from xspatial2d.raster.tags import CATEGORICAL, KIND
from xspatial2d.samples.column_types import infer_column_type
from xspatial2d.samples.columns import parse_numeric_column, read_labels
from xspatial2d.samples.coordinates import find_coordinate_columns, parse_coordinate_columns
from xspatial2d.samples.table import compute_centroids, find_feature_frame

# A raster may exceed one of these two limits, but not both.
_MAX_CELLS = 10**8
_MAX_CELLS_PER_ROW = 100
# The rounding error allowed in a coordinate, as a fraction of the cell size.
_ROUNDING_TOLERANCE = 0.1
_SPACING_SAMPLE_SIZE = 500
_IDENTIFIER_NAME = re.compile(
    r"(.*[a-z_ ]|)(ID|Id)|(?i:(.*[_ ]|f|object|grid|cell|point)?id|index|Unnamed: \d+)"
)


class _AxisFit(NamedTuple):
    """The (row,) index of each coordinate on an ascending axis from `start` to `end`."""

    indices: Array
    start: float
    end: float


def from_table(
    cells: pd.DataFrame, x: str | None = None, y: str | None = None, crs: object = None
) -> xr.Dataset:
    """Convert a table of cell centres to a north-up Dataset, with a variable per other column.

    Rows may be in any order, and absent cells are missing. Text columns are categorical. A column
    of distinct integers that is named like an identifier, such as `GridID`, becomes a coordinate.

    Args:
        cells: The table.
        x: The column of longitudes or eastings, if its name is not recognised.
        y: The column of latitudes or northings.
        crs: The CRS. By default, longitude and latitude columns are WGS 84.

    Returns:
        A Dataset with a variable for each column.

    >>> cells = pd.DataFrame({"x": [5, 15, 5], "y": [0, 0, 10], "height": [1.0, 2.0, 3.0]})
    >>> from_table(cells, crs=32750).height.values
    array([[ 3., nan],
           [ 1.,  2.]])
    """
    grid_crs = None if crs is None else parse_crs(crs)
    features = find_feature_frame(cells, x, y)
    if features is not None:
        if grid_crs is None or not is_crs_unknown(features.crs):
            grid_crs = features.crs
        cells = _replace_geometry_by_centroids(features)
        x = "_x"
        y = "_y"
    elif isinstance(cells, gpd.GeoDataFrame):
        cells = pd.DataFrame(cells.drop(columns=cells.active_geometry_name))
    coordinate_columns, xs, ys, implied_crs = parse_coordinate_columns(cells, x, y, grid_crs)
    _check_coordinates_present(cells, xs, ys)
    if grid_crs is None and is_within_degree_range(xs, ys):
        grid_crs = implied_crs

    grid, flat_indices = _fit_grid(xs, ys, grid_crs)
    is_duplicate = pd.Series(flat_indices).duplicated().to_numpy()
    if is_duplicate.any():
        index = is_duplicate.argmax()
        raise InputError(
            f"{is_duplicate.sum()} cells are repeated, first at x={xs[index]:.10g}, "
            f"y={ys[index]:.10g} (row {cells.index[index]}). Keep one row per cell, as with "
            f"cells.groupby({list(coordinate_columns)}).mean()."
        )
    # `Dataset.to_dataframe` turns the scalar coordinate that has the CRS into a column of zeros.
    columns = [name for name in cells.columns if name not in (*coordinate_columns, "spatial_ref")]
    return _build_dataset(cells, columns, grid, flat_indices)


def _check_coordinates_present(cells: pd.DataFrame, xs: Array, ys: Array) -> None:
    if not len(xs):
        raise InputError("The table has no coordinates. Every cell needs a row with x and y.")
    is_missing = np.isnan(xs + ys)
    if is_missing.any():
        raise InputError(
            f"Rows {format_list(cells.index[is_missing])} have no coordinates. Every cell needs "
            "x and y; drop the rows that lack one."
        )


def _replace_geometry_by_centroids(cells: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return `cells` with columns `_x` and `_y` instead of its geometry and coordinate columns."""
    xs, ys = compute_centroids(cells)
    pairs = find_coordinate_columns(list(cells.columns))
    coordinate_columns = [name for pair in pairs for name in pair]
    attributes = cells.drop(columns=[cells.active_geometry_name, *coordinate_columns])
    return pd.DataFrame(attributes).assign(_x=xs, _y=ys)


def _build_dataset(
    cells: pd.DataFrame, columns: list[str], grid: Grid, flat_indices: Array
) -> xr.Dataset:
    """Scatter each of `columns` to the (row,) `flat_indices` of `grid`."""
    check_distinct_covariates(map(str, columns))
    # A measurement may itself be called x or y.
    dims = ("northing", "easting") if {"x", "y"} & set(columns) else ("y", "x")
    coords = build_spatial_coords(
        grid, xr.Variable(dims[0], grid.y.centres), xr.Variable(dims[1], grid.x.centres)
    )
    layers = {}
    for name in columns:
        values, attrs = _parse_column(cells, name)
        data = np.full(grid.shape, None if values.dtype == object else np.nan, values.dtype)
        data.flat[flat_indices] = values
        layers[str(name)] = xr.Variable(dims, data, attrs, {"grid_mapping": "spatial_ref"})
    identifiers = [str(name) for name in columns if _is_identifier(cells[name])]
    return xr.Dataset(layers, coords).set_coords(identifiers)


def _is_identifier(column: pd.Series) -> bool:
    if not _IDENTIFIER_NAME.fullmatch(str(column.name)):
        return False
    has_fractions = column.dtype.kind == "f" and (column % 1).any()
    return column.is_unique and not has_fractions


def _parse_column(cells: pd.DataFrame, name: str) -> tuple[Array, dict[Hashable, str]]:
    """Return a column's (row,) values, as floats or text labels, and its layer's attributes."""
    column = cells[name]
    is_categorical = not pd.api.types.is_numeric_dtype(column) and (
        infer_column_type(column, "predictor") in ("classes", "dates")
    )
    attrs: dict[Hashable, str] = {KIND: CATEGORICAL} if is_categorical else {}
    # Declared categories that are numbers stay codes, which `nodata=` can mask.
    has_numeric_codes = isinstance(column.dtype, pd.CategoricalDtype) and (
        pd.to_numeric(column.astype(object), errors="coerce").count() == column.count()
    )
    if is_categorical and not has_numeric_codes:
        labels = read_labels(cells, name).map(str, na_action="ignore")
        return labels.to_numpy(object, na_value=None), attrs
    is_numpy_numeric = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    dtype = np.result_type(column.dtype if is_numpy_numeric else float, np.float32)
    return parse_numeric_column(cells, name).astype(dtype), attrs


def _fit_grid(xs: Array, ys: Array, crs: pyproj.CRS | None) -> tuple[Grid, Array]:
    """Return the north-up grid through the (row,) coordinates, and each row's flat index in it."""
    tolerance = _ROUNDING_TOLERANCE * _estimate_spacing(xs, ys)
    columns, west, east = _fit_axis("x", xs, tolerance)
    rows_from_south, south, north = _fit_axis("y", ys, tolerance)
    height = int(rows_from_south.max()) + 1
    width = int(columns.max()) + 1
    if height * width > max(_MAX_CELLS, _MAX_CELLS_PER_ROW * len(xs)):
        raise InputError(
            f"The {len(xs):,} rows would make a raster of {height:,} × {width:,} cells, past the "
            f"limit of {_MAX_CELLS:,} cells and {_MAX_CELLS_PER_ROW} per row. Look for stray "
            "coordinates, or make a raster of each region."
        )
    y_axis = Axis.from_centres("y", np.linspace(north, south, height))
    x_axis = Axis.from_centres("x", np.linspace(west, east, width))
    rows = height - 1 - rows_from_south.astype(np.int64)
    return Grid(y=y_axis, x=x_axis, crs=crs), rows * width + columns.astype(np.int64)


def _estimate_spacing(xs: Array, ys: Array) -> float:
    """Return the first decile of the nearest-neighbour distances in a cluster of the points."""
    middle = len(xs) // 2
    count = min(len(xs), _SPACING_SAMPLE_SIZE)
    distances_to_middle = np.hypot(xs - xs[middle], ys - ys[middle])
    cluster = np.argpartition(distances_to_middle, count - 1)[:count]
    points = np.unique(xs[cluster] + 1j * ys[cluster])
    sorted_distances = np.sort(np.abs(points[:, None] - points))
    nearest_distances = sorted_distances[:, min(1, len(points) - 1)]
    return float(np.quantile(nearest_distances, 0.1, method="higher"))


def _fit_axis(name: str, coordinates: Array, tolerance: float) -> _AxisFit:
    """Fit an evenly spaced axis. Coordinates within `tolerance` are on the same grid line."""
    distinct = np.sort(pd.unique(coordinates))
    lines = distinct[np.r_[True, np.diff(distinct) > tolerance]]
    start = lines[0]
    end = lines[-1]
    if len(lines) == 1 and np.ptp(distinct) <= tolerance:
        return _AxisFit(np.zeros(len(coordinates)), start, end)
    gaps = np.diff(lines) if len(lines) > 1 else np.array([tolerance])
    # Gaps of two or more steps are absent lines.
    approximate_step = gaps[gaps < 1.5 * gaps.min()].mean()
    step_count = np.round(gaps / approximate_step).sum()
    step = (end - start) / step_count if end > start else approximate_step
    fractional_indices = (coordinates - start) / step
    indices = np.round(fractional_indices)
    errors = np.abs(fractional_indices - indices)
    if errors.max() > _ROUNDING_TOLERANCE:
        raise InputError(
            f"The points lie on no regular grid: {name}={coordinates[errors.argmax()]:.10g} falls "
            f"between lines {step:.6g} apart. Pass cell centres in the CRS of their grid, or read "
            "scattered samples with read_samples(...)."
        )
    return _AxisFit(indices, start, end)
