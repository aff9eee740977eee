"""Samples that are polygons."""

import geopandas as gpd
import numpy as np
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from tests.helpers import generate_noise, make_raster


def test_polygon_value_is_mean_of_its_cells():
    values = generate_noise((300, 280))
    values[::3, ::4] = np.nan
    source = make_raster(values)
    centre = shapely.Point(520_000, 6_980_000)
    ring = centre.buffer(9000).difference(centre.buffer(3000))
    north_west_box = shapely.box(500_000, 6_999_000, 500_420, 7_000_500)
    south_east_box = shapely.box(527_000, 6_971_000, 529_000, 6_972_000)
    multipolygon = north_west_box | south_east_box
    subcell_box = shapely.box(500_110, 6_999_810, 500_120, 6_999_820)
    polygons = gpd.GeoDataFrame(geometry=[ring, multipolygon, subcell_box], crs=32750)
    x, y = np.meshgrid(source.x, source.y)
    masks = [shapely.contains_xy(polygon, x, y) for polygon in (ring, multipolygon)]

    expected = [*(np.nanmean(values[mask]) for mask in masks), values[1, 1]]
    assert_allclose(source.s2d.fda(polygons).values.ravel(), expected)
    assert_array_equal(source.s2d.sda(polygons, b=0.4), source.s2d.sda(polygons.centroid, b=0.4))
    for method in ("sda", "sdo"):
        compute_features = getattr(source.chunk(70).s2d, method)
        maps = compute_features(b=0.4).values
        means = compute_features(polygons, b=0.4, support="area").values
        expected = [np.nanmean(maps[..., mask], axis=-1) for mask in masks]
        assert_allclose(means[:2], expected, atol=1e-12)
        assert_array_equal(means[2], compute_features(polygons.centroid, b=0.4)[2])


def test_polygon_longitudes_wrap_to_raster_range():
    globe = make_raster(np.tile(np.arange(360.0), (10, 1)), 4326, (0, 5), (1, 1))
    polygons = gpd.GeoSeries([shapely.box(-2, 0, 1, 2)], crs=4326)
    assert globe.s2d.fda(polygons).item() == (358 + 359 + 0) / 3


def test_area_support_model_predicts_with_area_support(landscape):
    rasters, samples = landscape
    districts = samples.set_geometry(samples.buffer(600))
    response = rasters.vegetation.s2d.sda(districts, b=1, tau=0.9, support="area").values.ravel()
    model = rasters.s2d.fit(
        districts.assign(z=response),
        "z",
        method="sda",
        b=1,
        support="area",
        estimator=LinearRegression(),
    )
    assert_allclose(model.predict(rasters, districts), response, rtol=1e-6)
    assert np.abs(model.predict(rasters, districts, support="point") - response).max() > 1e-3
