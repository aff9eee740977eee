"""Circular covariates, and the native cell size of resampled layers."""

import numpy as np
import pytest
import rioxarray
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import (
    generate_noise,
    make_random_points,
    make_raster,
    retry_with_hint,
    write_tiff,
)


def test_circular_covariate_is_continuous_across_north():
    aspect = make_raster(np.tile(np.linspace(0, 360, 120, endpoint=False), (30, 1)), name="aspect")
    samples = make_random_points(aspect, 200)
    samples["z"] = np.cos(np.radians(aspect.s2d.fda(samples).values.ravel() - 20))
    declared = aspect.s2d.declare(circular="aspect")
    assert declared.s2d.fda(samples).covariate.values.tolist() == ["aspect_sin", "aspect_cos"]
    model = declared.s2d.fit(
        samples, "z", method="sda", b=0.2, neighbourhood=[], estimator=LinearRegression()
    )
    north = make_raster(np.tile([359.0, 1.0, -1.0], (2, 1)), name="aspect")
    assert_allclose(model.predict(north)[0], np.cos(np.radians([-21, -19, -21])))
    medians = north.s2d.declare(circular="aspect").s2d.sda(b=1, tau=0.5)
    assert medians.sel(covariate="aspect_cos").min() > 0.999


def test_cosine_with_inherited_circular_kind_is_rejected():
    source = make_raster(generate_noise() * 50 % 360).s2d.declare(circular="v")
    northness = np.cos(np.radians(source))
    samples = make_random_points(source, 30).assign(z=generate_noise(30))

    def fit_declared(**kinds):
        declared = northness.s2d.declare(**kinds)
        return declared.s2d.fit(samples, "z", method="sda", b=0.3, estimator=LinearRegression())

    assert retry_with_hint(fit_declared, "continuous").table.columns[0] == "v"


def test_min_cells_counts_native_cells(tmp_path):
    paths = [
        write_tiff(tmp_path / "fine.tif", generate_noise((90, 120)), cell=(30, 30)),
        write_tiff(tmp_path / "coarse.tif", generate_noise((9, 12)), cell=(300, 300)),
    ]
    rasters = s2d.open_covariates(paths, like="fine")
    with pytest.warns(UserWarning, match=r"b=0.3 .* for 'coarse'\."):
        strengths = abs(rasters.s2d.sdo(b=[0.3, 0.9])).max(["sign", "y", "x"])
    assert (strengths.values > 0).tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize("conversion", ["tif", "zarr", "rioxarray", "reprojected", "coarsened"])
def test_native_cell_size_survives_conversion(tmp_path, conversion):
    path = write_tiff(tmp_path / "v.tif", generate_noise((9, 12)) ** 3, cell=(300, 300))
    refined = s2d.open_covariates(path, like=make_raster(generate_noise((90, 120)), cell=(30, 30)))
    conversions = {
        "tif": lambda: s2d.open_covariates(refined.s2d.to_geotiff(tmp_path / "a.tif")),
        "zarr": lambda: s2d.open_covariates(refined.s2d.to_zarr(tmp_path / "a.zarr")),
        "rioxarray": lambda: rioxarray.open_rasterio(refined.s2d.to_geotiff(tmp_path / "a.tif")),
        "reprojected": lambda: refined.compute().rio.reproject(4326),
        "coarsened": lambda: refined.s2d.coarsen(2),
    }
    converted = conversions[conversion]()
    with pytest.warns(UserWarning, match=r"At b=0.45 a footprint"):
        strengths = abs(converted.s2d.sdo(b=[0.45, 0.65])).max(["sign", "y", "x"])
    assert (strengths.values > 0).tolist() == [[False, True]]
