"""Boundary outlines in a CRS other than the map's."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose

from tests.helpers import generate_noise, make_raster
from xspatial2d import plot

UTM_33_NORTH = 32633
TO_DEGREES = pyproj.Transformer.from_crs(UTM_33_NORTH, 4326, always_xy=True)


def draw_visible_outline(shape):
    """Map a UTM raster near 15° E, 63° N, and return the visible outline of `shape` in degrees."""
    raster = make_raster(generate_noise((20, 30)), crs=UTM_33_NORTH)
    ax = plot.maps(raster, gpd.GeoSeries([shape], crs=4326)).axes[0]
    outline = shapely.MultiLineString(ax.collections[0].get_segments())
    visible = outline & shapely.box(*raster.rio.bounds())
    return np.column_stack(TO_DEGREES.transform(*shapely.get_coordinates(visible).T))


def test_world_boundary_has_no_visible_outline():
    assert len(draw_visible_outline(shapely.box(-180, -90, 180, 90))) == 0


@pytest.mark.parametrize(("west", "east"), [(-180, 180), (-100, 120), (14, 16)])
def test_long_boundary_edge_follows_its_parallel(west, east):
    _, latitude = TO_DEGREES.transform(501_500, 6_999_000)
    vertices = draw_visible_outline(shapely.box(west, -60, east, latitude))
    assert len(vertices) >= 2
    assert_allclose(vertices[:, 1], latitude, atol=1e-4)


def test_line_boundary_is_drawn():
    expected = np.column_stack(TO_DEGREES.transform([500_500, 502_500], [6_998_500, 6_999_500]))
    assert_allclose(draw_visible_outline(shapely.LineString(expected)), expected)
