"""Transforming polygons from anywhere on Earth to the CRS of a grid.

A projection is undefined or folds over far from its origin. Polygons are therefore first clipped,
in longitude and latitude, to a padded box around the grid.
"""

from functools import partial

import numpy as np
import pyproj
import shapely
from shapely.affinity import translate

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.geometry.crs import get_transformer
from xspatial2d.geometry.geodesy import densify_polygons, get_geographic_crs
from xspatial2d.geometry.grid import Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.samples.table import describe_extent

# EPSG parameter codes for the longitude of a projection's origin.
_CENTRAL_MERIDIAN_CODES = ("8802", "8812", "8822", "8833")
# The grid's geographic bounds come from a lattice of points, padded by a fraction of their span.
_LATTICE_SIZE = 65
_PADDING = 0.1


def reproject_polygons(
    shapes: Array, source_crs: pyproj.CRS, grid: Grid, grid_crs: pyproj.CRS
) -> tuple[Array, Array]:
    """Return valid `shapes` in `grid_crs`, and a mask of those clipped far from the grid."""
    # A bound CRS defines its datum shift relative to its target CRS only.
    geographic_crs = get_geographic_crs(grid_crs.target_crs or grid_crs)
    to_geographic = get_transformer(source_crs, geographic_crs)
    to_grid = get_transformer(geographic_crs, grid_crs)
    meridian = _get_central_meridian(grid_crs)

    geographic = np.empty(len(shapes), object)
    for index, shape in enumerate(densify_polygons(shapes, source_crs)):
        geographic[index] = _unproject_polygon(shape, source_crs, to_geographic, meridian)
    clip_box = _compute_clip_box(grid, to_grid, meridian)
    is_clipped = ~shapely.covers(clip_box, geographic)
    geographic[is_clipped] = repair_polygons(shapely.intersection(geographic[is_clipped], clip_box))
    # Clipping, and cutting at the antimeridian, leave long edges.
    geographic = densify_polygons(geographic, geographic_crs)
    return repair_polygons([_project_polygon(shape, to_grid) for shape in geographic]), is_clipped


def _get_central_meridian(crs: pyproj.CRS) -> float:
    """Return the longitude of the origin of `crs` in degrees, or 0 if it is not projected."""
    horizontal = crs.to_2d()
    if horizontal.is_bound and horizontal.source_crs:
        horizontal = horizontal.source_crs
    conversion = horizontal.coordinate_operation
    for parameter in conversion.params if conversion else ():
        if parameter.code in _CENTRAL_MERIDIAN_CODES:
            return float(np.degrees(float(parameter.value) * parameter.unit_conversion_factor))
    return 0.0


def _wrap_longitudes(longitudes: Array, meridian: float) -> Array:
    return longitudes - 360 * np.round((longitudes - meridian) / 360)


def _compute_clip_box(grid: Grid, to_grid: pyproj.Transformer, meridian: float) -> shapely.Polygon:
    """Return a box in degrees that contains the grid, within 180° of `meridian`."""
    west, south, east, north = grid.bounds
    x, y = np.meshgrid(
        np.linspace(west, east, _LATTICE_SIZE), np.linspace(south, north, _LATTICE_SIZE)
    )
    points = np.column_stack(to_grid.transform(x.ravel(), y.ravel(), direction="INVERSE"))
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) == 0:
        return shapely.Polygon()
    points[:, 0] = _wrap_longitudes(points[:, 0], meridian)
    padding = _PADDING * np.ptp(points, axis=0)
    lower = np.maximum(points.min(axis=0) - padding, [meridian - 180, -90])
    upper = np.minimum(points.max(axis=0) + padding, [meridian + 180, 90])
    return shapely.box(*lower, *upper)


def _unproject_polygon(
    shape: shapely.Geometry, crs: pyproj.CRS, to_geographic: pyproj.Transformer, meridian: float
) -> shapely.Geometry:
    """Return `shape` as a valid polygon in degrees, within 180° of `meridian`."""
    if shape.is_empty:
        return shape
    longitudes, latitudes = to_geographic.transform(*shapely.get_coordinates(shape).T)
    if not np.isfinite([longitudes, latitudes]).all():
        raise InputError(
            f"A polygon within {describe_extent(shape.bounds, crs)} has coordinates that are not "
            f"on Earth in its CRS, {crs.name!r}. Correct the CRS, or drop that polygon."
        )
    longitudes = _wrap_longitudes(longitudes, meridian)
    if np.ptp(longitudes) < 180:
        return repair_polygons(
            [shapely.set_coordinates(shape, np.column_stack([longitudes, latitudes]))]
        )[0]
    unproject_ring = partial(_unproject_ring, to_geographic=to_geographic, meridian=meridian)
    parts = []
    for part in shapely.get_parts(shape):
        holes = shapely.union_all([unproject_ring(ring) for ring in part.interiors])
        parts.append(shapely.difference(unproject_ring(part.exterior), holes))
    return shapely.union_all(parts)


def _unproject_ring(
    ring: shapely.LinearRing, *, to_geographic: pyproj.Transformer, meridian: float
) -> shapely.Geometry:
    """Return the region inside a ring that may cross the antimeridian or encircle a pole."""
    longitudes, latitudes = to_geographic.transform(*shapely.get_coordinates(ring).T)
    longitudes = np.unwrap(_wrap_longitudes(longitudes, meridian), period=360)
    vertices = np.column_stack([longitudes, latitudes])
    if abs(longitudes[-1] - longitudes[0]) > 180:
        pole = _find_enclosed_pole(ring, to_geographic)
        # Starting at the vertex nearest the pole, the closing edges cross no other edge.
        start = np.argmax(latitudes[:-1] * pole)
        next_period = vertices[1 : start + 1] + np.array([longitudes[-1] - longitudes[0], 0])
        vertices = np.vstack([vertices[start:], next_period])
        vertices = np.vstack([vertices, [vertices[-1, 0], pole], [vertices[0, 0], pole]])
    region = repair_polygons([shapely.Polygon(vertices)])[0]
    world = shapely.box(meridian - 180, -90, meridian + 180, 90)
    pieces = [translate(region, shift) & world for shift in (-720, -360, 0, 360, 720)]
    return repair_polygons([shapely.GeometryCollection(pieces)])[0]


def _find_enclosed_pole(ring: shapely.LinearRing, to_geographic: pyproj.Transformer) -> float:
    """Return the latitude of the pole that is inside `ring`, or nearest to it."""
    x, y = to_geographic.transform([0, 0], [90, -90], direction="INVERSE")
    poles = shapely.points(np.nan_to_num([x, y], posinf=1e30, neginf=-1e30).T)
    north_distance, south_distance = shapely.distance(shapely.Polygon(ring), poles)
    return 90.0 if north_distance <= south_distance else -90.0


def _project_polygon(shape: shapely.Geometry, to_grid: pyproj.Transformer) -> shapely.Geometry:
    """Project `shape`, dropping vertices beyond the horizon of a view such as a satellite's."""
    polygons = []
    for part in shapely.get_parts(shape):
        rings = []
        for ring in shapely.get_rings(part):
            vertices = np.column_stack(to_grid.transform(*shapely.get_coordinates(ring).T))
            rings.append(vertices[np.isfinite(vertices).all(axis=1)])
        if rings and len(rings[0]) > 3:
            holes = [ring for ring in rings[1:] if len(ring) > 3]
            polygons.append(shapely.Polygon(rings[0], holes))
    return shapely.MultiPolygon(polygons)
