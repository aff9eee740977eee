"""Sentinel values that a file does not declare, and the `nodata` option."""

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


def fit_and_predict(source, samples):
    model = source.s2d.fit(samples, "z", method="sda", b=0.3, estimator=LinearRegression())
    return model.predict(source)


@pytest.mark.parametrize(
    ("dtype", "sentinels", "scale"),
    [
        ("f4", [-9999], 1),
        ("i2", [-32768], 1),
        ("f4", [-999.9], 1),
        ("u2", [65535], 1),
        ("f8", [-9999, -8888], 1),
        ("f4", [1e20], 1),
        ("i2", [-32768], 0.1),
        ("f4", [-1e30], 1),
    ],
)
def test_fit_rejects_undeclared_sentinels_with_working_hint(tmp_path, dtype, sentinels, scale):
    values = (300 + 40 * generate_noise((40, 50))).astype(dtype)
    masked = make_raster(values * float(scale)).where(lambda layer: layer.x < 504_700)
    values[:, 47:] = np.resize(sentinels, 40)[:, None]  # Outside every sample's neighbourhood.
    path = write_tiff(tmp_path / "v.tif", values, scales=[scale])
    samples = make_random_points(masked[:, :30], 50).assign(z=generate_noise(50))
    expected = fit_and_predict(masked, samples)

    def predict_opened(**options):
        return fit_and_predict(s2d.open_covariates(path, **options), samples)

    def predict_declared(**options):
        source = rioxarray.open_rasterio(path).rename("v")
        return fit_and_predict(source.s2d.declare(**options), samples)

    for predict in (predict_opened, predict_declared):
        assert_allclose(retry_with_hint(predict, "nodata"), expected, atol=1e-4)


def test_predict_rejects_sentinel_absent_from_training(model, landscape):
    rasters = landscape[0].copy(deep=True)
    rasters["moisture"][3, 4] = -9999
    message = r"""'moisture' contains -9999,.*nodata=\{"moisture": -9999\}"""
    with pytest.raises(s2d.InputError, match=message):
        model.predict(rasters).compute()


def test_valid_values_with_sentinel_digits_are_kept():
    depth = make_raster(np.linspace(-9999, -200, 2000).reshape(40, 50))
    samples = make_random_points(depth, 50).assign(z=np.r_[999, 9999, np.linspace(1, 4000, 48)])
    assert fit_and_predict(depth, samples).notnull().all()


def test_nodata_option_accepts_stored_and_physical_values(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.int16([[-9999, 50], [0, -50]]), scales=[0.1])
    for nodata in (-9999, -999.9, {"a": [-9999, 77]}):
        assert_allclose(s2d.open_covariates(path, nodata=nodata).a, [[np.nan, 5], [0, -5]])
    assert_allclose(s2d.open_covariates(path, nodata=-5).a, [[-999.9, 5], [0, np.nan]])
    for nodata, message in (({"b": 1}, "no covariate 'b'"), ("NA", "must be numeric; got 'NA'")):
        with pytest.raises(s2d.InputError, match=message):
            s2d.open_covariates(path, nodata=nodata)
