"""Geodesic lengths and areas on the ellipsoid, in metres."""

from functools import lru_cache

import numpy as np
import pyproj
import shapely

from xspatial2d.arrays import Array
from xspatial2d.geometry.grid import Grid

_EARTH_RADIUS = 6.371e6
# An edge is straight in its own CRS only, so it is split before it is transformed: into segments
# of at most this many metres, within these limits on their number in a perimeter.
_MAX_SEGMENT_LENGTH = 1e4
_MIN_SEGMENT_COUNT = 256
_MAX_SEGMENT_COUNT = 16_384
# A ring's geodesic area is known only modulo the Earth's. A polygon wider than this many metres
# is measured in tiles, each smaller than a hemisphere.
_MAX_POLYGON_WIDTH = 5e6
_TILES_PER_SIDE = 4
# Cell areas vary so slowly that they are interpolated between cells this many metres apart.
_AREA_SAMPLE_SPACING = 2e4


def densify_polygons(shapes: Array, crs: pyproj.CRS) -> Array:
    """Add vertices to `shapes`, so that their edges keep their path when transformed from `crs`."""
    perimeters = shapely.length(shapes)
    lengths = np.clip(
        _MAX_SEGMENT_LENGTH / _get_unit_length(crs),
        perimeters / _MAX_SEGMENT_COUNT,
        perimeters / _MIN_SEGMENT_COUNT,
    )
    return shapely.segmentize(shapes, np.maximum(lengths, 1e-12))


def compute_geodesic_areas(shapes: Array, crs: pyproj.CRS | None) -> Array:
    """Return the areas in m² of the valid polygons `shapes`, which may have any size.

    Without a `crs` the unit of length is unknown, so they are NaN.
    """
    if crs is None:
        return np.full(len(shapes), np.nan)
    geod = crs.get_geod()
    if geod is None:
        return shapely.area(shapes) * _get_unit_length(crs) ** 2
    to_degrees = _get_degree_transformer(crs)
    areas = np.zeros(len(shapes))
    for index, shape in enumerate(shapes):
        for part in shapely.get_parts(densify_polygons(_split_wide_polygon(shape, crs), crs)):
            rings = (to_degrees.transform(*ring.xy) for ring in shapely.get_rings(part))
            ring_areas = [abs(geod.polygon_area_perimeter(*ring)[0]) for ring in rings]
            areas[index] += sum(ring_areas[:1]) - sum(ring_areas[1:])
    return areas


def compute_ground_length(crs: pyproj.CRS, x: float, y: float, step: float) -> float:
    """Return the length in metres of a short `step` along x from (`x`, `y`), in units of `crs`."""
    geod = crs.get_geod()
    if geod is None:
        return step * crs.axis_info[0].unit_conversion_factor
    return geod.line_length(*_get_degree_transformer(crs).transform([x, x + step], [y, y]))


def compute_geodesic_cell_areas(grid: Grid, rows: range, columns: range) -> Array:
    """Return the (row, column) areas of a window's cells, as weights. All 1 without a datum."""
    geod = None if grid.crs is None else grid.crs.get_geod()
    if grid.crs is None or geod is None:
        return np.ones((len(rows), len(columns)))
    cell_length = max(abs(grid.x.step), abs(grid.y.step)) * _get_unit_length(grid.crs)
    stride = max(int(_AREA_SAMPLE_SPACING / cell_length), 1)
    sample_rows = np.union1d(rows[::stride], rows[-1])
    sample_columns = np.union1d(columns[::stride], columns[-1])
    x, y = np.meshgrid(grid.x.get_coordinates(sample_columns), grid.y.get_coordinates(sample_rows))

    # A row that is centred on a pole extends beyond it.
    y_limit = _get_y_limit(grid.crs)
    south = np.maximum(y - abs(grid.y.step) / 2, -y_limit)
    north = np.minimum(y + abs(grid.y.step) / 2, y_limit)
    middle = (south + north) / 2
    side_x = np.stack([x, x, x - grid.x.step / 2, x + grid.x.step / 2])
    side_y = np.stack([south, north, middle, middle])
    with np.errstate(invalid="ignore", divide="ignore"):
        # The area is the cross product of the vectors between the midpoints of opposite sides.
        sides = _convert_to_geocentric(
            geod, *_get_degree_transformer(grid.crs).transform(side_x, side_y)
        )
        areas = np.linalg.norm(np.cross(sides[1] - sides[0], sides[3] - sides[2]), axis=-1)
        areas *= abs(grid.y.step) / (north - south)
    # A cell on the outline of a world projection has a side that is not on the Earth.
    areas[~np.isfinite(areas)] = abs(grid.x.step * grid.y.step) * _get_unit_length(grid.crs) ** 2
    by_row = _interpolate_rows(areas, sample_rows, rows)
    return _interpolate_rows(by_row.T, sample_columns, columns).T


@lru_cache(maxsize=64)
def get_geographic_crs(crs: pyproj.CRS) -> pyproj.CRS:
    """Return the CRS of longitude and latitude in degrees on the datum of `crs`."""
    geographic = pyproj.crs.GeographicCRS(datum=crs.to_2d().geodetic_crs.datum)  # type: ignore[union-attr]
    return pyproj.CRS(geographic.to_wkt())


def _split_wide_polygon(shape: shapely.Geometry, crs: pyproj.CRS) -> Array:
    """Split `shape` into tiles that are smaller than a hemisphere and end at the poles."""
    west, south, east, north = shape.bounds
    y_limit = _get_y_limit(crs)
    is_wide = max(east - west, north - south) * _get_unit_length(crs) > _MAX_POLYGON_WIDTH
    if south >= y_limit or north <= -y_limit:
        return np.empty(0, object)
    if not (is_wide or south < -y_limit or north > y_limit):
        return np.array([shape])
    x = np.linspace(west, east, _TILES_PER_SIDE + 1)
    y = np.linspace(max(south, -y_limit), min(north, y_limit), _TILES_PER_SIDE + 1)[:, None]
    tiles = shapely.box(x[:-1], y[:-1], x[1:], y[1:]).ravel()
    return shapely.get_parts(shapely.intersection(shape, tiles[shapely.area(tiles) > 0]))


def _interpolate_rows(values: Array, sample_indices: Array, indices: range) -> Array:
    """Interpolate linearly from the rows of `values`, at `sample_indices`, to `indices`."""
    positions = np.interp(indices, sample_indices, np.arange(len(sample_indices)))
    lower = values[np.floor(positions).astype(int)]
    upper = values[np.ceil(positions).astype(int)]
    return lower + (upper - lower) * (positions % 1)[:, None]


def _convert_to_geocentric(geod: pyproj.Geod, longitude: Array, latitude: Array) -> Array:
    """Return the (..., 3) Earth-centred coordinates of points in degrees on the ellipsoid."""
    longitude = np.radians(longitude)
    latitude = np.radians(latitude)
    normal_radius = geod.a / np.sqrt(1 - geod.es * np.sin(latitude) ** 2)
    axis_distance = normal_radius * np.cos(latitude)
    z = normal_radius * (1 - geod.es) * np.sin(latitude)
    return np.stack([axis_distance * np.cos(longitude), axis_distance * np.sin(longitude), z], -1)


@lru_cache(maxsize=64)
def _get_unit_length(crs: pyproj.CRS) -> float:
    """Return the metres in one unit of `crs`: along a meridian, if the unit is an angle."""
    factor = crs.axis_info[0].unit_conversion_factor
    return factor * _EARTH_RADIUS if crs.is_geographic else factor


@lru_cache(maxsize=64)
def _get_y_limit(crs: pyproj.CRS) -> float:
    """Return the y of the north pole in a geographic CRS, and infinity in any other."""
    if not crs.is_geographic:
        return np.inf
    return round(np.pi / 2 / crs.axis_info[0].unit_conversion_factor, 9)


@lru_cache(maxsize=64)
def _get_degree_transformer(crs: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs, get_geographic_crs(crs), always_xy=True)
