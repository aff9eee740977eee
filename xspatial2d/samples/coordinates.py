"""Detecting the coordinate columns of a table by their names, and parsing their values."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyproj

from xspatial2d.arguments import check_known_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.geometry.crs import is_within_degree_range
from xspatial2d.samples.angles import (
    EAST_WEST,
    LATITUDE_NAMES,
    LONGITUDE_NAMES,
    NORTH_SOUTH,
    combine_angle_columns,
    parse_angle_column,
)
from xspatial2d.samples.columns import normalise_header

type ColumnPair = tuple[Hashable, Hashable]

# All patterns match normalised headers. An affix is text before or after the axis name.
_COMMON_AFFIX = (
    r"gps|coord(inate)?s?|(geo)?point|location|site|sample|centroid|wgs\d*|gda\d+|nad83|etrs\d*"
)
_GEOGRAPHIC_AFFIXES = (
    rf"({_COMMON_AFFIX}|dd?|dms|deg|degrees?|dec|decimal|[nsew]|north|south|east|west)*"
)
_ANGULAR_UNIT = r"dd|dms|(dec|decimal)?deg(rees?)?"
_PROJECTED_SYSTEM = r"utm\d*[ns]?|mga\d*|lv\d+|coord(inate)?s?"
_PROJECTED_AFFIXES = rf"({_COMMON_AFFIX}|{_PROJECTED_SYSTEM}|m|metres|meters)*"


def _build_geographic_pattern(axis: str, names: str) -> str:
    """Return a pattern for headers such as "GPS Lon" or "x_dd". `axis` is "x" or "y"."""
    return (
        f"{axis}?{_GEOGRAPHIC_AFFIXES}({names}){_GEOGRAPHIC_AFFIXES}{axis}?"
        f"|({_COMMON_AFFIX})?({axis}({_ANGULAR_UNIT})|({_ANGULAR_UNIT}){axis})"
    )


def _build_projected_pattern(axis: str, direction: str) -> str:
    """Return a pattern for headers such as "Easting_m" or "UTM_E". `axis` is "x" or "y"."""
    initial = direction[0]
    return (
        f"{_PROJECTED_AFFIXES}({axis}|{direction}(ing)?){_PROJECTED_AFFIXES}"
        f"|({_PROJECTED_SYSTEM}){initial}|{initial}({_PROJECTED_SYSTEM})"
    )


# Pairs of patterns, for x and for y.
_GEOGRAPHIC_EXACT = (f"{LONGITUDE_NAMES}|decimallongitude", f"{LATITUDE_NAMES}|decimallatitude")
_GEOGRAPHIC_AFFIXED = (
    _build_geographic_pattern("x", LONGITUDE_NAMES),
    _build_geographic_pattern("y", LATITUDE_NAMES),
)
_PROJECTED_EXACT = (
    ("east(ings?)?", "north(ings?)?"),
    ("xcoord|coordx|pointx", "ycoord|coordy|pointy"),
    ("x", "y"),
)
_PROJECTED_AFFIXED = (_build_projected_pattern("x", "east"), _build_projected_pattern("y", "north"))
# Exact names have priority over affixed ones, and `lat` over a measurement that is called `y`.
_DEFAULT_PRIORITY = (_GEOGRAPHIC_EXACT, *_PROJECTED_EXACT, _GEOGRAPHIC_AFFIXED, _PROJECTED_AFFIXED)
_PROJECTED_PRIORITY = (
    *_PROJECTED_EXACT,
    _PROJECTED_AFFIXED,
    _GEOGRAPHIC_EXACT,
    _GEOGRAPHIC_AFFIXED,
)


def are_longitude_latitude(x: Hashable, y: Hashable) -> bool:
    """Return whether the column names `x` and `y` denote longitude and latitude."""
    return all(
        re.fullmatch(pattern, normalise_header(name))
        for pattern, name in zip(_GEOGRAPHIC_AFFIXED, (x, y), strict=True)
    )


def find_coordinate_columns(
    names: Sequence[Hashable],
    x: str | None = None,
    y: str | None = None,
    *,
    is_projected: bool = False,
) -> list[ColumnPair]:
    """Return the candidate (x, y) pairs in `names`, for the first pattern that has any.

    Args:
        names: The column names.
        x: The name of the x column, or None to detect it.
        y: The name of the y column, or None to detect it.
        is_projected: Whether eastings and northings have priority over degrees.
    """
    headers = [normalise_header(name) for name in names]

    def find_matches(pattern: str, requested: str | None) -> list[Hashable]:
        if requested is not None:
            return [name for name in names if str(name).strip() == requested.strip()]
        return [
            name
            for name, header in zip(names, headers, strict=True)
            if re.fullmatch(pattern, header)
        ]

    for x_pattern, y_pattern in _PROJECTED_PRIORITY if is_projected else _DEFAULT_PRIORITY:
        pairs = [
            (x_name, y_name)
            for x_name in find_matches(x_pattern, x)
            for y_name in find_matches(y_pattern, y)
        ]
        if pairs:
            # Among X, Y and y, the coordinates are the two in the same letter case.
            same_case = [pair for pair in pairs if str(pair[0]).isupper() == str(pair[1]).isupper()]
            return same_case or pairs
    return []


def parse_coordinate_columns(
    table: pd.DataFrame, x: str | None, y: str | None, crs: pyproj.CRS | None
) -> tuple[ColumnPair, Array, Array, pyproj.CRS | None]:
    """Return the names of the coordinate columns, the x values, the y values and their CRS.

    The CRS is `crs`, or WGS 84 if `crs` is None and the columns are in degrees.
    """
    is_projected = crs is not None and not crs.is_geographic
    pairs = find_coordinate_columns(list(table.columns), x, y, is_projected=is_projected)
    if len(pairs) != 1:
        check_known_names("column", [name for name in (x, y) if name is not None], table.columns)
        raise InputError(
            t"Cannot identify the coordinates among the columns {format_list(table.columns, 40)}. "
            t"Name them, as in {Option('x', 'Lon')}, {Option('y', 'Lat')}."
        )
    names = pairs[0]
    x_values, has_angle_notation = parse_angle_column(table, names[0], EAST_WEST)
    y_values, _ = parse_angle_column(table, names[1], NORTH_SOUTH)

    is_geographic = crs is not None and crs.is_geographic
    in_degrees = has_angle_notation or are_longitude_latitude(*names) or is_geographic
    if in_degrees and is_within_degree_range(
        x_values[~np.isnan(x_values)], y_values[~np.isnan(y_values)]
    ):
        if crs is not None and is_projected:
            raise InputError(
                t"Columns {format_list(names)} hold degrees, but {crs.name} is projected. Pass "
                t"the CRS of the columns, such as {Option('crs', 4326)}."
            )
        x_values, y_values = combine_angle_columns(table, names, x_values, y_values)
    if crs is None and in_degrees:
        crs = pyproj.CRS(4326)
    return names, x_values, y_values, crs
