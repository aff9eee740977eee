"""Responses, columns and covariates that share a name with a dimension or column of a result."""

import pandas as pd
import pytest
import rasterio
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_smooth_field, read_at_points
from xspatial2d.cli.commands import main

LEVELS = [0.1, 0.9]


@pytest.fixture(scope="module")
def rasters():
    return xr.Dataset({"a": make_smooth_field(0, 3, (20, 24))})


@pytest.fixture(scope="module")
def samples(rasters):
    locations = make_random_points(rasters, 40)
    depth = [5, 30] * 20
    return locations.assign(
        depth=depth, v=read_at_points(rasters, locations) + depth + generate_noise(40)
    )


@pytest.fixture(scope="module")
def model(rasters, samples):
    return rasters.s2d.fit(samples, "v", b=0.3, columns="depth")


def assert_writers_round_trip(result, expected, directory):
    result.s2d.to_geotiff(directory / "map.tif")
    with rasterio.open(directory / "map.tif") as file:
        assert_allclose(file.read().reshape(expected.shape), expected, rtol=1e-6)
    result.s2d.to_zarr(directory / "map.zarr")
    stored = xr.open_zarr(directory / "map.zarr")
    assert_allclose(stored[result.name], expected, rtol=1e-6)
    assert_array_equal(stored["y"], expected["y"])


@pytest.mark.parametrize("name", ["x", "quantile", "class", "sample", "output", "covariate"])
def test_column_name_does_not_change_results(name, rasters, samples, model, tmp_path):
    renamed = rasters.s2d.fit(samples.rename(columns={"depth": name}), "v", b=0.3, columns=name)
    for values, points in ((5, None), ([5, 30], samples[:3]), ([5, 30], None)):
        result = renamed.predict(rasters, points, quantiles=LEVELS, at={name: values})
        expected = model.predict(rasters, points, quantiles=LEVELS, at={"depth": values})
        assert_array_equal(result, expected)
        assert result["quantile"].values.tolist() == LEVELS
    assert_writers_round_trip(result, expected, tmp_path)
    applicability = renamed.applicability(rasters, at={name: [5, 30]})
    assert applicability.s2d.to_frame().columns.is_unique
    assert_array_equal(
        applicability["dissimilarity"],
        model.applicability(rasters, at={"depth": [5, 30]})["dissimilarity"],
    )


@pytest.mark.parametrize("name", ["y", "quantile", "spatial_ref"])
def test_response_name_does_not_change_results(name, rasters, samples, model, tmp_path):
    table = samples.assign(**{name: samples["v"]})
    models = rasters.s2d.fit(table, [name, "v"], b=0.3, columns="depth")
    expected = model.predict(rasters, quantiles=LEVELS, at={"depth": 5})
    result = models.predict(rasters, quantiles=LEVELS, at={"depth": 5})[f"{name}_predicted"]
    assert_array_equal(result, expected)
    single = models[name].predict(rasters, quantiles=LEVELS, at={"depth": 5})
    assert_writers_round_trip(single, expected, tmp_path)
    assert len(s2d.plot.numbers(s2d.plot.interval(single.rename(name)))) == 20 * 24


def test_predictions_keep_covariates_named_like_result_columns(rasters, samples):
    names = ["fold_covariate", "fold", "observed", "model"]
    layers = xr.Dataset({name: rasters["a"] + index for index, name in enumerate(names)})
    predictions = layers.s2d.fit(samples, "v", b=0.3).cross_validate(2).predictions
    covariates = predictions[predictions.attrs["predictors"]]
    assert_allclose(covariates, read_at_points(rasters, samples)[:, None] + range(4), atol=1e-6)
    assert_array_equal(predictions["observed"], samples["v"])


def test_map_of_classes_named_x_keeps_coordinates(rasters, samples):
    model = rasters.s2d.fit(samples.assign(x=["peat", "clay"] * 20), "x", b=0.3)
    assert_array_equal(s2d.plot.numbers(s2d.plot.response(model))["x"], samples.geometry.x)


def test_command_accepts_colliding_names(rasters, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rasters["a"].rename("response").s2d.to_geotiff("response.tif")
    table = samples.rename(columns={"v": "y", "depth": "x"})
    table.assign(sample=table["y"] ** 2).to_file("samples.gpkg")
    command = "map samples.gpkg response.tif --response y,sample --columns x --at x=5,30 -b 0.3"
    options = "--interval 90 --applicability --samples --out out"
    result = CliRunner().invoke(main, f"{command} {options}", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    predictions = pd.read_csv("out/predictions.csv").query("response == 'y'")
    assert_allclose(predictions["x"], samples.geometry.x)
    assert_array_equal(predictions["x_covariate"], samples["depth"])
