"""Layers on different grids, and their resampling with `like`."""

import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import forbid_computing, generate_noise, make_raster, write_tiff


@pytest.mark.parametrize(
    ("options", "cause"), [({"corner": (500_050, 7e6)}, "grid"), ({"crs": 32751}, "CRS")]
)
def test_layers_on_different_grids_are_rejected(tmp_path, options, cause):
    first = write_tiff(tmp_path / "first.tif", generate_noise())
    second = write_tiff(tmp_path / "second.tif", generate_noise(), **options)
    message = rf"""differ in {cause}: 'first'.*'second'.*like=["']first["']"""
    with pytest.raises(s2d.InputError, match=message):
        s2d.open_covariates([first, second])


def test_rounding_orientation_and_format_do_not_change_grid(tmp_path):
    values = generate_noise()
    first = write_tiff(tmp_path / "first.tif", values)
    rounded = write_tiff(tmp_path / "rounded.tif", values, corner=(500_000.0001, 7e6))
    flipped = make_raster(values, name="flipped").sortby("y").rename(x="easting", y="northing")
    flipped.to_netcdf(tmp_path / "flipped.nc")
    make_raster(values, name="stored").to_zarr(tmp_path / "stored.zarr", zarr_format=2)
    stack = s2d.open_covariates([first, rounded, tmp_path / "flipped.nc", tmp_path / "stored.zarr"])
    assert_array_equal(stack.to_dataarray(), [values] * 4)
    assert stack.rio.crs == 32750


def test_like_refines_bilinearly_and_coarsens_by_averaging(tmp_path):
    fine = make_raster(generate_noise((60, 80)), cell=(30, 30))
    coarse = make_raster(np.zeros((6, 8)), cell=(300, 300))
    plane = (coarse.y * 0.01 + coarse.x * 0.02).values
    plane[4, 5] = -9999
    paths = {
        "fine": write_tiff(tmp_path / "f.tif", fine.values, cell=(30, 30)),
        "coarse": write_tiff(tmp_path / "c.tif", plane, cell=(300, 300), nodata=-9999),
    }
    with forbid_computing():
        refined = s2d.open_covariates(paths, like="fine")
    assert_allclose(refined.coarse[5:30, 5:40], (fine.y * 0.01 + fine.x * 0.02)[5:30, 5:40])
    assert np.isnan(refined.coarse[40:50, 50:60]).all()
    assert np.isnan(refined.coarse).sum() == 100
    coarsened = s2d.open_covariates(paths, like=paths["coarse"])
    assert_allclose(coarsened.fine, fine.coarsen(x=10, y=10).mean())
    nearest = s2d.open_covariates(paths, like=fine, resampling={"coarse": "nearest"})
    assert_array_equal(nearest.coarse[:10, :10], plane[0, 0])


@pytest.mark.parametrize("west", [-180, 0])
def test_like_reprojects_from_any_longitude_range(tmp_path, west):
    grid = {"crs": 4326, "corner": (west, 90), "cell": (1, 1)}
    globe = make_raster(np.zeros((180, 360)), **grid)
    values = np.sin(np.radians(globe.y)) + np.sin(np.radians(globe.x))
    path = write_tiff(tmp_path / "globe.tif", values.values, **grid)
    # The target crosses the prime meridian.
    target = make_raster(np.zeros((600, 700)), crs=32630, corner=(4e5, 5.9e6), cell=(500, 500))
    transformer = pyproj.Transformer.from_crs(32630, 4326, always_xy=True)
    longitude, latitude = transformer.transform(*np.meshgrid(target.x, target.y))
    expected = np.sin(np.radians(latitude)) + np.sin(np.radians(longitude))
    assert_allclose(s2d.open_covariates(path, like=target).globe, expected, atol=2e-3)


def test_like_uses_mode_for_classes_and_circular_mean_for_angles(tmp_path):
    rows, columns = np.indices((12, 16))
    paths = {
        "cover": write_tiff(tmp_path / "c.tif", np.where(columns % 4 < 3, 10, 90)),
        "aspect": write_tiff(tmp_path / "a.tif", np.where((rows + columns) % 2 == 1, 358.0, 4.0)),
    }
    options = {
        "like": make_raster(np.zeros((3, 4)), cell=(400, 400)),
        "categorical": "cover",
        "circular": "aspect",
    }
    rasters = s2d.open_covariates(paths, **options)
    assert_array_equal(rasters.cover, 10)
    assert_allclose(rasters.aspect, 1)
    with pytest.raises(s2d.InputError, match=r"""'cover', resampling=["']bilinear["']"""):
        s2d.open_covariates(paths, resampling="bilinear", **options)
