"""A CRS with a TOWGS84 datum shift gives the coordinates that pyproj gives."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pyproj.crs.coordinate_operation import ToWGS84Transformation

import xspatial2d as s2d
from tests.helpers import make_points, make_raster
from xspatial2d.geometry.crs import is_same_crs

SHIFT = "+towgs84=-150,120,210"
UTM_34 = "+proj=utm +zone=34 +ellps=WGS84"
BOUND_EPSG = pyproj.crs.BoundCRS(27700, 4326, ToWGS84Transformation(pyproj.CRS(4277), 90, 200, 300))
# The CRS, the north-west corner, the cell size, and a CRS of the same kind on WGS 84.
GRIDS = {
    "geographic": (f"+proj=longlat +ellps=WGS84 {SHIFT}", (21, 40), 0.0005, 4326),
    "projected": (f"{UTM_34} {SHIFT}", (500_000, 4_400_000), 40, 32634),
    "seven_parameters": (f"{UTM_34} {SHIFT},1,2,3,4", (500_000, 4_400_000), 40, 32634),
    "epsg_datum": (BOUND_EPSG.to_wkt(), (400_000, 300_000), 40, 32630),
}


@pytest.fixture(params=GRIDS)
def shifted_grid(request):
    """Return a raster of cell indices, its CRS, and the EPSG code of an unshifted CRS."""
    crs, corner, size, unshifted = GRIDS[request.param]
    source = make_raster(np.arange(1600.0).reshape(40, 40), crs, corner, (size, size))
    return source, pyproj.CRS(crs), unshifted


def test_samples_are_shifted(shifted_grid):
    source, crs, unshifted = shifted_grid
    samples = make_points(source.x[[18, 22]], source.y[[20, 17]], crs).to_crs(unshifted)
    assert_array_equal(source.s2d.fda(samples).values[:, 0], [20 * 40 + 18, 17 * 40 + 22])


def test_polygons_are_shifted(shifted_grid):
    source, crs, unshifted = shifted_grid
    left, bottom, right, top = source[18:21, 20:23].rio.bounds(recalc=True)
    frame = gpd.GeoDataFrame(geometry=[shapely.box(left, bottom, right, top)], crs=crs)
    assert_allclose(source.s2d.fda(frame.to_crs(unshifted)).item(), 19 * 40 + 21, atol=0.1)


def test_resampling_is_shifted(shifted_grid, tmp_path):
    source, crs, unshifted = shifted_grid
    source.to_netcdf(tmp_path / "v.nc")
    corner = make_points(source.x[15], source.y[15], crs).to_crs(unshifted).geometry[0]
    size = source.rio.resolution()[0] / 2
    target = make_raster(np.zeros((8, 8)), unshifted, (corner.x, corner.y), (size, size))
    transformer = pyproj.Transformer.from_crs(unshifted, crs, always_xy=True)
    x, y = transformer.transform(*np.meshgrid(target.x, target.y))
    expected = (source.y.item(0) - y) / (2 * size) * 40 + (x - source.x.item(0)) / (2 * size)
    assert_allclose(s2d.open_covariates(tmp_path / "v.nc", like=target).v, expected, atol=0.5)


def test_writers_preserve_shift(shifted_grid, tmp_path):
    source, crs, _ = shifted_grid
    source.s2d.to_geotiff(tmp_path / "v.tif")
    source.s2d.to_zarr(tmp_path / "v.zarr")
    with rasterio.open(tmp_path / "v.tif") as file:
        geotiff_crs = file.crs.to_wkt()
    zarr_crs = xr.open_zarr(tmp_path / "v.zarr").spatial_ref.crs_wkt
    expected = make_points(source.x[0], source.y[0], crs).to_crs(4326).get_coordinates()
    for written_crs in (geotiff_crs, zarr_crs):
        actual = make_points(source.x[0], source.y[0], written_crs).to_crs(4326).get_coordinates()
        assert_allclose(actual, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (f"{UTM_34} {SHIFT}", f"{UTM_34} +towgs84=10,20,30", False),
        (f"{UTM_34} {SHIFT}", f"{UTM_34} {SHIFT},0,0,0,0", True),
        (f"{UTM_34} +towgs84=0,0,0", UTM_34, True),
        ("+proj=longlat +ellps=WGS84 +towgs84=0,0,50", 4326, False),
    ],
)
def test_crs_comparison_includes_shift(first, second, expected):
    assert is_same_crs(pyproj.CRS(first), pyproj.CRS(second)) is expected
