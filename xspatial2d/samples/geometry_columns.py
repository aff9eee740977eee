"""Geometries stored as text in one column: WKT, GeoJSON, or geopoints (two decimal degrees)."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.geometry.crs import parse_crs
from xspatial2d.samples.column_types import ALL_MARKERS, convert_to_text, drop_markers

_GEOMETRY = re.compile(
    r'(SRID=\d+;)?(MULTI)?(POINT|POLYGON)\s*(Z?M?\s*\(|EMPTY)|\{.*"coordinates"', re.I | re.DOTALL
)
# ODK writes "latitude longitude altitude accuracy". Others write the first two, in any order.
_PAIR = r"\(?(?P<first>[+-]?\d{1,3}\.\d+)(?:[,;] *| +)(?P<second>[+-]?\d{1,3}\.\d+)"
_GEOPOINT = re.compile(rf"{_PAIR}(?P<rest>(?: +-?[\d.]+(?:E-?\d+)?){{0,2}})\)?")


def is_geometry(cell: object) -> bool:
    """Return whether `cell` is a point or polygon as WKT or GeoJSON."""
    return isinstance(cell, str) and _GEOMETRY.match(cell.strip()) is not None


def is_geopoint(cell: object) -> bool:
    """Return whether `cell` contains both coordinates in decimal degrees."""
    return isinstance(cell, str) and _GEOPOINT.fullmatch(cell.strip()) is not None


def parse_geometry_column(table: pd.DataFrame) -> gpd.GeoSeries | None:
    """Parse the only column of WKT or GeoJSON in `table`, or else its only column of geopoints.

    Returns:
        The geometries, with the name of their column, or None if there is no such column.
    """
    geometry_columns = []
    geopoint_columns = []
    for _, column in table.items():
        first_cell = next((cell for cell in column.dropna() if str(cell) not in ALL_MARKERS), None)
        if is_geometry(first_cell):
            geometry_columns.append(column)
        if is_geopoint(first_cell):
            geopoint_columns.append(column)
    if len(geometry_columns) == 1:
        return _parse_geometries(geometry_columns[0])
    if geometry_columns or not geopoint_columns:
        return None
    if len(geopoint_columns) > 1:
        names = [column.name for column in geopoint_columns]
        raise InputError(
            t"Columns {format_list(names)} each hold both coordinates. Choose one, as in "
            t"{Option('x', names[0])}, {Option('y', names[0])}."
        )
    return _parse_geopoints(geopoint_columns[0])


def _parse_geometries(column: pd.Series) -> gpd.GeoSeries:
    """Parse WKT, whose CRS is its SRID prefix if any, or GeoJSON, which is in WGS 84."""
    texts = drop_markers(convert_to_text(column))
    srids = texts.str.extract(r"(?i)^SRID=(\d+);", expand=False).dropna().unique()
    cells = texts.str.replace(r"(?i)^SRID=\d+;", "", regex=True).to_numpy(object, na_value=None)
    if texts.dropna().iloc[0].startswith("{"):
        shapes = shapely.from_geojson(cells, on_invalid="ignore")
        default_crs = 4326
    else:
        shapes = shapely.from_wkt(cells, on_invalid="ignore")
        default_crs = None
    is_invalid = shapely.is_missing(shapes) & texts.notna().to_numpy()
    if is_invalid.any() or len(srids) > 1:
        rows = column.index[is_invalid] if is_invalid.any() else column.index
        raise InputError(
            f"Column {column.name!r} must hold geometries in one CRS. Correct or blank rows "
            f"{format_list(rows, 5)}."
        )
    crs = parse_crs(int(srids[0])) if len(srids) == 1 else default_crs
    return gpd.GeoSeries(shapes, column.index, crs, name=column.name)


def _parse_geopoints(column: pd.Series) -> gpd.GeoSeries:
    """Parse geopoints. Their axis order comes from the header, or from the four fields of ODK."""
    cells = drop_markers(convert_to_text(column))
    parts = cells.str.extract(f"^{_GEOPOINT.pattern}$")
    first = parts["first"].astype(float).to_numpy()
    second = parts["second"].astype(float).to_numpy()
    header = str(column.name).lower()
    has_odk_fields = parts["rest"].str.split().str.len().eq(2).any()
    if re.search("(lon|lng).*lat", header):
        longitudes = first
        latitudes = second
    elif has_odk_fields or re.search("lat.*(lon|lng)|geopoint", header):
        longitudes = second
        latitudes = first
    else:
        raise InputError(
            f"Column {column.name!r} holds both coordinates, in an unknown order. Rename it to "
            "'lat_lon' or 'lon_lat'."
        )
    is_valid = (np.abs(latitudes) <= 90) & (np.abs(longitudes) <= 360)
    is_invalid = cells.notna().to_numpy() & ~is_valid
    if is_invalid.any():
        raise InputError(
            f"Column {column.name!r} must hold a latitude and a longitude in decimal degrees. "
            f"Correct or blank rows {format_list(column.index[is_invalid], 5)}."
        )
    shapes = np.where(is_valid, shapely.points(longitudes, latitudes), None)
    return gpd.GeoSeries(shapes, column.index, 4326, name=column.name)
