import pickle

import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xspatial2d.geometry.distance import get_distance_metric
from xspatial2d.stats.blocks import SampleGeometry


def build_geometry(epsg, x, y):
    bounds = (x.min(), y.min(), x.max(), y.max())
    return SampleGeometry(get_distance_metric(pyproj.CRS(epsg), "km", bounds), x, y)


@pytest.mark.parametrize(
    ("epsg", "origin", "extent"), [(4326, (175, 50), 9), (32750, (5e5, 7e6), 1e4)]
)
def test_pickled_plane_projection_reproduces_plane_coordinates(epsg, origin, extent):
    x, y = np.transpose(origin + extent * np.random.default_rng(0).random((500, 2)))
    geometry = build_geometry(epsg, x, y)
    pickled = pickle.dumps(geometry.build_plane_projection())
    project = pickle.loads(pickled)
    assert len(pickled) < 300
    assert_array_equal(project(geometry.coordinates), geometry.plane_coordinates)
    assert_array_equal(project(geometry.coordinates[:7]), geometry.plane_coordinates[:7])


def test_plane_projection_of_new_points_matches_proj():
    geometry = build_geometry(4326, np.array([30.0, 30.0]), np.array([40.0, 50.0]))
    x = np.array([10.0, 31.0, 80.0])
    y = np.array([20.0, 44.0, 70.0])
    lambert = pyproj.Proj(proj="laea", lon_0=30, lat_0=45, R=6_378_137, units="km")
    actual = geometry.build_plane_projection()(geometry.distance_metric.embed_points(x, y))
    assert_allclose(actual, np.column_stack(lambert(x, y)), rtol=1e-9)
