"""Maps that are restricted to an area."""

import dask.array as da
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import geometry_mask

import xspatial2d as s2d
from tests.helpers import (
    OPENERS,
    CountingArray,
    forbid_computing,
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
    write_tiff,
)


@pytest.fixture(scope="module")
def rasters(landscape):
    return landscape[0]


@pytest.fixture(scope="module")
def auto_model(landscape):
    rasters, samples = landscape
    return rasters.s2d.fit(samples[:120], "carbon")


@pytest.fixture(scope="module")
def full_map(auto_model, rasters):
    return auto_model.predict(rasters).compute()


@pytest.fixture(scope="module")
def boundary(rasters):
    return s2d.datasets.districts(rasters, 5)[:3]


def rasterise_polygons(polygons, like):
    return geometry_mask(polygons, like.shape, like.rio.transform(), invert=True)


def fit_noise_model(source, **options):
    samples = make_random_points(source, 30).assign(z=generate_noise(30))
    return source.s2d.fit(samples, "z", **options)


@settings(max_examples=10)
@given(seed=st.integers(0, 99), chunks=st.integers(16, 140), crs=st.sampled_from([32750, 4326]))
def test_clipped_map_equals_masked_full_map(auto_model, rasters, full_map, seed, chunks, crs):
    area = s2d.datasets.districts(rasters, 5, seed)[::2]
    reprojected_area = area.segmentize(20).to_crs(crs)
    clipped = auto_model.predict(rasters, area=reprojected_area, chunks=chunks)
    assert_array_equal(clipped, full_map.where(rasterise_polygons(area.geometry, full_map)))


def test_all_area_types_give_same_result(auto_model, landscape, full_map, boundary, tmp_path):
    rasters, samples = landscape
    samples = samples[:40]
    mask = full_map.copy(data=rasterise_polygons(boundary.geometry, full_map))
    boundary.to_file(tmp_path / "area.gpkg")
    areas = [
        tmp_path / "area.gpkg",
        boundary.union_all(),
        list(boundary.geometry),
        mask,
        mask.values,
        mask.chunk(40),
        mask[::-1, 1:].T,
        mask.where(mask).s2d.to_geotiff(tmp_path / "area.tif"),
    ]
    is_sample_inside = mask.s2d.fda(samples).values.ravel() == 1
    for area in areas:
        assert_array_equal(auto_model.predict(rasters, area=area, chunks=32), full_map.where(mask))
        predictions = auto_model.predict(rasters, samples, area=area)
        assert_array_equal(predictions.notnull(), is_sample_inside)
    applicability = auto_model.applicability(rasters, area=boundary)
    assert_array_equal(applicability["has_data"], mask)
    name = auto_model.selected.index[0]
    expected = auto_model.variables(rasters)[name].where(mask)
    assert_array_equal(auto_model.variables(rasters, area=boundary)[name], expected)


def test_tiles_outside_area_are_not_read():
    model = fit_noise_model(make_raster(generate_noise((60, 60)), cell=(1, 1)), b=[2, 8], units="m")
    cells = CountingArray((8000, 8000))
    lazy_cells = da.from_array(cells, 512, name=False, meta=np.empty((0, 0), "f4"))
    large_raster = make_raster(lazy_cells, cell=(1, 1))
    disc = shapely.Point(503_300, 6_996_700).buffer(100)
    with forbid_computing():
        clipped = model.predict(large_raster, area=disc)
    cells.reads.clear()
    assert int(clipped.count()) == pytest.approx(disc.area, rel=0.01)
    assert 0 < sum(cells.reads) <= 9 * 512**2


def test_area_may_cross_antimeridian():
    source = make_raster(generate_noise((40, 360)), 4326, (-180, 20), (1, 1))
    model = fit_noise_model(source, b=300)
    geographic_area = gpd.GeoSeries([shapely.box(175, -5, 185, 5)], crs=4326)
    for area in (geographic_area, geographic_area.to_crs(3832)):
        clipped = model.predict(source, area=area).compute().dropna("x", how="all")
        assert (abs(clipped.x) > 175).all()
        assert clipped.count() == 100


def test_area_support_prediction_equals_mean_of_map(auto_model, rasters, full_map, boundary):
    expected = [
        full_map.values[rasterise_polygons([polygon], full_map)].mean()
        for polygon in boundary.geometry
    ]
    assert_allclose(auto_model.predict(rasters, boundary, support="area"), expected)


@pytest.mark.parametrize(
    ("area", "message"),
    [
        (shapely.box(0, 0, 9, 9), "nowhere on the raster: it spans x 0 to 9"),
        (shapely.Polygon(), "holds no polygon"),
        (make_points([401_000], [6_499_000]), "rows 0 are points or lines"),
        ((0, 0, 9, 9), "must be polygons or their file"),
        (make_raster(np.ones((9, 9), bool), 4326), "in the CRS of the covariates"),
        (make_raster(np.ones((9, 9), bool)), "true nowhere"),
        (xr.Dataset({name: make_raster(np.ones((9, 9), bool)) for name in "ab"}), "one layer"),
    ],
)
def test_invalid_area_raises(auto_model, rasters, area, message):
    with pytest.raises(s2d.InputError, match=message):
        auto_model.predict(rasters, area=area)


@pytest.fixture(scope="module")
def noise_raster():
    return make_raster(generate_noise())


@pytest.fixture(scope="module")
def noise_model(noise_raster):
    return fit_noise_model(noise_raster, b=0.2)


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("marker", ["byte_nodata", "float_nodata", "mask_band", "alpha_band"])
def test_missing_mask_cells_are_outside(tmp_path, noise_raster, noise_model, marker, opener):
    expected = generate_noise(seed=1) > 0
    path = tmp_path / "mask.tif"
    ones = np.ones(expected.shape, "u1")
    if marker == "byte_nodata":
        write_tiff(path, np.where(expected, 1, 255).astype("u1"), nodata=255)
    elif marker == "float_nodata":
        write_tiff(path, np.where(expected, 2.5, -9999).astype("f4"), nodata=-9999)
    elif marker == "alpha_band":
        write_tiff(path, [ones, 255 * expected.astype("u1")], alpha="yes")
    else:
        with rasterio.open(write_tiff(path, ones), "r+") as file:
            file.write_mask(expected)
    area = OPENERS[opener](path)
    assert_array_equal(noise_model.predict(noise_raster, area=area).notnull(), expected)


@pytest.mark.parametrize("nodata", [0, 255])
def test_nodata_of_derived_mask_is_outside(tmp_path, noise_raster, noise_model, nodata):
    expected = generate_noise(seed=1) > 0
    cells = np.where(expected, 1, nodata).astype("u1")
    mask = OPENERS["rioxarray"](write_tiff(tmp_path / "mask.tif", cells, nodata=nodata))
    for area in (mask.astype("i2"), mask.rio.reproject_match(noise_raster)):
        assert_array_equal(noise_model.predict(noise_raster, area=area).notnull(), expected)
        assert area.rio.nodata == nodata
