"""Zarr stores that are georeferenced by `spatial:` and `proj:` attributes."""

import pyproj
import pytest
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rioxarray.enum import Convention

import xspatial2d as s2d
from tests.helpers import UTM, generate_noise, make_points, make_raster

VALUES = generate_noise((12, 16))
EXPECTED = make_raster(VALUES)
TRANSFORM = {"spatial:transform": [100, 0, 500_000, 0, -100, 7_000_000]}
CODE = {"proj:code": f"EPSG:{UTM}"}
NODE = {
    "spatial:transform": [100, 0, 500_050, 0, -100, 6_999_950],
    "spatial:registration": "node",
}
# The attributes of the array and of the group.
STORES = {
    "array": (TRANSFORM | CODE, {}),
    "group": ({}, TRANSFORM | CODE),
    "split": (TRANSFORM, CODE),
    "wkt2": (TRANSFORM | {"proj:wkt2": pyproj.CRS(UTM).to_wkt()}, {}),
    "projjson": ({}, TRANSFORM | {"proj:projjson": pyproj.CRS(UTM).to_json_dict()}),
    "node": (NODE | CODE, {}),
    "override": (CODE, TRANSFORM | {"proj:wkt2": pyproj.CRS(4326).to_wkt()}),
}
OPENERS = {"xspatial2d": s2d.open_covariates, "xarray": xr.open_zarr}

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def assert_georeferenced(source):
    sample = make_points(EXPECTED.x[11], EXPECTED.y[3]).to_crs(4326)
    assert source.s2d.fda(sample).values.item() == VALUES[3, 11]


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("store", STORES)
def test_attributes_locate_grid(tmp_path, store, opener):
    array_attrs, group_attrs = STORES[store]
    dataset = xr.Dataset({"v": (("y", "x"), VALUES, array_attrs)}, attrs=group_attrs)
    dataset.to_zarr(tmp_path / "v.zarr", zarr_format=3)
    assert_georeferenced(OPENERS[opener](tmp_path / "v.zarr"))


@pytest.mark.parametrize("opener", OPENERS)
def test_dimensions_may_have_any_name_and_order(tmp_path, opener):
    attrs = TRANSFORM | CODE | {"spatial:dimensions": ["row", "col"]}
    xr.Dataset({"v": (("col", "row"), VALUES.T, attrs)}).to_zarr(tmp_path / "v.zarr")
    source = OPENERS[opener](tmp_path / "v.zarr")
    assert_georeferenced(source)
    assert_georeferenced(source.v)
    assert_georeferenced(source.s2d.sda(b=1e-9, tau=0, units="map").squeeze())


def test_coordinates_take_precedence_and_outputs_have_no_stale_transform(tmp_path):
    source = make_raster(VALUES, None).rio.write_crs(UTM, convention=Convention.ZARR)
    source = source.rio.write_transform(convention=Convention.ZARR)[2:, 4:]
    assert_georeferenced(source)
    assert "spatial:transform" in source.attrs
    source.s2d.to_zarr(tmp_path / "v.zarr")
    written = xr.open_zarr(tmp_path / "v.zarr", decode_coords="all")
    assert "spatial:transform" not in written.v.attrs | written.attrs
    assert written.rio.crs == UTM
    assert_allclose(written.x, EXPECTED.x[4:])


def test_store_as_template_and_as_geotiff(tmp_path):
    source = xr.Dataset({"v": (("y", "x"), VALUES)}, attrs=TRANSFORM | CODE)
    path = source.s2d.to_geotiff(tmp_path / "v.tif")
    with rioxarray.open_rasterio(path) as written:
        assert written.rio.transform() == EXPECTED.rio.transform()
        assert written.rio.crs == UTM
    assert_array_equal(s2d.open_covariates(path, like=source).v, VALUES)


@pytest.mark.parametrize(
    "extent",
    [{"spatial:shape": [12, 16]}, {"spatial:bbox": [500_000, 6_998_800, 501_600, 7_000_000]}],
)
def test_slice_without_coordinates_is_rejected(extent):
    source = xr.DataArray(VALUES, dims=("y", "x"), name="v", attrs=TRANSFORM | CODE | extent)
    with pytest.raises(s2d.InputError, match=r"ds\.s2d\.declare\(\)"):
        assert_georeferenced(source[2:])
    assert_georeferenced(source.s2d.declare().isel(y=slice(2, None)))


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"spatial:transform": [100, 0, 0, 0, -100, 0]}, "differ in spatial:transform"),
        ({"proj:code": "EPSG:32751"}, "differ in CRS"),
    ],
)
def test_arrays_must_agree(attrs, message):
    arrays = {"a": (("y", "x"), VALUES), "b": (("y", "x"), VALUES, attrs)}
    with pytest.raises(s2d.InputError, match=message):
        xr.Dataset(arrays, attrs=TRANSFORM | CODE).s2d.declare()


def test_rotated_transform_is_rejected():
    attrs = CODE | {"spatial:transform": [100, 30, 0, 30, -100, 0]}
    with pytest.raises(s2d.InputError, match="rotated"):
        xr.DataArray(VALUES, dims=("y", "x"), attrs=attrs).s2d.declare()
