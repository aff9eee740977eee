"""Depth, dates, several responses, and responses with zeros."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_smooth_field, read_at_points
from tests.simulations import make_square_districts
from xspatial2d.neighbourhood import grid as grid_driver

SHAPE = 60, 70
DEPTHS = [5, 15, 30, 60]
YEARS = [2019, 2020, 2022]


@pytest.fixture(scope="module")
def rasters():
    return xr.Dataset(
        {name: make_smooth_field(seed, 4, SHAPE, 0.3) for seed, name in enumerate("ab")}
    )


@pytest.fixture(scope="module")
def profiles(rasters):
    """80 locations with a sample at each of `DEPTHS`."""
    samples = make_random_points(rasters, 80).merge(pd.DataFrame({"depth": DEPTHS}), "cross")
    samples["crop"] = np.repeat(np.resize(["oats", "rye"], 80), len(DEPTHS))
    crop_effect = np.where(samples["crop"] == "rye", 1, 0)
    signal = read_at_points(rasters["a"], samples) + 0.03 * samples["depth"] + crop_effect
    return samples.assign(ph=5 + signal + 0.2 * generate_noise(320, 5))


@pytest.fixture(scope="module")
def yearly_scene(rasters):
    """Rasters with the rain of each of `YEARS`, and 90 locations with a sample in each year."""
    layers = [make_smooth_field(seed, 4, SHAPE, 0.3) for seed in (10, 11, 12)]
    rain = xr.concat(layers, pd.Index(YEARS, name="year"))
    samples = make_random_points(rasters, 90).merge(pd.DataFrame({"year": YEARS}), "cross")
    samples["true_rain"] = rain.s2d.fda(samples[::3]).values.ravel()
    trend = 0.4 * (samples["year"] - 2019)
    signal = samples["true_rain"] + 0.5 * read_at_points(rasters["a"], samples) + trend
    samples["crop"] = signal + 0.2 * generate_noise(270, 5)
    return rasters.assign(rain=rain), samples


def assert_locations_share_fold(validation, samples_per_location):
    folds = validation.predictions["fold"].values.reshape(-1, samples_per_location)
    assert (np.ptp(folds, axis=1) == 0).all()


@pytest.mark.parametrize("options", [{}, {"method": "sda", "estimator": Ridge()}])
def test_depth_trend_is_recovered(rasters, profiles, options, tmp_path):
    model = rasters.s2d.fit(profiles, "ph", columns=["depth", "crop"], **options)
    model = s2d.load(model.save(tmp_path / "ph.s2d"))
    maps = model.predict(rasters, at={"depth": [5, 30, 60], "crop": "rye"})
    assert maps.dims == ("depth", "y", "x")
    assert maps["crop"] == "rye"
    assert_allclose((maps - rasters["a"]).mean(["y", "x"]), [6.15, 6.9, 7.8], atol=0.12)
    for folds in ("random", "spatial", "matched"):
        validation = model.cross_validate(folds, rasters=rasters, n_splits=3)
        assert_locations_share_fold(validation, len(DEPTHS))


def test_points_and_districts_accept_depths(rasters, profiles):
    model = rasters.s2d.fit(profiles, "ph", columns="depth")
    from_column = model.predict(rasters, profiles).values.reshape(-1, len(DEPTHS))
    from_argument = model.predict(rasters, profiles[:: len(DEPTHS)], at={"depth": DEPTHS})
    assert_array_equal(from_argument.T, from_column)

    # The districts follow cell edges, because `predict` does not weight cells by coverage.
    districts = make_square_districts(rasters["a"], 20)[:3]
    at = {"depth": [5, 60]}
    table = model.by_district(rasters, districts, at=at)
    means = model.predict(rasters, districts, support="area", at=at)
    assert table["depth"].tolist() == [5, 5, 5, 60, 60, 60]
    assert_allclose(table["mean"], means.values.ravel(), rtol=1e-5)
    assert model.applicability(rasters, at=at)["applicable"].dims == ("depth", "y", "x")


def test_invalid_column_values_raise(rasters, profiles):
    model = rasters.s2d.fit(profiles[:80], "ph", b=0.2, columns=["depth", "crop"])
    for at, message in (
        ({"crop": "rye"}, r'at=\{"depth": \.\.\.\}'),
        ({"depth": 5, "crop": "wheat"}, "knows no crop 'wheat'"),
        ({"depth": [5, 5], "crop": "rye"}, "different values"),
        ({"Depth": 5}, "no column 'Depth'"),
    ):
        with pytest.raises(s2d.InputError, match=message):
            model.predict(rasters, at=at)
    with pytest.raises(s2d.InputError, match="response and column once"):
        rasters.s2d.fit(profiles, "ph", columns="ph")


def test_samples_read_raster_of_their_year(yearly_scene, tmp_path):
    rasters, samples = yearly_scene
    model = s2d.load(rasters.chunk(40).s2d.fit(samples, "crop").save(tmp_path / "a.s2d"))
    assert_array_equal(model.table["rain"], samples["true_rain"])
    maps = model.predict(rasters).compute()
    assert maps.dims == ("year", "y", "x")
    assert maps["year"].values.tolist() == YEARS
    trend = maps - rasters["rain"] - 0.5 * rasters["a"]
    assert_allclose(trend.mean(["y", "x"]), [0, 0.4, 1.2], atol=0.1)
    assert trend.std(["y", "x"]).max() < 0.3

    xr.testing.assert_equal(model.predict(rasters.sel(year=2020)), maps.sel(year=2020))
    xr.testing.assert_equal(model.predict(rasters, at={"year": 2020}), maps.sel(year=2020))
    undated_points = samples[::3].drop(columns="year")
    assert_array_equal(
        model.predict(rasters, undated_points).T.values.ravel(), model.predict(rasters, samples)
    )
    assert model.variables(rasters)[model.selected.index[0]].dims == maps.dims
    assert_locations_share_fold(model.cross_validate(rasters=rasters), len(YEARS))


def test_date_absent_from_rasters_is_not_matched_to_nearest(yearly_scene):
    rasters, samples = yearly_scene
    samples = samples[:60].assign(year=[2021, *samples["year"][1:60]])
    with pytest.warns(UserWarning, match="1 with no raster for its year"):
        model = rasters.s2d.fit(samples, "crop", b=0.2)
    with pytest.warns(UserWarning, match="no year for samples 0"):
        assert model.predict(rasters, samples).isnull().values.tolist() == [True] + [False] * 59
    for source in (rasters, rasters.sel(year=2020)):
        with pytest.raises(s2d.InputError, match="no year 2021"):
            model.predict(source, at={"year": 2021})
    with pytest.raises(s2d.InputError, match="varies along 'year'"):
        rasters.s2d.fit(samples.drop(columns="year"), "crop")


@pytest.mark.parametrize(
    ("template", "build_index"), [("{}-06-01", pd.to_datetime), ("summer {}", list)]
)
def test_time_coordinate_may_be_dates_or_text(yearly_scene, template, build_index):
    rasters, samples = yearly_scene
    samples = samples[:60]
    labels = [template.format(year) for year in YEARS]
    rasters = rasters.assign_coords(year=build_index(labels))
    model = rasters.s2d.fit(samples.assign(year=labels * 20), "crop", b=0.2)
    assert_array_equal(model.table["rain"], samples["true_rain"])
    assert_array_equal(model.predict(rasters, at={"year": labels[1]}), model.predict(rasters)[1])
    for invalid_date in ("01/06/2019", 2019):
        with pytest.raises(s2d.InputError, match=r"ambiguous dates|complete dates|have no year"):
            rasters.s2d.fit(samples.assign(year=invalid_date), "crop")


def test_360_day_calendar_is_matched_saved_and_mapped(yearly_scene, tmp_path):
    rasters, samples = yearly_scene
    times = xr.date_range("2020-01-30", periods=3, freq="30D", calendar="360_day")
    rasters = rasters.assign_coords(year=times)
    samples = samples[:60].assign(year=["30 Jan 2020", "2020-02-30", "2020-03-30"] * 20)
    model = s2d.load(rasters.s2d.fit(samples, "crop", b=0.2).save(tmp_path / "crop.s2d"))
    assert_array_equal(model.table["rain"], samples["true_rain"])
    maps = model.predict(rasters)
    assert maps["year"].values.tolist() == times.tolist()
    assert_array_equal(model.predict(rasters, at={"year": "2020-02-30"}), maps[1])


def test_joint_fit_equals_separate_fits_and_maps_in_single_pass(rasters, monkeypatch, tmp_path):
    samples = make_random_points(rasters, 120)
    samples["clay"] = np.exp(read_at_points(rasters["a"], samples) + 0.3 * generate_noise(120, 5))
    samples["ph"] = read_at_points(rasters["b"], samples) + 0.3 * generate_noise(120, 6)
    samples.loc[2::3, "ph"] = np.nan
    samples["wet"] = np.where(samples["clay"] > 1, "yes", "no")
    transforms = {"clay": "log"}
    with pytest.warns(UserWarning, match="40 samples of ph are left out"):
        models = rasters.s2d.fit(samples, ["clay", "ph", "wet"], transform=transforms)
    assert len(models["ph"].samples) == 80
    assert len(models["clay"].samples) == 120

    compute_features = Mock(wraps=grid_driver.compute_tile_features)
    monkeypatch.setattr(grid_driver, "compute_tile_features", compute_features)
    maps = s2d.load(models.save(tmp_path / "all.s2d")).predict(rasters).compute()
    assert compute_features.call_count == 1
    with pytest.warns(UserWarning):
        for name in models:
            separate_model = rasters.s2d.fit(samples, name, transform=transforms.get(name))
            assert_array_equal(maps[name], separate_model.predict(rasters))


@pytest.mark.parametrize("method", ["auto", "sda"])
@pytest.mark.parametrize("transform", ["log1p", "sqrt"])
def test_response_with_zeros_has_unbiased_non_negative_predictions(rasters, transform, method):
    samples = make_random_points(rasters, 400)
    rates = np.exp(read_at_points(rasters["a"], samples) + 0.6 * generate_noise(400, 5))
    samples["z"] = np.random.default_rng(0).poisson(rates)
    assert (samples["z"] == 0).mean() > 0.25
    model = rasters.s2d.fit(samples, "z", method, transform=transform)
    assert model.predict(rasters, quantiles=0.05).min() == 0
    assert model.predict(rasters).min() >= 0
    mean = float(model.predict(rasters, samples, statistic="mean").mean())
    assert mean == pytest.approx(samples["z"].mean(), rel=0.08)
    table = model.by_district(rasters, s2d.datasets.districts(rasters))
    assert (table["lower"] > 0).all()
    assert table["mean"].between(table["lower"], table["upper"], inclusive="neither").all()
    with pytest.raises(s2d.InputError, match='transform="log1p"'):
        rasters.s2d.fit(samples, "z", transform="log")


def test_samples_of_other_years_are_not_duplicates_without_first_dimension(yearly_scene):
    rasters, samples = yearly_scene
    samples = samples.assign(crop=np.repeat(samples["crop"].to_numpy()[::3], len(YEARS)))
    model = rasters.s2d.fit(samples, "crop", b=0.3, first_dimension=None)
    assert len(model.fitted.gaussian_process.posterior.inducing_points) == len(samples)
