"""The README and the examples run as written, and every public function is documented.

Building the manual runs the code on its pages.
"""

import inspect
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import rasterio

import xspatial2d as s2d
from docs.running import render_page_results, write_inputs

ROOT = Path(__file__).parents[1]
EXPECTED_OUTPUT = {
    "chromium": r"pH_b9t0\.9, pH_b9t0\.7.*SDA: R² 0\.3002\nFirst dimension: R² 0\.2422",
    "client_map": r"Neighbourhoods help.*District 6.*carbon\.html",
    "districts_soh": r"pd_heldout\nvegetation +pattern",
    "richness": r"theta_max +0\.817",
    "zinc_evaluation": r"forest_baseline.*linear_coordinates",
    "zinc_map": r"Neighbourhoods give no clear gain",
    "zinc_soh": r"all patterns +0\.51\d +\d+ +0\.2[12].*add nothing",
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def test_readme_code_runs():
    write_inputs()
    readme = (ROOT / "README.md").read_text("utf-8")
    assert "Neighbourhoods help" in render_page_results(readme, Path())


def collect_public_functions():
    """Return the public functions and methods by qualified name."""
    members = {name: getattr(s2d, name) for name in s2d.__all__}
    members |= {f"plot.{name}": getattr(s2d.plot, name) for name in s2d.plot.__all__}
    namespaces = [
        s2d.Accessor,
        s2d.Model,
        s2d.Models,
        s2d.CrossValidation,
        s2d.CorrelationSelector,
        s2d.StabilitySelector,
        s2d.datasets,
    ]
    for namespace in namespaces:
        module_name = inspect.getmodule(namespace).__name__
        for name, member in vars(namespace).items():
            if not name.startswith("_") and getattr(member, "__module__", "") == module_name:
                members[f"{namespace.__name__}.{name}"] = member
    return {name: member for name, member in members.items() if inspect.isfunction(member)}


def test_public_docstrings_have_parameters_returns_and_doctest():
    functions = collect_public_functions()
    assert len(functions) > 75
    for name, function in functions.items():
        parameters = inspect.signature(function).parameters
        expected = [f"{parameter}: " for parameter in parameters if parameter != "self"]
        expected += ["Returns:", ">>> "]
        missing = [text for text in expected if text not in function.__doc__]
        assert not missing, name


def check_client_map(path):
    with rasterio.open(path) as dataset:
        bands = dataset.read()
    has_prediction = np.isfinite(bands[2])
    _, applicable, predicted, lower, upper = bands[:, has_prediction]
    assert 0.5 < has_prediction.mean() < 0.7
    assert ((lower < predicted) & (predicted < upper)).mean() > 0.95
    assert 0.8 < applicable.mean() < 1


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_example_prints_expected_output(name, data, monkeypatch, capsys):
    monkeypatch.setenv("XSPATIAL2D_DATA", str(data))
    runpy.run_path(ROOT / f"examples/{name}.py")
    assert re.search(EXPECTED_OUTPUT[name], capsys.readouterr().out, re.DOTALL)
    if name == "client_map":
        check_client_map("output/client/carbon.tif")
