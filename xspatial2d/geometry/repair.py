"""Making polygons valid."""

from collections.abc import Iterable

import numpy as np
import shapely

from xspatial2d.arrays import Array


def repair_polygons(shapes: Iterable[shapely.Geometry | None]) -> Array:
    """Return `shapes` as valid 2-D polygons or multipolygons, which may be empty.

    Overlapping parts are merged, and points and lines are dropped.
    """
    repaired = shapely.force_2d(np.array(shapes, object))
    polygon_types = [shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON]
    is_polygon = np.isin(shapely.get_type_id(repaired), polygon_types)
    for index in np.flatnonzero(~shapely.is_valid(repaired) | ~is_polygon):
        valid_parts = shapely.make_valid(shapely.get_parts(repaired[index]))
        # A repaired part may be a collection that contains multipolygons.
        parts = shapely.get_parts(shapely.get_parts(valid_parts))
        union = shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
        repaired[index] = shapely.Polygon() if union.is_empty else union
    return repaired
