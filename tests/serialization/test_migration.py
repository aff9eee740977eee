"""Files of format 1 still give their recorded outputs. Never write these files again."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xspatial2d as s2d
from tests.serialization.archives import read_index, read_members, write_members
from tests.serialization.format_1_outputs import compute_recorded_outputs

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved/1"
RELEASE_SCENARIOS = {
    "binary": None,
    "classes": None,
    "dated": {"year": 2024},
    "default": None,
    "depth_variety": {"depth": 15, "variety": "early"},
    "log": None,
    "many_samples": None,
    "sda_kriging": None,
    "sdo_ridge": None,
    "several": None,
}
# As fractions of the largest value. That release counted a cell by its centre, where districts
# now weight it by its covered fraction; `outputs.npz` has districts that the rule does not affect.
TOLERANCE = 1e-4
DISTRICT_TOLERANCE = 2e-3


def assert_close_to_largest(actual, expected, tolerance, name):
    assert_allclose(actual, expected, 0, tolerance * np.nanmax(np.abs(expected)), err_msg=name)


@pytest.mark.parametrize("name", ["process", "detailed", "classes", "forest", "linear"])
def test_saved_model_gives_recorded_outputs_before_and_after_resaving(name, tmp_path):
    path = SAVED_DIRECTORY / f"{name}.s2d"
    assert read_index(path)["version"] == 1
    rasters = s2d.open_covariates(SAVED_DIRECTORY / "rasters.tif")
    recorded = np.load(SAVED_DIRECTORY / "outputs.npz")
    model = s2d.load(path)
    resaved = s2d.load(model.save(tmp_path / "a.s2d"))
    for candidate in (model, resaved):
        outputs = compute_recorded_outputs(candidate, rasters)
        assert len(outputs) == sum(key.startswith(f"{name}.") for key in recorded)
        for key, actual in outputs.items():
            # Each column of a table of districts has its own scale.
            expected = recorded[f"{name}.{key}"]
            scale = np.abs(expected) if key == "districts" else 1
            assert_close_to_largest(actual / scale, expected / scale, TOLERANCE, key)
    assert len(model.cross_validate(2).predictions) == len(model.table)


@pytest.mark.parametrize(("name", "at"), RELEASE_SCENARIOS.items())
def test_released_model_gives_every_recorded_output(data, name, at):
    directory = data / "stored/ab653f8"
    rasters = s2d.open_covariates(directory / ("dated.nc" if name == "dated" else "rasters.tif"))
    model = s2d.load(directory / f"{name}.s2d")
    if name == "several":
        model = model["ph"]
    output_functions = {
        "prediction": lambda: model.predict(rasters, at=at),
        "probability": lambda: model.predict(rasters, at=at, statistic="probability"),
        "quantiles": lambda: model.predict(rasters, at=at, quantiles=[0.05, 0.95]),
        "mean": lambda: model.predict(rasters, at=at, statistic="mean"),
        "dissimilarity": lambda: model.applicability(rasters, at=at)["dissimilarity"],
        "districts": lambda: model.by_district(rasters, directory / "districts.geojson", at=at)[
            ["mean", "lower", "upper"]
        ],
    }
    for key, expected in np.load(directory / f"{name}.npz").items():
        tolerance = DISTRICT_TOLERANCE if key == "districts" else TOLERANCE
        assert_close_to_largest(output_functions[key]().values, expected, tolerance, key)


def test_series_parameter_is_migrated_to_its_values(tmp_path):
    members = read_members(SAVED_DIRECTORY / "linear.s2d")
    index = json.loads(members["model.json"])
    alphas = {"series": [[0.1, 1.0], {"index": [[0, 1], [None]]}, None]}
    recipe = dict(index["model"]["dict"])["recipe"]["Recipe"]
    recipe["estimator"] = {"estimator": ["RidgeCV", {"dict": [["alphas", alphas]]}, {"dict": []}]}
    members["model.json"] = json.dumps(index).encode()
    path = write_members(tmp_path / "a.s2d", members, update_checksums=True)
    assert s2d.load(path).config.estimator.alphas == [0.1, 1.0]
