"""Coordinate reference systems: parsing, comparison and coordinate transformation."""

from functools import lru_cache

import numpy as np
import pyproj
from numpy.typing import ArrayLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option

# Two CRSs are equivalent if transforming between them changes no coordinate by this many metres.
_SHIFT_TOLERANCE = 1e-3
# The approximate length of a radian of latitude.
_METRES_PER_RADIAN = 6.4e6


def parse_crs(crs: object) -> pyproj.CRS:
    """Parse any form of `crs` that pyproj accepts, such as an EPSG code or WKT."""
    try:
        parsed = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            t'{Option("crs", crs)} is not a known CRS. Pass one such as "EPSG:4326".'
        ) from error
    # pyproj's subclasses, such as `ProjectedCRS`, fail in `to_2d`.
    return parsed if type(parsed) is pyproj.CRS else pyproj.CRS(parsed.to_wkt())


def is_crs_unknown(crs: pyproj.CRS | None) -> bool:
    """Return whether `crs` is None, undefined, or a local CRS that is not georeferenced."""
    return crs is None or crs.is_engineering or crs.name.startswith("Undefined")


def is_same_crs(first: pyproj.CRS | None, second: pyproj.CRS | None) -> bool:
    """Return whether x and y are the same in both CRSs, ignoring notation and vertical datums."""
    if first is None or second is None or first is second:
        return first is second
    return first.equals(second, ignore_axis_order=True) or _is_identity_transformation(
        first, second
    )


@lru_cache(maxsize=64)
def _is_identity_transformation(first: pyproj.CRS, second: pyproj.CRS) -> bool:
    """Return whether the horizontal transformation from `first` to `second` is the identity."""
    first = first.to_2d()
    second = second.to_2d()
    if first.equals(second, ignore_axis_order=True):
        return True
    if first.is_engineering or second.is_engineering:
        return False
    # PROJ also returns the identity for two different datums if it knows of no shift.
    datums = [crs.geodetic_crs and crs.geodetic_crs.to_epsg(100) for crs in (first, second)]
    if all(datums) and datums[0] != datums[1]:
        return False
    if first.area_of_use is None:
        # The probe points should be within an area of use, which `second` may have.
        first, second = second, first
    x, y = _make_probe_points(first)
    shift = np.abs(np.subtract(get_transformer(first, second).transform(x, y), (x, y))).max()
    shift *= first.axis_info[0].unit_conversion_factor
    if first.is_geographic:
        shift *= _METRES_PER_RADIAN
    return bool(shift < _SHIFT_TOLERANCE)


def _make_probe_points(crs: pyproj.CRS) -> tuple[Array, Array]:
    """Return x and y of a few points in the area of use of `crs`, or at typical coordinates."""
    if crs.area_of_use is None:
        if crs.is_geographic:
            return np.array([-100.0, 20.0]), np.array([-30.0, 50.0])
        return np.array([2e5, 6e5]), np.array([3e5, 2e6])
    west, south, east, north = crs.area_of_use.bounds
    # Corners alone do not suffice: a shift along the Earth's axis does not move the poles.
    longitudes = np.linspace(west, east + 360 if east < west else east, 4)
    latitudes = np.linspace(south, north, 4)
    return get_transformer(pyproj.CRS(4326), crs).transform(longitudes, latitudes)


@lru_cache(maxsize=64)
def format_gdal_wkt(crs: pyproj.CRS) -> str:
    """Return WKT whose datum shift GDAL applies.

    GDAL discards TOWGS84 on a datum that it recognises, so a shifted datum is made anonymous.
    """
    horizontal = crs.to_2d()
    shift = horizontal.coordinate_operation if horizontal.is_bound else None
    if shift is None or not any(shift.towgs84):
        return crs.to_wkt()
    definition = horizontal.to_json_dict()
    source = definition["source_crs"]
    geodetic = source.get("base_crs", source)
    if "datum" in geodetic:
        for component in (source, geodetic, geodetic["datum"]):
            component.pop("id", None)
            component["name"] = "unknown"
        # PROJ equates a datum named "unknown" with any other on the same ellipsoid.
        geodetic["datum"]["name"] = f"Unknown using towgs84={','.join(map(str, shift.towgs84))}"
    return pyproj.CRS.from_json_dict(definition).to_wkt()


@lru_cache(maxsize=64)
def get_transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    """Return a cached transformer from `source` to `target`, with x before y in both."""
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            t"There is no transformation from the CRS {source.name!r} to {target.name!r}: one of "
            t"them is local, and not georeferenced. Pass the actual CRS as {Option('crs')}."
        ) from error


def transform_coordinates(
    x: Array, y: Array, source: pyproj.CRS | None, target: pyproj.CRS | None
) -> tuple[Array, Array]:
    """Transform `x` and `y` from `source` to `target`. If either is None, they are unchanged."""
    if source is None or target is None or is_same_crs(source, target):
        return x, y
    return get_transformer(source, target).transform(x, y)


def is_within_degree_range(x: ArrayLike, y: ArrayLike) -> bool:
    """Return whether all `x` could be longitudes and all `y` latitudes, allowing for rounding."""
    return bool(np.all(np.abs(x) <= 360) and np.all(np.abs(y) <= 90.0001))
