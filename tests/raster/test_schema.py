"""Prediction on rasters other than the training rasters."""

from functools import cache

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import xspatial2d as s2d
from tests import oracle
from tests.helpers import (
    forbid_computing,
    generate_noise,
    make_random_points,
    make_raster,
    make_sklearn_forest,
)

CLASS_INDICES = np.digitize(gaussian_filter(generate_noise((60, 70)), 2), [-0.06, 0.06])


def make_cover(labels, meanings=None):
    attrs = {"flag_values": labels, "flag_meanings": meanings} if meanings else {}
    return make_raster(np.array(labels)[CLASS_INDICES]).assign_attrs(attrs)


CODINGS = {
    "codes": make_cover([1, 2, 3]),
    "codes as text": make_cover(["1", "2", "3"]),
    "legend": make_cover([1, 2, 3], "open_water grass wood"),
    "legend with other codes": make_cover([3, 70, 1], "Open_Water grass wood"),
    "text": make_cover(["open water", "grass", "wood"]),
    "other codes": make_cover([10, 20, 3]),
    "other names": make_cover([1, 2, 3], "lake lawn forest"),
}


@cache
def fit_cover_model(coding):
    """Return the training rasters, whose cover has `coding`, and the model."""
    dem = make_raster(generate_noise((60, 70), 1)).assign_attrs(units="metres")
    source = xr.Dataset({"cover": CODINGS[coding], "dem": dem})
    samples = make_random_points(source, 150)
    class_effects = make_raster(CLASS_INDICES * 5.0).s2d.fda(samples).values.ravel()
    samples["z"] = class_effects + generate_noise(150)
    declared = source.s2d.declare(categorical="cover")
    model = declared.s2d.fit(samples, "z", method="sda", b=0.3, estimator=make_sklearn_forest())
    return source, model


@pytest.mark.parametrize(
    ("training_coding", "compatible", "incompatible"),
    [
        ("codes", ["codes as text", "legend"], ["other codes", "text"]),
        ("legend", ["legend with other codes", "text", "codes"], ["other names", "other codes"]),
        ("text", ["legend with other codes"], ["codes", "codes as text"]),
        ("codes as text", ["codes", "legend"], ["text", "other codes"]),
    ],
)
def test_classes_match_by_meaning_or_code(training_coding, compatible, incompatible, tmp_path):
    source, model = fit_cover_model(training_coding)
    model = s2d.load(model.save(tmp_path / "a.s2d"))
    expected = model.predict(source)
    for coding in compatible:
        assert_array_equal(model.predict(source.assign(cover=CODINGS[coding])), expected)
    for coding in incompatible:
        with pytest.raises(s2d.InputError, match="'cover' has other classes"):
            model.predict(source.assign(cover=CODINGS[coding]))


def test_classes_of_lazy_raster_are_checked_on_compute(tmp_path):
    source, model = fit_cover_model("codes")
    with forbid_computing():
        compatible = model.predict(source.chunk(20) * 1)
        incompatible = model.predict(source.chunk(20) * 10)
    assert_array_equal(compatible, model.predict(source))
    with pytest.raises(s2d.InputError, match="other classes"):
        incompatible.s2d.to_geotiff(tmp_path / "a.tif")


def test_unit_synonyms_are_accepted_and_other_units_rejected(tmp_path):
    source, model = fit_cover_model("codes")
    expected = model.predict(source)
    for unit in ("m", "Meter", ""):
        relabelled = source.assign(dem=source.dem.assign_attrs(units=unit))
        assert_array_equal(model.predict(relabelled), expected)
    in_feet = source.assign(dem=(source.dem / 0.3048).assign_attrs(units="ft"))
    for rasters in (in_feet, s2d.open_covariates(in_feet.s2d.to_geotiff(tmp_path / "a.tif"))):
        with pytest.raises(s2d.InputError, match=r"'dem' is in 'ft' here, but .* in 'metres'"):
            model.predict(rasters)


@pytest.mark.parametrize(("method", "options"), [("sda", {"residuals": "kriging"}), ("auto", {})])
def test_scores_are_invariant_to_scale_and_offset(method, options):
    smooth = gaussian_filter(generate_noise((60, 70)), 3)
    truth = make_raster(smooth / smooth.std())
    noise = make_raster(generate_noise((60, 70), 1))
    samples = make_random_points(truth, 200)
    observed = truth.s2d.fda(samples).values.ravel() + 0.1 * generate_noise(200)

    def compute_scores(scale=1.0, offset=0.0, response_scale=1.0, response_offset=0.0):
        source = xr.Dataset({"a": truth * scale + offset, "b": noise})
        training = samples.assign(z=observed * response_scale + response_offset)
        model = source.s2d.fit(training, "z", method=method, b=0.3, **options)
        predictions = (model.predict(source).values.ravel() - response_offset) / response_scale
        summary = model.cross_validate(3).summary.loc["model"]
        return r2_score(truth.values.ravel(), predictions), *summary[["r2_pooled", "coverage"]]

    expected = compute_scores()
    assert min(expected) > 0.8
    for change in (
        {"scale": 1e-8},
        {"scale": 1e9},
        {"offset": 1e9},
        {"response_scale": 1e-8},
        {"response_scale": 1e9},
        {"response_offset": 1e9},
    ):
        assert_allclose(compute_scores(**change), expected, atol=0.011, err_msg=str(change))


def test_model_fitted_on_sample_columns_prefers_them_in_prediction(landscape):
    rasters, samples = landscape
    columns = {name: generate_noise(300, seed) for seed, name in enumerate(rasters)}
    table = samples.assign(**columns, z=3 * columns["moisture"])
    model = rasters.s2d.fit(
        table, "z", method="sda", b=1, first_dimension="samples", estimator=LinearRegression()
    )
    assert_allclose(model.predict(rasters.chunk(40), table), table["z"], atol=1e-5)
    from_raster = 3 * rasters.moisture.s2d.fda(samples).values.ravel()
    assert_allclose(model.predict(rasters, samples), from_raster, atol=1e-4)
    with pytest.raises(s2d.InputError, match="no column 'elevation'"):
        model.predict(rasters, table.drop(columns="elevation"))


def test_applicability_writes_missing_cells_as_nodata(model, landscape, tmp_path):
    rasters, _ = landscape
    result = model.applicability(rasters.where(rasters.x > rasters.x[29]))
    with rasterio.open(result.applicable.s2d.to_geotiff(tmp_path / "a.tif")) as file:
        from_geotiff = file.read(1)
    from_zarr = xr.open_zarr(result.s2d.to_zarr(tmp_path / "a.zarr")).applicable
    for values in (from_geotiff, from_zarr):
        assert np.isnan(values[:, :30]).all()
        assert_array_equal(values[:, 30:], result.applicable[:, 30:])


@pytest.mark.parametrize("transform", [None, "log"])
def test_median_equals_middle_quantile(landscape, transform):
    rasters, samples = landscape
    model = rasters.s2d.fit(
        samples, "carbon", method="sda", b=1, transform=transform, estimator=make_sklearn_forest()
    )
    median = model.predict(rasters, statistic="median")
    assert_array_equal(median, model.predict(rasters, quantiles=0.5)[0])
    assert (median != model.predict(rasters)).mean() > 0.9


def test_moments_recover_simulated_roughness_effect():
    amplitude = np.exp(6 * gaussian_filter(generate_noise((90, 110), 1), 4))
    source = make_raster(generate_noise((90, 110)) * amplitude + 1e6)
    samples = make_random_points(source, 200)
    neighbourhoods = (
        oracle.get_neighbourhood(source, point.x, point.y, 0.6, "km") for point in samples.geometry
    )
    samples["z"] = [oracle.compute_moments(cells)[1] for cells in neighbourhoods]
    model = source.s2d.fit(samples, "z", "moments", [0.3, 0.6, 1.2], estimator=LinearRegression())
    assert model.selected.iloc[0][["b", "moment"]].tolist() == [0.6, "sd"]
    assert_allclose(model.predict(source, samples), samples["z"], atol=1e-7)
