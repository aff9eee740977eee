"""Every opener gives the same physical values and the same missing cells."""

import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import (
    OPENERS,
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
    read_cells,
    write_tiff,
)
from tests.raster.summaries import assert_same_summaries

pytestmark = pytest.mark.filterwarnings("ignore:Scales differ", "ignore:Offsets differ")

NODATA_BY_DTYPE = {
    "u1": [0, 255],
    "i2": [-9999, -32768, 0],
    "u2": [0, 65535],
    "i4": [-1, -2147483648],
    "f4": [-9999, -9999.9, 0, np.nan, -3.4028234e38, -3.40282e38, -3.4e38],
    "f8": [-9999.9, 1e20, np.nan, -1.7976931348623157e308],
}
DRIVERS = {"tif": "GTiff", "cog.tif": "COG", "img": "HFA", "vrt": "VRT", "dat": "ENVI"}
CF_ATTRIBUTES = {"missing_value": 9, "valid_range": [3, 90], "valid_max": 80}


def get_stored_nodata(nodata, dtype):
    """Return the cell value for a `nodata` tag, which differs from a rounded tag."""
    if dtype == "f4" and nodata < -1e38:
        return np.finfo("f4").min
    if dtype.startswith("f") and nodata == -9999.9:
        return np.nextafter(np.float32(nodata), np.float32(0))
    return np.array(nodata, dtype)


@st.composite
def draw_raster_file(draw):
    dtype = draw(st.sampled_from(sorted(NODATA_BY_DTYPE)))
    band_count = draw(st.integers(1, 5))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    stored = rng.uniform(1, 250, (band_count, 9, 11)).astype(dtype)
    # Never both: GDAL ignores the nodata value of a band with a mask, and xspatial2d does not.
    nodata = draw(st.sampled_from([None, "mask", *NODATA_BY_DTYPE[dtype]]))
    options = {"interleave": draw(st.sampled_from(["band", "pixel"])), "photometric": "minisblack"}
    if nodata not in (None, "mask"):
        options["nodata"] = nodata
        stored[rng.random(stored.shape) < 0.3] = get_stored_nodata(nodata, dtype)
    if draw(st.booleans()):
        options["scales"] = rng.choice([0.5, 1e-3, 2], band_count).tolist()
        options["offsets"] = rng.choice([0, -7.5], band_count).tolist()
    mask = rng.random((9, 11)) < 0.7 if nodata == "mask" else None
    return stored, options, mask, draw(st.sampled_from(sorted(DRIVERS)))


@settings(max_examples=60)
@given(draw_raster_file())
def test_all_openers_match_gdal(case):
    stored, options, mask, suffix = case
    with tempfile.TemporaryDirectory() as directory:
        tiff_path = write_tiff(Path(directory, "first.tif"), stored, **options)
        if mask is not None:
            with rasterio.open(tiff_path, "r+") as file:
                file.write_mask(mask)
        path = Path(directory, f"a.{suffix}")
        rasterio.shutil.copy(tiff_path, path, driver=DRIVERS[suffix])
        with rasterio.open(path) as file:
            values = file.read(masked=True).astype("f8").filled(np.nan)
            scales = np.reshape(file.scales, (-1, 1, 1))
            offsets = np.reshape(file.offsets, (-1, 1, 1))
        expected = np.where(np.abs(values) > 1e37, np.nan, values) * scales + offsets
        for name, opener in OPENERS.items():
            assert_allclose(read_cells(opener(path)), expected, rtol=1e-6, atol=1e-5, err_msg=name)


def write_netcdf(path, dtype, keys, file_format):
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for name, size in (("lat", 11), ("lon", 10)):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size)
        fill_value = 7 if "_FillValue" in keys or dtype == "u1" else None
        layer = file.createVariable("v", dtype, ("lat", "lon"), fill_value=fill_value)
        layer[:10] = np.arange(100).reshape(10, 10)  # The last row is never written.
        for key in keys & CF_ATTRIBUTES.keys():
            layer.setncattr(key, np.array(CF_ATTRIBUTES[key], dtype))
        if "scale" in keys:
            layer.setncatts({"scale_factor": 0.1, "add_offset": -2.0})
    return path


@pytest.mark.filterwarnings("ignore:variable 'v' has multiple fill values")
@settings(max_examples=60)
@given(
    st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"]),
    st.sets(st.sampled_from(["_FillValue", "missing_value", "valid_range", "valid_max", "scale"])),
    st.sampled_from(["NETCDF4", "NETCDF3_64BIT_DATA"]),
)
def test_all_openers_match_netcdf4(dtype, keys, file_format):
    with tempfile.TemporaryDirectory() as directory:
        path = write_netcdf(Path(directory, "a.nc"), dtype, keys, file_format)
        with netCDF4.Dataset(path) as file:
            expected = file["v"][:].astype("f8").filled(np.nan)
        assert_allclose(read_cells(s2d.open_covariates(path))[0], expected, rtol=1e-6, atol=1e-6)
        for options in ({}, {"mask_and_scale": False}, {"chunks": 4}):
            with xr.open_dataset(path, **options) as source:
                cells = read_cells(source)[0]
            assert_allclose(cells, expected, rtol=1e-6, atol=1e-6, err_msg=str(options))


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(("dtype", "nodata"), [("i2", -9999), ("u2", 65535), ("u1", 0), ("i4", -1)])
def test_packed_bands_give_physical_values(tmp_path, opener, dtype, nodata):
    stored = np.random.default_rng(0).integers(1, 250, (2, 23, 31)).astype(dtype)
    stored[:, 3:9, 4:8] = nodata
    path = write_tiff(
        tmp_path / "packed.tif",
        stored,
        nodata=nodata,
        scales=(0.5, 0.25),
        offsets=(10, -3),
        descriptions=("pH", "clay"),
    )
    physical = np.where(stored == nodata, np.nan, stored * [[[0.5]], [[0.25]]] + [[[10]], [[-3]]])
    expected = xr.Dataset({"pH": make_raster(physical[0]), "clay": make_raster(physical[1])})
    source = OPENERS[opener](path)
    assert_same_summaries(source, expected, make_random_points(expected, 40))
    with rasterio.open(source.s2d.to_geotiff(tmp_path / "out.tif")) as written:
        assert written.descriptions == ("pH", "clay")
        assert written.scales == (1, 1)
        assert_array_equal(written.read(), physical)


def test_selected_band_keeps_its_scale(tmp_path):
    stored = np.ones((2, 4, 5), "i2")
    path = write_tiff(tmp_path / "two.tif", stored, scales=(2, 3), descriptions=("a", "b"))
    band = rioxarray.open_rasterio(path).sel(band=2)
    assert band.s2d.fda(make_random_points(band, 1)).s2d.to_frame().to_dict("list") == {"b": [3]}


def test_packed_netcdf_is_equal_decoded_and_undecoded(tmp_path):
    values = np.round(generate_noise() * 8) / 4 + 5
    expected = make_raster(values, crs=4326, corner=(117, -24), cell=(0.001, 0.001))
    expected = expected.where(generate_noise(seed=1) < 1)
    encoding = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 5.0, "_FillValue": -999}
    path = tmp_path / "a.nc"
    expected.rename(x="lon", y="lat").to_netcdf(path, encoding={"v": encoding})
    for source in (
        xr.open_dataset(path),
        xr.open_dataset(path, decode_cf=False, chunks=9),
        s2d.open_covariates(path),
    ):
        assert_same_summaries(source, expected, make_random_points(expected))


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("nodata", [-3.4e38, float(np.finfo("f4").min), -9999])
def test_nodata_nan_and_infinity_are_skipped(tmp_path, opener, nodata):
    values = np.ones((5, 7), "f4")
    values[2, 1:5] = nodata, np.nan, np.inf, -np.inf
    source = OPENERS[opener](write_tiff(tmp_path / "a.tif", values, nodata=nodata))
    extremes = source.s2d.sda(make_points(500_350, 6_999_750), b=1, tau=[0, 1])
    assert_array_equal(extremes.values.ravel(), [1, 1])


@pytest.mark.parametrize("fill_value", [-3.4028235e38, 3.4e38, 9.96921e36, 1.70141e38])
def test_huge_values_are_missing_without_declaration(tmp_path, fill_value):
    values = np.float32([[1, fill_value], [2, 3]])
    path = write_tiff(tmp_path / "a.tif", values)
    for source in (make_raster(values), s2d.open_covariates(path)):
        assert_array_equal(read_cells(source), [[[1, np.nan], [2, 3]]])


def scale_inplace(layer):
    layer.load()
    layer *= 0.01
    return layer


@pytest.mark.parametrize(
    "scale_layer",
    [
        lambda layer: layer * 0.01,
        lambda layer: (layer * 0.01).round().astype("i2"),
        lambda layer: layer.copy(data=layer.values * 0.01),
        lambda layer: (layer.chunk(2) / 100).rio.write_crs(32750),
        scale_inplace,
    ],
)
def test_manually_scaled_values_are_not_scaled_twice(tmp_path, scale_layer):
    path = write_tiff(tmp_path / "a.tif", np.full((3, 4), 1250, "i2"), nodata=-1, scales=[0.01])
    for consume in (read_cells, lambda layer: layer.s2d.to_geotiff(tmp_path / "b.tif")):
        with pytest.raises(s2d.InputError, match=r"scale_factor=0.01.*mask_and_scale=True"):
            consume(scale_layer(rioxarray.open_rasterio(path, masked=True)))
    assert_allclose(read_cells(rioxarray.open_rasterio(path, mask_and_scale=True) + 1), 13.5)


def test_valid_range_is_not_applied_to_converted_values(tmp_path):
    kelvin = make_raster(np.float32([[280, 290], [300, 400]]))
    kelvin.assign_attrs(valid_range=[150.0, 350.0]).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", decode_coords="all") as source:
        with pytest.raises(s2d.InputError, match=r"valid_range.*declare\(\) on the layer before"):
            read_cells(source - 273)
        assert_array_equal(read_cells(source.s2d.declare() - 273), [[[7, 17], [27, np.nan]]])


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("layers.tif", s2d.open_covariates),
        ("layers.tif", rioxarray.open_rasterio),
        ("layers.zarr", s2d.open_covariates),
        ("layers.zarr", xr.open_zarr),
    ],
)
def test_files_of_all_releases_give_recorded_values(data, name, opener):
    release_directories = sorted(path.parent for path in (data / "stored").glob(f"*/{name}"))
    assert release_directories
    for directory in release_directories:
        samples = s2d.read_samples(directory / "samples.csv", crs=32750)
        expected = pd.read_csv(directory / "first_dimension.csv")
        table = opener(directory / name).s2d.fda(samples).s2d.to_frame()
        assert sorted(table) == sorted(expected)
        assert_array_equal(table[expected.columns], expected.astype("f4"))
