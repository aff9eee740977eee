"""Dimension names, axis order, coordinates and the CRS determine each cell's location."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests import oracle
from tests.helpers import (
    OPENERS,
    generate_noise,
    make_centre_points,
    make_points,
    make_random_points,
    make_raster,
    write_tiff,
)
from tests.raster.summaries import assert_same_summaries

LAYOUTS = {
    "y ascending": lambda layer: layer.sortby("y"),
    "x descending": lambda layer: layer.sortby("x", ascending=False),
    "transposed": lambda layer: layer.transpose("x", "y"),
    "lon, lat": lambda layer: layer.rename(x="lon", y="lat"),
    "Longitude, Latitude": lambda layer: layer.rename(x="Longitude", y="Latitude"),
    "combined": lambda layer: layer[::-1, ::-1].T.rename(x="easting", y="northing").chunk(5),
    "band": lambda layer: layer.expand_dims(band=[1]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_are_independent_of_layout(tmp_path, layout):
    values = generate_noise()
    values[5:8, 6:9] = np.nan
    expected = make_raster(values)
    source = LAYOUTS[layout](expected)
    # These lie on a cell's corner, and midway between valid cells.
    tied_samples = make_points([500_300, 500_750], [6_999_800, 6_999_350])
    samples = pd.concat([make_random_points(expected, 30), tied_samples])
    assert_same_summaries(source, expected, samples)
    path = source.s2d.sda(b=0.3, tau=0.4).s2d.to_geotiff(tmp_path / "a.tif")
    with rasterio.open(path) as written:
        assert written.transform == expected.rio.transform()
        assert_array_equal(written.read(1), expected.s2d.sda(b=0.3, tau=0.4).squeeze())


def test_maps_keep_dimension_names_coordinates_and_crs():
    source = LAYOUTS["combined"](make_raster(generate_noise()))
    result = source.s2d.sda(b=0.3)
    assert result.dims == ("covariate", "b", "tau", "northing", "easting")
    assert_array_equal(result.northing, source.northing)
    assert_array_equal(result.easting, source.easting)
    assert result.rio.crs == 32750
    assert result.b.units == "km"


def test_point_on_edge_belongs_to_east_or_south_cell():
    source = make_raster(np.arange(12.0).reshape(3, 4))
    samples = make_points([500_100, 500_000, 500_150], [6_999_950, 7_000_000, 6_999_900])
    assert_array_equal(source.s2d.fda(samples).values.ravel(), [1, 0, 5])


def test_missing_cell_is_filled_from_within_two_cells():
    values = np.full((3, 9), np.nan)
    values[1, 0] = 7
    samples = make_points(500_050 + np.array([0, 200, 210]), [6_999_850] * 3)
    result = make_raster(values).s2d.fda(samples)
    assert_array_equal(result.values.ravel(), [7, 7, np.nan])
    assert result.filled.values.ravel().tolist() == [False, True, False]


@pytest.mark.parametrize(
    "change_grid",
    [
        lambda layer: layer[::2, ::3],
        lambda layer: layer.coarsen(x=2, y=3, boundary="trim").mean(),
        lambda layer: layer.sortby("y"),
    ],
)
def test_spacing_comes_from_coordinates(tmp_path, change_grid):
    path = write_tiff(tmp_path / "a.tif", generate_noise((40, 51)))
    source = change_grid(rioxarray.open_rasterio(path)[0])
    sample = make_random_points(source, 1)
    cells = oracle.get_neighbourhood(source, sample.geometry.x[0], sample.geometry.y[0], 0.9, "km")
    assert_allclose(source.s2d.sda(sample, b=0.9, tau=0.3).item(), np.quantile(cells, 0.3))
    with rasterio.open(source.s2d.to_geotiff(tmp_path / "b.tif")) as written:
        written_value = next(written.sample(sample.get_coordinates().values))
    assert written_value == source.s2d.fda(sample).item()


def test_float32_coordinates_are_regular():
    exact = make_raster(generate_noise(), crs=None, corner=(170, -40), cell=(1 / 3600, 1 / 3600))
    source = exact.assign_coords(x=exact.x.astype("f4"), y=exact.y.astype("f4"))
    options = {"b": 3 / 3600, "units": "map"}
    maps = source.s2d.sda(**options)
    assert_array_equal(maps, exact.s2d.sda(**options))
    at_centres = source.s2d.sda(make_centre_points(source), **options)
    assert_array_equal(maps.values.reshape(11, -1).T, at_centres.squeeze())


def test_irregular_rotated_and_single_row_rasters_are_rejected(tmp_path):
    with pytest.raises(s2d.InputError, match=r"'y' coordinates are not evenly spaced.*-200"):
        make_raster(generate_noise()).drop_isel(y=4).s2d.sda(b=1)
    with pytest.raises(s2d.InputError, match="single cell along 'y'"):
        make_raster(generate_noise((1, 5))).s2d.sda(b=1)
    rotation = rasterio.Affine(90, 20, 5e5, 20, -90, 7e6)
    path = write_tiff(tmp_path / "a.tif", generate_noise(), transform=rotation)
    for opener in ("rioxarray", "open_covariates"):
        with pytest.raises(s2d.InputError, match="rotated"):
            OPENERS[opener](path).s2d.sda(b=1)


def test_single_row_uses_stored_cell_size(tmp_path):
    source = s2d.open_covariates(write_tiff(tmp_path / "a.tif", [[1.0, 2, 6]]))
    assert_array_equal(source.s2d.sda(b=0.15, tau=1).values.ravel(), [2, 6, 6])


def test_unknown_or_distorting_crs_is_rejected_with_hint():
    with pytest.raises(s2d.InputError, match=r'rio.write_crs.*units="map"'):
        make_raster(generate_noise(), crs=None).s2d.sda(b=1)
    with pytest.raises(s2d.InputError, match=r'by up to \d+\.\d%.*Reproject.*units="map"'):
        make_raster(generate_noise(), crs=32750, corner=(3e6, 7e6)).s2d.sda(b=1)


def test_longitude_and_latitude_dimensions_imply_wgs84():
    source = make_raster(generate_noise(), crs=None, corner=(117, -24), cell=(0.01, 0.01))
    source = source.rename(x="lon", y="lat")
    assert_array_equal(source.s2d.sda(b=3), source.rio.write_crs(4326).s2d.sda(b=3))


def test_dataset_layers_must_share_crs():
    other = make_raster(generate_noise(), crs=None).rio.write_crs(32751, grid_mapping_name="zone")
    with pytest.raises(s2d.InputError, match=r"'a' is in .*50S, but 'b' is in .*51S"):
        xr.Dataset({"a": make_raster(generate_noise()), "b": other}).s2d.sda(b=1)


def test_longitudes_match_in_any_range_and_wrap_only_on_global_grids():
    def make_degree_raster(row, west):
        return make_raster(np.tile(row, (10, 1)), crs=4326, corner=(west, 5), cell=(1, 1))

    def compute_maximum(source, longitude, b=150):
        return source.s2d.sda(make_points(longitude, 0.5, 4326), b=b, tau=1).item()

    row = np.arange(360.0)
    assert make_degree_raster(row, 0).s2d.fda(make_points(-8.5, 0, 4326)).item() == 351
    assert compute_maximum(make_degree_raster(row, -180), -179.5) == 359
    regional = make_degree_raster(row[:20], 170)
    assert compute_maximum(regional, -175.5) == 15
    assert compute_maximum(regional, 170.5) == 1
    # Files may repeat the meridian at the seam, or stop just short of it.
    repeated = make_degree_raster(np.arange(361.0) % 360, -180.5)
    assert repeated.s2d.sda(b=150, tau=0.5)[0, 0, 0, 4, [0, -1]].values.tolist() == [0, 0]
    assert compute_maximum(make_degree_raster(row[:359], -180), -179.5, b=250) == 358
