"""The method and the estimator that the options of `map` select."""

import pytest

import xspatial2d as s2d
from tests.cli.helpers import run_command
from xspatial2d.cli import results
from xspatial2d.pipeline.estimator_choice import get_estimator_name

MAP_COMMAND = "map samples.gpkg layers.zarr -b 0.3 --out out"


@pytest.fixture
def fitted_models(tmp_path, monkeypatch):
    """Write small inputs. Return a list that collects the models of `map`, which writes none."""
    monkeypatch.chdir(tmp_path)
    rasters, samples = s2d.datasets.landscape((30, 40), 40)
    rasters.s2d.to_zarr("layers.zarr")
    is_rich = samples["carbon"] > 12
    samples["soil"] = is_rich.map({True: "peat", False: "sand"})
    samples["presence"] = is_rich.astype(int)
    samples["presence_text"] = samples["presence"].astype(str)
    samples["is_rich"] = is_rich
    samples.to_file("samples.gpkg")
    collected = []

    def collect_models(models, *_args, **_kwargs):
        collected.extend(models.values())
        return ""

    monkeypatch.setattr(results, "write_model_results", collect_models)
    return collected


@pytest.mark.parametrize(
    ("options", "expected_method", "expected_estimator"),
    [
        ("--response carbon --tau 0.5 --trim 3", "auto", "GaussianProcess"),
        ("--response carbon --estimator linear", "auto", "LinearRegression"),
        ("--response carbon --estimator forest", "auto", "RandomForest"),
        ("--response carbon --estimator forest --kriging", "auto", "RandomForest"),
        ("--response soil --estimator forest", "auto", "RandomForestClassifier"),
        ("--response presence --estimator forest", "auto", "RandomForestClassifier"),
        ("--response presence --estimator forest --kind amount", "auto", "RandomForest"),
        ("--response presence_text --estimator forest", "auto", "RandomForestClassifier"),
        ("--response is_rich --estimator forest --trim 3", "auto", "RandomForest"),
        ("--response carbon --estimator forest --method sda", "sda", "RandomForest"),
    ],
)
def test_options_select_method_and_estimator(
    fitted_models, options, expected_method, expected_estimator
):
    run_command(f"{MAP_COMMAND} {options}")
    (model,) = fitted_models
    assert model.config.methods == (expected_method,)
    assert get_estimator_name(model.config, model.response) == expected_estimator


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--response carbon --kriging", "--kriging, or pass --method sda"),
        ("--response carbon --threshold 3", "--method sdo"),
        ("--response carbon,soil --estimator forest", "only 'soil' has classes"),
    ],
)
def test_options_incompatible_with_auto_are_rejected(fitted_models, options, message):
    assert message in run_command(f"{MAP_COMMAND} {options}", exit_code=1)
