"""Georeferencing, layer names and file access, for every input format."""

import shutil
import zipfile

import dask
import fsspec
import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import xspatial2d as s2d
from tests.helpers import (
    OPENERS,
    generate_noise,
    make_centre_points,
    make_points,
    make_random_points,
    make_raster,
    read_cells,
    serve_directory,
    write_tiff,
)

VALUES = np.arange(30, dtype="f4").reshape(5, 6)
LOCAL_CRS = 'LOCAL_CS["site grid",UNIT["metre",1]]'


def write_with_driver(directory, name, driver, values=VALUES, crs=32750, **options):
    source = write_tiff(directory / "source.tif", values, crs)
    rasterio.shutil.copy(source, directory / name, driver=driver, **options)
    source.unlink()
    return directory / name


def assert_georeferenced(source, expected=None):
    """Assert that `source` has the values of `expected` at the same locations."""
    expected = make_raster(VALUES) if expected is None else expected
    samples = make_centre_points(expected)
    for shift in (-0.4, 0.4):  # in cells, to detect an offset of half a cell
        step = shift * float(expected.x[1] - expected.x[0])
        shifted = samples.set_geometry(samples.translate(step, step))
        assert_array_equal(source.s2d.fda(shifted).values.ravel(), expected.values.ravel())


@pytest.mark.parametrize(
    ("name", "driver", "pattern"),
    [
        ("a.dat", "ENVI", "a.dat"),
        ("a.txt", "AAIGrid", "a.txt"),
        ("a.sdat", "SAGA", "a.sgrd"),
        ("a.sdat", "SAGA", "*"),
        ("a.bil", "EHdr", "*"),
        ("a.img", "HFA", "a.img"),
        ("a.gpkg", "GPKG", "a.gpkg"),
        ("a.zarr", "Zarr", "a.zarr"),
        ("a.nc", "netCDF", "a.nc"),
        ("a.grd", "netCDF", "a.grd"),
        ("a.nc", "GTiff", "a.nc"),
        ("a.grb2", "GRIB", "a.grb2"),
    ],
)
def test_gdal_formats_open_with_crs_and_file_stem(tmp_path, name, driver, pattern):
    write_with_driver(tmp_path, name, driver)
    for sources in (tmp_path / pattern, sorted(tmp_path.glob(pattern))):
        source = s2d.open_covariates(sources)
        assert list(source) == ["a"] and source.rio.crs is not None
        assert_georeferenced(source)


@pytest.mark.parametrize("version", ["ZARR_V2", "ZARR_V3"])
@pytest.mark.parametrize(
    ("dtype", "nodata", "single_array"),
    [("f4", 7, "NO"), ("i2", 0, "NO"), ("i2", None, "NO"), ("f4", None, "YES")],
)
def test_gdal_zarr_keeps_bands_and_nodata(tmp_path, version, dtype, nodata, single_array):
    bands = np.array([VALUES + band for band in range(11)], dtype)
    source = write_tiff(tmp_path / "a.tif", bands, nodata=nodata)
    rasterio.shutil.copy(
        source, tmp_path / "b.zarr", "Zarr", format=version, single_array=single_array
    )
    # GDAL itself loses the CRS of bands in one array.
    opened = s2d.open_covariates(tmp_path / "b.zarr", crs=32750 if single_array == "YES" else None)
    assert (list(opened), opened.rio.crs) == ([f"b_{band}" for band in range(1, 12)], 32750)
    assert_array_equal(read_cells(opened), np.where(bands == nodata, np.nan, bands))


def test_zeros_in_xarray_zarr_3_are_not_masked(tmp_path):
    make_raster(VALUES.astype("i2")).to_dataset().to_zarr(tmp_path / "a.zarr", consolidated=False)
    assert_array_equal(read_cells(s2d.open_covariates(tmp_path / "a.zarr")), [VALUES])


def test_archives_and_subdatasets_survive_change_of_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(write_tiff("dem.tif", VALUES))
    for table in ("CLAY", "SAND"):
        options = {"raster_table": table, "append_subdataset": "YES"}
        rasterio.shutil.copy("dem.tif", "soil.gpkg", "GPKG", **options)
    make_raster(VALUES, name="rain").rio.write_coordinate_system().to_netcdf("b.nc")
    names = {
        "zip://a.zip!dem.tif": ["dem"],
        f"zip+file://{tmp_path}/a.zip!/dem.tif": ["dem"],
        f"/vsizip/{tmp_path}/a.zip/dem.tif": ["dem"],
        "zip://*.tif::a.zip": ["dem"],
        f"file://{tmp_path}/b.nc": ["rain"],
        'NETCDF:"b.nc":rain': ["rain"],
        "GPKG:soil.gpkg:SAND": ["SAND"],
        "soil.gpkg": ["CLAY", "SAND"],
    }
    opened = {path: s2d.open_covariates(path) for path in names}
    monkeypatch.chdir(tmp_path.parent)
    for path, source in opened.items():
        assert list(source) == names[path]
        assert_georeferenced(source[names[path][-1]])


@pytest.mark.parametrize("name", ["cells.gpkg", "cells.shp", "cells.csv"])
def test_table_of_polygon_cells_opens_as_raster(tmp_path, name):
    squares = make_centre_points(make_raster(VALUES)).buffer(50, cap_style="square")
    table = gpd.GeoDataFrame({"v": VALUES.ravel()}, geometry=squares).sample(frac=1, random_state=0)
    write_table = table.to_csv if name.endswith("csv") else table.to_file
    write_table(tmp_path / name, index=False)
    source = s2d.open_covariates(tmp_path / name, crs=32750 if name.endswith("csv") else None)
    assert source.rio.crs == 32750
    assert_georeferenced(source)


@pytest.mark.parametrize("name", ["a.nc", "a.tif", "a.gpkg", "a.zarr", "a.xlsx", "a.parquet"])
def test_error_names_file_with_invalid_content(tmp_path, name):
    (tmp_path / name).write_text("<html>Please sign in</html>")
    with pytest.raises(s2d.InputError, match=f"Cannot .*{name}"):
        s2d.open_covariates(tmp_path / name)


def test_duplicate_names_are_qualified_by_directory_file_and_band(tmp_path):
    for year in ("2020", "2021"):
        (tmp_path / year).mkdir()
        write_tiff(tmp_path / year / "ndvi.tif", VALUES)
    for name, description in (("a", "Layer_1"), ("b", "Band 1"), ("c", "mean"), ("d", "mean")):
        write_tiff(tmp_path / f"{name}.tif", VALUES, descriptions=[description])
    write_tiff(tmp_path / "e.tif", [VALUES] * 4, descriptions=["lyr1", "pH", "pH", "x"])
    write_with_driver(tmp_path, "f.grb2", "GRIB", [VALUES] * 2)
    names = list(s2d.open_covariates([tmp_path / "*/*.tif", tmp_path / "*.*"]))
    assert names[:6] == ["2020_ndvi", "2021_ndvi", "a", "b", "c", "d"]
    assert names[6:] == ["e_1", "e_2", "e_3", "e_x", "f_1", "f_2"]
    with pytest.raises(s2d.InputError, match="More than one layer"):
        s2d.open_covariates([tmp_path / "a.tif"] * 2)


def write_time_series(path, name, times, **attrs):
    layer = make_raster(VALUES, name=name).expand_dims(time=times)
    layer["time"].attrs |= attrs
    if path.suffix == ".nc":
        layer.to_netcdf(path)
    else:
        layer.to_zarr(path, zarr_format=2)
    return path


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
@pytest.mark.parametrize(
    ("attrs", "expected_label"),
    [
        ({"units": "months since 1960-01-01"}, "30"),
        ({"units": "days since 2000-02-01", "calendar": "360_day"}, "2000-03-01"),
        ({"units": "days since 2000-02-01"}, "2000-03-02"),
    ],
)
def test_time_coordinate_is_read_in_any_calendar(tmp_path, suffix, attrs, expected_label):
    source = s2d.open_covariates(write_time_series(tmp_path / f"a.{suffix}", "v", [0, 30], **attrs))
    written = s2d.open_covariates(source.s2d.to_geotiff(tmp_path / "a.tif"))
    assert list(written)[1] == f"v_time{expected_label}"
    assert_georeferenced(source.isel(time=1))


def test_single_dates_may_differ_but_time_series_must_match(tmp_path):
    dates = pd.date_range("2001", periods=4, freq="YS")
    spans = {"a": dates[:1], "b": dates[1:2], "c": dates[:2], "d": dates[1:]}
    a, b, c, d = (
        write_time_series(tmp_path / f"{name}.nc", name, span) for name, span in spans.items()
    )
    assert_array_equal(read_cells(s2d.open_covariates([a, b])), [VALUES] * 2)
    assert s2d.open_covariates([a, b, c]).sizes["time"] == 2
    with pytest.raises(s2d.InputError, match=r"'c', 'd' differ along 'time'.*isel\(time=0\)"):
        s2d.open_covariates([c, d])
    joined = xr.merge([s2d.open_covariates(path).mean("time") for path in (c, d)], compat="equals")
    assert_array_equal(read_cells(joined), [VALUES] * 2)


def test_text_classes_are_resampled(tmp_path):
    soil = make_raster(np.array([["clay", "sand"], ["sand", "peat"]]), cell=(300, 300), name="soil")
    soil.to_dataframe()[["soil"]][:3].to_csv(tmp_path / "soil.csv")
    source = s2d.open_covariates(
        tmp_path / "soil.csv", crs=32750, like=make_raster(np.zeros((6, 6)))
    )
    assert source.soil.values[::3, ::3].tolist() == [["clay", "sand"], ["sand", None]]


@pytest.mark.parametrize(
    ("first", "second", "is_equivalent"),
    [
        (3035, pyproj.CRS(3035).to_wkt("WKT1_ESRI"), True),
        (31467, pyproj.CRS(31467).to_wkt("WKT1_ESRI"), True),
        (32750, "+proj=utm +zone=50 +south +ellps=WGS84 +towgs84=0,0,0", True),
        (27700, "EPSG:27700+5701", True),
        (4326, 4979, True),
        (4326, "OGC:CRS84", True),
        (32750, 32751, False),
        (28350, 7850, False),
        (26910, 32610, False),
        (32750, "+proj=utm +zone=50 +south +datum=WGS84 +units=ft", False),
    ],
)
def test_equivalent_crs_definitions_are_merged(tmp_path, first, second, is_equivalent):
    paths = [tmp_path / "a.nc", tmp_path / "b.nc"]
    for path, crs in zip(paths, (first, second), strict=True):
        make_raster(VALUES, crs, (10, 50), (0.1, 0.1), path.stem).to_netcdf(path)
    if is_equivalent:
        assert list(s2d.open_covariates(paths)) == ["a", "b"]
    else:
        with pytest.raises(s2d.InputError, match="differ in CRS"):
            s2d.open_covariates(paths)


def test_local_crs_works_alone_and_is_overridden_by_crs_argument(tmp_path):
    path = write_tiff(tmp_path / "a.tif", VALUES)
    with rasterio.open(path, "r+") as file:
        file.crs = LOCAL_CRS
    local = s2d.open_covariates(path)
    assert local.s2d.sda(make_points(500_150, 6_999_850, None), b=0.11, tau=1).values.item() == 13
    with pytest.raises(s2d.InputError, match=r"local.*crs="):
        assert_georeferenced(local)
    with pytest.raises(s2d.InputError, match=r"local.*crs="):
        s2d.open_covariates(path, like=make_raster(VALUES))
    assert_georeferenced(s2d.open_covariates(path, crs=32750))


@pytest.mark.parametrize("with_wkt", [True, False])
def test_coordinates_in_kilometres_are_converted(tmp_path, with_wkt):
    metres = make_raster(VALUES)
    source = metres.assign_coords(
        {dim: (dim, metres[dim].values / 1000, {"units": "km"}) for dim in "xy"}
    )
    if not with_wkt:
        cf_attrs = {
            key: value for key, value in source.spatial_ref.attrs.items() if "wkt" not in key
        }
        del cf_attrs["spatial_ref"]
        source.spatial_ref.attrs = cf_attrs | {"false_easting": 500, "false_northing": 10_000}
    source.to_netcdf(tmp_path / "a.nc")
    for raster in (source, s2d.open_covariates(tmp_path / "a.nc")):
        assert_georeferenced(raster)
        written = raster.s2d.sda(b=0.11, tau=1).s2d.to_geotiff(tmp_path / "a.tif", overwrite=True)
        assert_georeferenced(s2d.open_covariates(written), metres.s2d.sda(b=0.11, tau=1).squeeze())
    if with_wkt:  # the attribute outlives the user's own conversion
        assert_georeferenced(source.assign_coords(x=source.x * 1000, y=source.y * 1000))


def test_corner_coordinates_are_detected_from_transform(tmp_path):
    reference = make_raster(VALUES)
    transform = reference.rio.transform()
    corners = reference.assign_coords(x=reference.x - 50, y=reference.y + 50).assign_attrs(
        transform=transform
    )
    assert_georeferenced(corners)
    assert_georeferenced(corners[1:, 2:].to_dataset(), reference[1:, 2:])
    assert_georeferenced(corners.s2d.sda(b=0.01, tau=0).squeeze(drop=True))
    assert_georeferenced(s2d.open_covariates(corners.s2d.to_geotiff(tmp_path / "a.tif")))
    assert_georeferenced(reference.assign_attrs(transform=tuple(transform)[:6]))
    coarse = reference[:4].coarsen(x=2, y=2).mean()
    assert_georeferenced(coarse.assign_attrs(transform=transform), coarse)


@settings(max_examples=25)
@given(st.floats(-170, 170), st.floats(-60, 60), st.floats(1e-4, 0.05), st.floats(1e-4, 0.05))
def test_coordinates_equal_rioxarray_exactly_on_read_and_write(
    tmp_path_factory, x, y, width, height
):
    directory = tmp_path_factory.mktemp("coordinates")
    path = write_tiff(directory / "a.tif", generate_noise(), 4326, (x, y), (width, height))
    opened = s2d.open_covariates(path)
    expected = rioxarray.open_rasterio(path)
    written = opened.s2d.sda(b=0.1, tau=0, units="map").s2d.to_geotiff(directory / "b.tif")
    for raster in (opened, rioxarray.open_rasterio(written)):
        assert_array_equal(raster.x, expected.x)
        assert_array_equal(raster.y, expected.y)


@pytest.mark.parametrize("opener", ["rioxarray", "open_covariates"])
@pytest.mark.parametrize("rotation", [(1e-14, 1e-14), (0, -3e-13)])
def test_negligible_rotation_is_ignored(tmp_path, opener, rotation):
    transform = rasterio.Affine(100, rotation[0], 5e5, rotation[1], -100, 7e6)
    assert_georeferenced(
        OPENERS[opener](write_tiff(tmp_path / "a.tif", VALUES, transform=transform))
    )


@pytest.mark.parametrize(
    "stored",
    [
        "",
        "5e5 100 0 7e6 -100",
        "(5e5, 100, 0)",
        "100 0 5e5 0 -100 7e6",
        [5e5, 100, 0, 7e6, 0, -100],
    ],
)
def test_malformed_geotransform_is_ignored(stored):
    source = make_raster(VALUES)
    source.spatial_ref.attrs["GeoTransform"] = stored
    assert_georeferenced(source)


@pytest.mark.parametrize(("west", "min_longitude"), [(-1.5, 0), (178.5, -180)])
@pytest.mark.parametrize("order", ["wrapped", "sorted", "reversed"])
def test_longitudes_may_wrap_at_meridian(tmp_path, west, min_longitude, order):
    reference = make_raster(VALUES, 4326, (west, 10), (0.5, 0.5))
    source = reference.assign_coords(x=(reference.x - min_longitude) % 360 + min_longitude)
    source = {"wrapped": source, "sorted": source.sortby("x"), "reversed": source[:, ::-1]}[order]
    source.to_netcdf(tmp_path / "a.nc")
    written = source.s2d.to_geotiff(tmp_path / "a.tif")
    for raster in (source, s2d.open_covariates(tmp_path / "a.nc"), s2d.open_covariates(written)):
        assert_georeferenced(raster, reference)


def test_samples_outside_raster_are_not_filled():
    source = make_raster(VALUES)
    outside = make_points(
        [499_999, 500_600, 500_300, 500_300], [6_999_750] * 2 + [7_000_001, 6_999_500]
    )
    values = source.s2d.fda(pd.concat([outside, make_random_points(source, 1)]))
    assert values.isnull().values.ravel().tolist() == [True] * 4 + [False]
    assert not values.filled.any()


WRITERS = {
    "tif": lambda layer, path: layer.s2d.to_geotiff(path, overwrite=True),
    "zarr": lambda layer, path: layer.s2d.to_zarr(path, overwrite=True),
    "nc": lambda layer, path: layer.to_netcdf(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_file_changed_after_opening_raises(tmp_path, suffix, change):
    path = tmp_path / f"a.{suffix}"
    WRITERS[suffix](make_raster(VALUES), path)
    source = s2d.open_covariates(path)
    if change == "replaced":
        WRITERS[suffix](make_raster(VALUES + 1), path)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    with pytest.raises(s2d.InputError, match="replaced or deleted after it was opened"):
        source.s2d.sda(b=0.2).s2d.to_geotiff(tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()


@pytest.mark.parametrize("chunks", [None, {}])
def test_deleted_store_opened_by_xarray_raises(tmp_path, chunks):
    path = make_raster(VALUES).s2d.to_zarr(tmp_path / "a.zarr")
    lazy = xr.open_zarr(path, chunks=chunks)
    loaded = xr.open_zarr(path, chunks=chunks).load()
    shutil.rmtree(path)
    assert_georeferenced(loaded)
    with pytest.raises(s2d.InputError, match="deleted after"):
        lazy.s2d.sda(b=1)


def test_deleted_remote_store_or_mosaic_tile_raises(tmp_path):
    url = make_raster(VALUES).s2d.to_zarr(f"memory://{tmp_path.name}/a.zarr")
    rasterio.shutil.copy(write_tiff(tmp_path / "tile.tif", VALUES), tmp_path / "a.vrt", "VRT")
    store = s2d.open_covariates(url)
    mosaic = s2d.open_covariates(tmp_path / "a.vrt")
    fsspec.filesystem("memory").rm(url, recursive=True)
    (tmp_path / "tile.tif").unlink()
    for source, message in ((store, "deleted after"), (mosaic, "tile.tif")):
        with pytest.raises(s2d.InputError, match=message):
            source.compute()


def test_remote_reads_are_retried_and_credentials_reach_workers_but_no_output(tmp_path):
    directory = tmp_path / "served"
    directory.mkdir()
    for suffix, write in WRITERS.items():
        write(make_raster(VALUES), directory / f"v.{suffix}")
    write_tiff(directory / "w.tif", VALUES)
    make_centre_points(make_raster(VALUES)).get_coordinates().to_csv(directory / "s.csv")
    header_options = {"storage_options": {"headers": {"Authorization": "secret-token"}}}
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with (
        serve_directory(directory, "secret-token", flaky_name="w.tif") as (url, _),
        Client(n_workers=1, **cluster_options) as client,
    ):
        with pytest.raises(s2d.InputError, match="403") as error:
            s2d.open_covariates(f"{url}/v.tif?token=invalid-token")
        assert "invalid-token" not in str(error.value)
        sources = [
            s2d.open_covariates(f"{url}/v.{suffix}?token=secret-token") for suffix in WRITERS
        ]
        sources += [
            s2d.open_covariates(f"{url}/v.{suffix}", **header_options) for suffix in WRITERS
        ]
        with rasterio.Env(GDAL_HTTP_HEADERS="Authorization: secret-token"):
            sources.append(s2d.open_covariates(f"{url}/w.tif").rename(w="v"))
        assert len(s2d.read_samples(f"{url}/s.csv?token=secret-token")) == 30
        assert len(s2d.read_samples(f"{url}/s.csv", **header_options)) == 30
        with dask.config.set(scheduler=client):
            for index, source in enumerate(sources):
                assert_georeferenced(source.v)
                source.s2d.to_geotiff(tmp_path / "out" / f"{index}.tif")
                source.s2d.to_zarr(tmp_path / "out" / f"{index}.zarr")
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"secret-token" in path.read_bytes() for path in written)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("window", [np.s_[:, :], np.s_[1:4, :2], np.s_[::-1, 3:], np.s_[2:2, :]])
def test_unread_file_is_flipped_to_match_template(tmp_path, suffix, window):
    path = tmp_path / f"v.{suffix}"
    WRITERS[suffix](make_raster(VALUES), path)
    flipped = s2d.open_covariates(path, like=make_raster(VALUES)[::-1, ::-1])
    assert_array_equal(flipped.v[window], VALUES[::-1, ::-1][window])
    assert_georeferenced(flipped)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_unread_south_up_file_is_written_north_up(tmp_path, suffix):
    path = tmp_path / f"v.{suffix}"
    WRITERS[suffix](make_raster(VALUES)[::-1, ::-1], path)
    with xr.open_dataset(path, decode_coords="all") as unread:
        written = unread.s2d.to_geotiff(tmp_path / "a.tif")
    with rasterio.open(written) as file:
        assert_array_equal(file.read(1), VALUES)
