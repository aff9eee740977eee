"""Distance metrics for coordinate reference systems: great-circle or Euclidean."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyproj
import shapely

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option

EARTH_RADIUS = 6_378_137.0  # metres
_METRES_PER_UNIT = {"km": 1000.0, "m": 1.0}

# The largest relative scale error at which a projection is treated as Euclidean, and the number
# of points along each side of the lattice on which that error is evaluated.
_MAX_DISTORTION = 0.05
_DISTORTION_LATTICE_SIZE = 9

# PROJ's method names for the cylindrical projections in their normal aspect.
_CYLINDRICAL_METHODS = re.compile(
    r"^Mercator|Pseudo.Mercator|^(Lambert )?Cylindrical Equal Area|Equidistant Cylindrical"
    r"|Miller|Gall"
)

# West, south, east, north.
type Bounds = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class PlaneProjection:
    """A picklable function from embedded coordinates (point, 3) to a plane, (point, 2).

    Attributes:
        centre: The longitude and latitude, in radians, of the centre of a Lambert azimuthal
            equal-area projection. None if the coordinates lie on the plane z = 0 already.
        radius: The radius of the sphere. It is unused if `centre` is None.
    """

    centre: tuple[float, float] | None = None
    radius: float = 1.0

    def __call__(self, coordinates: Array) -> Array:
        if self.centre is None:
            return coordinates[:, :2]
        longitude, latitude = self.centre
        x, y, z = coordinates.T

        # Rotate into the east, north and up axes at the centre.
        outward = x * np.cos(longitude) + y * np.sin(longitude)
        east = y * np.cos(longitude) - x * np.sin(longitude)
        north = z * np.cos(latitude) - outward * np.sin(latitude)
        up = z * np.sin(latitude) + outward * np.cos(latitude)

        # The lower bound avoids a division by zero at the antipode.
        scale_factor = np.sqrt(2 / np.maximum(1 + up / self.radius, 1e-12))
        return np.column_stack([east, north]) * scale_factor[:, None]


@dataclass(frozen=True, kw_only=True)
class DistanceMetric:
    """Great-circle distance on a sphere, or Euclidean distance on a plane.

    Attributes:
        crs: The CRS of the x and y coordinates that the methods take.
        units: The unit of every distance: "km", "m" or "map".
        is_spherical: Whether distances are great-circle ones.
        scale: In `units`, the radius of the sphere, or the length of one map unit on the plane.
    """

    crs: pyproj.CRS | None
    units: str
    is_spherical: bool
    scale: float

    def embed_points(self, x: Array, y: Array) -> Array:
        """Return (point, 3) coordinates, whose Euclidean distances increase with this metric."""
        if not self.is_spherical:
            return np.column_stack([x, y, np.zeros(len(x))]) * self.scale
        longitude, latitude = convert_to_radians(self.crs, x, y)
        cos_latitude = np.cos(latitude)
        unit_vectors = np.column_stack(
            [cos_latitude * np.cos(longitude), cos_latitude * np.sin(longitude), np.sin(latitude)]
        )
        return unit_vectors * self.scale

    def convert_chord_lengths(self, chord_lengths: Array) -> Array:
        """Convert Euclidean distances between embedded points to distances in this metric."""
        if not self.is_spherical:
            return chord_lengths
        return 2 * self.scale * np.arcsin(np.minimum(chord_lengths / (2 * self.scale), 1))

    def build_plane_projection(self, coordinates: Array) -> PlaneProjection:
        """Return the projection that is centred on embedded `coordinates`, (point, 3)."""
        if not self.is_spherical:
            return PlaneProjection()
        # Sorting before the sum makes the centre bit-identical for any order of the points.
        x, y, z = np.sort(coordinates, axis=0).sum(axis=0)
        longitude = float(np.arctan2(y, x))
        latitude = float(np.arctan2(z, np.hypot(x, y)))
        return PlaneProjection(centre=(longitude, latitude), radius=self.scale)

    def compute_diameter(self, x: Array, y: Array) -> float:
        """Return the greatest distance between two points, by searching their convex hull."""
        coordinates = self.embed_points(x, y)
        plane = self.build_plane_projection(coordinates)(coordinates)
        # A line string needs two vertices, so the first point is repeated.
        line = shapely.linestrings(np.vstack([plane[:1], plane]))
        hull = shapely.get_coordinates(line.convex_hull)
        is_on_hull = np.isin(plane[:, 0], hull[:, 0]) & np.isin(plane[:, 1], hull[:, 1])
        vertices = np.unique(coordinates[is_on_hull], axis=0)
        chord_lengths = [np.linalg.norm(vertices - vertex, axis=1).max() for vertex in vertices]
        return float(self.convert_chord_lengths(np.max(chord_lengths)))


@lru_cache(maxsize=64)
def get_distance_metric(crs: pyproj.CRS | None, units: str, bounds: Bounds) -> DistanceMetric:
    """Return the metric that measures distances in `units` within `bounds`.

    Raises:
        InputError: If `units` is invalid, or is a physical unit and `crs` is unknown or distorts
            distances too much within `bounds`.
    """
    if units == "map":
        return DistanceMetric(crs=crs, units=units, is_spherical=False, scale=1.0)
    if units not in _METRES_PER_UNIT:
        option = Option("units", units, python=f"units={units!r}")
        raise InputError(t'{option} is unknown. Use "km", "m" or "map".')
    if crs is None:
        raise InputError(
            t"The CRS is unknown, so distances in {units} cannot be measured. Set it, as in "
            t'ds.rio.write_crs("EPSG:32750") or points.set_crs(...), or pass '
            t"{Option('units', 'map')} to measure in the units of the coordinates."
        )
    if has_parallel_rows(crs):
        radius = EARTH_RADIUS / _METRES_PER_UNIT[units]
        return DistanceMetric(crs=crs, units=units, is_spherical=True, scale=radius)
    if crs.is_projected:
        _check_distortion(crs, bounds)
    scale = crs.axis_info[0].unit_conversion_factor / _METRES_PER_UNIT[units]
    return DistanceMetric(crs=crs, units=units, is_spherical=False, scale=scale)


@lru_cache(maxsize=64)
def has_parallel_rows(crs: pyproj.CRS) -> bool:
    """Return whether a grid in `crs` has parallels as rows and meridians as columns."""
    if crs.is_geographic:
        return True
    crs = crs.to_2d()
    if crs.is_bound and crs.source_crs:
        crs = crs.source_crs
    operation = crs.coordinate_operation
    return operation is not None and _CYLINDRICAL_METHODS.search(operation.method_name) is not None


def convert_to_radians(crs: pyproj.CRS | None, x: Array, y: Array) -> tuple[Array, Array]:
    """Return the longitude and latitude, in radians, of points in `crs`, which must be known."""
    assert crs is not None
    if crs.is_geographic:
        radians_per_unit = crs.axis_info[0].unit_conversion_factor
        return x * radians_per_unit, y * radians_per_unit
    longitude, latitude = _get_projection(crs)(x, y, inverse=True)
    return np.radians(longitude), np.radians(latitude)


def compute_longitude_period(crs: pyproj.CRS | None) -> float | None:
    """Return the length in x of 360° of longitude, or None unless it is the same in every row."""
    if crs is None or not has_parallel_rows(crs):
        return None
    if crs.is_geographic:
        return round(2 * np.pi / crs.axis_info[0].unit_conversion_factor, 9)
    # Meridians 120° apart are a third of the period apart, for any central meridian.
    eastings, _ = _get_projection(crs)([-120, 0, 120], [0, 0, 0])
    return 3 * float(np.diff(np.sort(eastings)).mean())


@lru_cache(maxsize=64)
def _get_projection(crs: pyproj.CRS) -> pyproj.Proj:
    return pyproj.Proj(crs)


def _check_distortion(crs: pyproj.CRS, bounds: Bounds) -> None:
    distortion = _compute_max_distortion(crs, bounds)
    if distortion > _MAX_DISTORTION:
        raise InputError(
            t"{crs.name} distorts distance by up to {distortion:.1%} over this area, and the limit "
            t"is {_MAX_DISTORTION:.0%}. Reproject, as in ds.rio.reproject(4326), or pass "
            t"{Option('units', 'map')} to measure in the projected coordinates."
        )


def _compute_max_distortion(crs: pyproj.CRS, bounds: Bounds) -> float:
    """Return the largest deviation from 1 of an axis of Tissot's indicatrix within `bounds`."""
    west, south, east, north = bounds
    x, y = np.meshgrid(
        np.linspace(west, east, _DISTORTION_LATTICE_SIZE),
        np.linspace(south, north, _DISTORTION_LATTICE_SIZE),
    )
    projection = _get_projection(crs)
    longitude, latitude = projection(x.ravel(), y.ravel(), inverse=True)
    factors = projection.get_factors(longitude, latitude)
    errors = np.abs(np.array([factors.tissot_semimajor, factors.tissot_semiminor]) - 1)
    return float(errors[np.isfinite(errors)].max(initial=0))
