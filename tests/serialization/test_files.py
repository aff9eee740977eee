"""A saved model is complete, and behaves as the original does."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.svm import SVR

import xspatial2d as s2d
from tests.helpers import make_sklearn_forest
from tests.serialization.archives import read_document

CLUSTER_SCRIPT = """
import sys
import xspatial2d as s2d
from distributed import Client
from tests.serialization.test_files import compute_all_maps

if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        rasters = s2d.open_covariates(sys.argv[1])
        for path in sys.argv[2:]:
            compute_all_maps(s2d.load(path), rasters, chunks=48).to_netcdf(path + ".nc")
"""


def compute_all_maps(model, rasters, chunks=None):
    maps = {
        "map": model.predict(rasters, chunks=chunks),
        "mean": model.predict(rasters, statistic="mean", chunks=chunks),
        "interval": model.predict(rasters, quantiles=[0.05, 0.95], chunks=chunks),
    }
    return model.applicability(rasters, chunks=chunks).assign(maps).compute()


def test_loaded_model_gives_identical_maps_in_new_process_and_on_workers(scene, models, tmp_path):
    rasters, _ = scene
    store = rasters.s2d.to_zarr(tmp_path / "stack.zarr")
    paths = {name: model.save(tmp_path / f"{name}.s2d") for name, model in models.items()}
    script = tmp_path / "cluster_script.py"
    script.write_text(CLUSTER_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, script, store, *paths.values()], check=True, env=environment)
    for name, model in models.items():
        actual = xr.load_dataset(f"{paths[name]}.nc")
        for key, expected in compute_all_maps(model, rasters).items():
            assert_array_equal(actual[key], expected, f"{key} of {name}")


@pytest.mark.parametrize("name", ["auto", "sparse", "sda", "extra trees", "linear"])
def test_loaded_model_has_same_tables_and_validation(models, name, tmp_path):
    model = models[name]
    loaded = s2d.load(model.save(tmp_path / "a.s2d"))
    assert repr(loaded) == repr(model)
    assert loaded.left_out.to_dict() == {"s4": "no response"}
    assert loaded.trimmed.equals(model.trimmed)
    for actual, expected in (
        (loaded.selected, model.selected),
        (loaded.table, model.table),
        (loaded.cross_validate(2).predictions, model.cross_validate(2).predictions),
    ):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    if model.estimator is not None:
        table = model.table[model.estimator.feature_names_in_].astype(float)
        assert_array_equal(loaded.estimator.predict(table), model.estimator.predict(table))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        loaded.save(tmp_path / "a.s2d")


def test_loaded_classifier_gives_identical_probabilities(scene, class_model, tmp_path):
    loaded = s2d.load(class_model.save(tmp_path / "a.s2d"))
    options = {"statistic": "probability", "at": {"depth": 5}}
    xr.testing.assert_identical(
        loaded.predict(scene[0], **options), class_model.predict(scene[0], **options)
    )


def test_save_fits_nothing_and_keeps_what_was_computed(landscape, tmp_path, monkeypatch):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples, "carbon", "sda", 0.3, estimator=Ridge())
    with monkeypatch.context() as patch:
        patch.setattr(Ridge, "fit", lambda *_: pytest.fail("save fitted an estimator"))
        (stored,) = read_document(model.save(tmp_path / "before.s2d"))["models"]
    assert stored["permutation_importances"] is None
    assert stored["fit"]["predictor"]["residuals"] is None

    expected = compute_all_maps(model, rasters)
    xr.testing.assert_identical(
        compute_all_maps(s2d.load(tmp_path / "before.s2d"), rasters), expected
    )
    loaded = s2d.load(model.save(tmp_path / "after.s2d"))
    monkeypatch.setattr(Ridge, "fit", lambda *_: pytest.fail("stored results were recomputed"))
    xr.testing.assert_identical(compute_all_maps(loaded, rasters), expected)


def test_unsupported_estimator_is_rejected_before_writing(landscape, tmp_path):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples, "carbon", "sda", 0.3, estimator=SVR())
    with pytest.raises(s2d.InputError, match=r"estimator=SVR.*the default.*Ridge"):
        model.save(tmp_path / "a.s2d")
    assert not list(tmp_path.iterdir())


def test_unsupported_selector_prevents_only_selection(landscape, tmp_path):
    rasters, samples = landscape
    options = {"selector": SelectKBest(f_regression), "estimator": make_sklearn_forest()}
    model = rasters.s2d.fit(samples, "carbon", "sda", 1, **options)
    loaded = s2d.load(model.save(tmp_path / "a.s2d"))
    xr.testing.assert_equal(loaded.applicability(rasters), model.applicability(rasters))
    with pytest.raises(s2d.InputError, match=r"selector, SelectKBest.*could not be saved"):
        loaded.cross_validate()


@pytest.mark.parametrize("container", [pd.Series, pd.Index])
def test_pandas_parameter_is_saved_as_its_values(landscape, container, tmp_path):
    rasters, samples = landscape
    estimator = RidgeCV(alphas=container([0.1, 1.0]))
    model = rasters.s2d.fit(samples, "carbon", "sda", 0.3, estimator=estimator)
    assert s2d.load(model.save(tmp_path / "a.s2d")).estimator.alphas == [0.1, 1.0]
