"""The default model: a Gaussian process on covariates, neighbourhoods and location."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import xspatial2d as s2d
from tests.helpers import (
    generate_noise,
    make_centre_points,
    make_points,
    make_random_points,
    make_raster,
    make_smooth_field,
    read_at_points,
)
from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.model.model import fit_model


@pytest.fixture(scope="module")
def rasters():
    return xr.Dataset(
        {name: make_smooth_field(seed, roughness=0.4) for seed, name in enumerate("abc")}
    )


@pytest.fixture(scope="module")
def auto_model(landscape):
    rasters, samples = landscape
    return rasters.s2d.fit(samples, "carbon")


def fit_with_settings(rasters, samples, settings):
    """Return the default model of the response z, with these Gaussian process `settings`."""
    # A linear model has the same feature table, and avoids a slow fit with the default settings.
    model = rasters.s2d.fit(samples, "z", estimator=Ridge())
    config = replace(model.config, estimator=None, uses_location=True, gaussian_process=settings)
    return fit_model(model.samples, model.response, config)


@pytest.mark.parametrize("b", [1.2, 3])
def test_planted_neighbourhood_effect_is_selected_near_its_range(rasters, b):
    samples = make_random_points(rasters, 400)
    planted = rasters["b"].s2d.sda(samples, b=b, tau=0.9).values.ravel()
    signal = planted / planted.std() + 0.5 * read_at_points(rasters["a"], samples)
    samples["z"] = signal + 0.4 * generate_noise(400, 7)
    model = rasters.s2d.fit(samples, "z")
    top_feature = model.selected.iloc[0]
    assert top_feature["covariate"] == "b"
    assert top_feature["tau"] == 0.9
    assert b / 2 < top_feature["b"] < 2 * b
    assert model.shares.idxmax() == "neighbourhoods"
    assert model.shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("source", ["covariates", "location", "noise"])
def test_variance_shares_identify_planted_source(rasters, source):
    samples = make_random_points(rasters, 400)
    signals = {
        "covariates": rasters["a"],
        "location": make_smooth_field(9, 12),
        "noise": rasters["a"] * 0,
    }
    samples["z"] = read_at_points(signals[source], samples) + 0.4 * generate_noise(400, 7)
    shares = rasters.s2d.fit(samples, "z").shares
    assert shares[source] > 0.7
    assert shares["neighbourhoods"] < 0.07


def test_baseline_omits_location_and_spatial_signal_is_not_credited_to_neighbourhoods(rasters):
    samples = make_random_points(rasters, 300)
    samples["z"] = read_at_points(make_smooth_field(9, 10), samples) + 0.2 * generate_noise(300, 7)
    model = rasters.s2d.fit(samples, "z")
    assert model.baseline.shares[["neighbourhoods", "location"]].sum() == 0
    r2 = model.cross_validate("random").summary["r2_pooled"]
    assert r2["baseline"] < 0.3
    assert r2["coordinates"] > 0.85
    assert r2["model"] == pytest.approx(r2["coordinates"], abs=0.01)


@pytest.mark.parametrize(("sample_count", "is_sparse"), [(200, False), (900, True)])
def test_intervals_cover_and_widen_with_distance_from_samples(rasters, sample_count, is_sparse):
    truth = make_smooth_field(9, 6) + 0.5 * rasters["a"]
    samples = make_random_points(rasters.isel(x=slice(75)), sample_count)
    samples["z"] = read_at_points(truth, samples) + 0.2 * generate_noise(sample_count, 7)
    model = fit_with_settings(rasters, samples, GaussianProcessSettings(max_inducing_points=200))
    assert bool(model.fitted.gaussian_process.residual_models) == is_sparse

    lower, upper = model.predict(rasters, quantiles=[0.05, 0.95]).values
    observed = truth.values + 0.2 * generate_noise(truth.shape, 8)
    is_covered = (lower < observed) & (observed < upper)
    assert 0.85 < is_covered[:, :75].mean() < 0.96
    sample_widths = np.diff(model.predict(rasters, samples, quantiles=[0.05, 0.95]), axis=0)
    widths = upper - lower
    assert sample_widths.mean() < widths[:, :75].mean() < 0.6 * widths[:, 110:].mean()


def test_residual_model_resolves_steps_that_inducing_points_cannot(rasters):
    steps = xr.where((rasters["a"] > 0.3) & (rasters["b"] < 0), 1.5, 0)
    truth = 0.5 * make_smooth_field(9, 8) + steps
    samples = make_random_points(rasters, 8000)
    samples["z"] = read_at_points(truth, samples) + 0.3 * generate_noise(8000, 7)
    settings = GaussianProcessSettings(max_inducing_points=100, max_likelihood_samples=300)
    model = fit_with_settings(rasters, samples, settings)
    test_points = make_random_points(rasters, 500, 1)
    errors = model.predict(rasters, test_points).values - read_at_points(truth, test_points)
    assert errors.std() < 0.22


def test_mean_of_log_response_is_unbiased_and_limits_are_not_negative(rasters):
    samples = make_random_points(rasters, 700)
    log_values = 0.5 * read_at_points(rasters["a"], samples) + 0.7 * generate_noise(700, 7)
    samples["z"] = np.exp(log_values)
    sample_mean = samples["z"].mean()
    model = rasters.s2d.fit(samples, "z", transform="log")
    map_mean = model.predict(rasters, statistic="mean").mean()
    assert float(map_mean / sample_mean) == pytest.approx(1, abs=0.05)
    assert model.predict(rasters).mean() / sample_mean < 0.85
    assert rasters.s2d.fit(samples, "z").predict(rasters, quantiles=0.05).min() == 0


def test_predictions_at_cell_centres_equal_map(auto_model, landscape):
    rasters = landscape[0].copy(deep=True)
    rasters["moisture"][3, 4] = np.nan
    mapped = auto_model.predict(rasters, quantiles=[0.1, 0.5]).values.reshape(2, -1)
    is_valid = ~np.isnan(mapped[0])
    assert np.count_nonzero(~is_valid) == 1
    centres = make_centre_points(rasters)[is_valid][::7]
    actual = auto_model.predict(rasters, centres, quantiles=[0.1, 0.5])
    assert_allclose(actual, mapped[:, is_valid][:, ::7], atol=1e-4)


@pytest.fixture(scope="module")
def small_survey(rasters):
    """30 samples of the covariate a with noise, and 200 test points."""
    samples = make_random_points(rasters, 30)
    samples["z"] = read_at_points(rasters["a"], samples) + 0.1 * generate_noise(30, 7)
    return samples, make_random_points(rasters, 200, 1)


def test_few_samples_with_many_irrelevant_covariates_are_screened(rasters, small_survey):
    samples, test_points = small_survey
    noise = {
        f"noise{seed}": make_raster(generate_noise((150, 150), seed, "f4")) for seed in range(40)
    }
    source = rasters.assign(flat=rasters["a"] * 0, **noise)
    model = source.s2d.fit(samples, "z")
    assert len(model.selected) == 128
    assert "flat" not in set(model.selected["covariate"])
    predicted = model.predict(source, test_points)
    assert np.corrcoef(predicted, read_at_points(rasters["a"], test_points))[0, 1] > 0.85


def test_duplicate_samples_do_not_change_predictions(rasters, small_survey):
    samples, test_points = small_survey
    expected = rasters.s2d.fit(samples, "z").predict(rasters, test_points)
    duplicated = pd.concat([samples, samples[::-1]], ignore_index=True)
    assert_array_equal(rasters.s2d.fit(duplicated, "z").predict(rasters, test_points), expected)


def test_samples_at_single_location_predict_their_mean(rasters, small_survey):
    _, test_points = small_survey
    samples = make_points([505_000] * 9, [6_995_000] * 9, z=generate_noise(9))
    with pytest.warns(UserWarning, match="uses the covariates and location alone"):
        model = rasters.s2d.fit(samples, "z")
    assert_allclose(model.predict(rasters, test_points), samples["z"].mean(), atol=1e-6)


def test_area_support_averages_coarse_features(auto_model, landscape):
    rasters, samples = landscape
    maps = auto_model.variables(rasters)
    x = rasters.x.values
    y = rasters.y.values
    boxes = [
        shapely.box(x[start] - 50, y[start + 4] - 50, x[start + 5] + 50, y[start] + 50)
        for start in range(0, 80, 8)
    ]
    fields = samples[:10].set_geometry(boxes, crs=samples.crs)
    table = rasters.s2d.fit(fields, "carbon", b=auto_model.samples.ranges, support="area").table
    name = next(name for name in maps if name.endswith("coarse"))
    assert table[name][2] == pytest.approx(float(maps[name][16:21, 16:22].mean()), rel=1e-6)


def test_diagnostics_recover_simulated_effects(auto_model):
    importance = auto_model.importance(3, repeats=2)
    assert importance["covariate"].unique()[:2].tolist() == ["vegetation", "elevation"]
    curves = auto_model.partial_dependence().set_index("name")
    assert curves.index.nunique() == 12
    effects = curves.loc["vegetation_b0.8t0.9_coarse", "effect"]
    assert effects.iloc[-1] > effects.iloc[0]
    assert auto_model.range_sensitivity(3)["r2"].idxmax() == 0.8
    validation = auto_model.cross_validate(3, estimators={"ridge": Ridge()})
    assert validation.summary["r2"].idxmax() == "ridge"
    assert len(validation.selected[0]) == len(auto_model.selected)


@pytest.mark.parametrize(
    "options",
    [
        {"b": 1, "transform": "log", "block_size": 3, "neighbourhood": "moisture"},
        {"trim": 2, "tau": 0.9},
        {"residuals": None},
        {"first_dimension": "raster"},
        {"first_dimension": None},
        {"selector": s2d.CorrelationSelector()},
        {"estimator": Ridge(), "residuals": "kriging"},
    ],
)
def test_options_do_not_change_default_method(landscape, options):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples[:60], "carbon", **options)
    assert model.config.methods == ("auto",)
    assert (model.fitted.gaussian_process is None) == ("estimator" in options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 2}, 'threshold=.*method="sdo"'),
        ({"residuals": "kriging"}, 'method="auto".*residuals=.*method="sda"'),
        ({"method": ["auto", "sdo"]}, 'method="auto"'),
    ],
)
def test_option_that_default_method_does_not_use_raises(landscape, options, message):
    rasters, samples = landscape
    with pytest.raises(s2d.InputError, match=message):
        rasters.s2d.fit(samples, "carbon", **options)


def test_variance_shares_require_default_method(model):
    with pytest.raises(s2d.InputError, match='Only method="auto"'):
        _ = model.shares


def test_method_none_is_auto(landscape):
    rasters, samples = landscape
    assert rasters.s2d.fit(samples, "carbon", None, b=0.3).config.is_auto
