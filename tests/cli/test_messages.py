"""Errors and warnings on the command line, and their hints as options."""

import os
import re
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import xspatial2d as s2d
from tests.cli.helpers import CORNER, EXECUTABLE, MAP_COMMAND, VARIABLES_COMMAND, run_command
from tests.helpers import generate_noise, write_tiff
from xspatial2d.cli import inputs, main
from xspatial2d.cli.messages import format_exception, format_hint
from xspatial2d.errors import InputError, Option, warn


@pytest.mark.parametrize(
    ("command_name", "hint", "expected"),
    [
        ("map", Option("overwrite", value=True), "--overwrite"),
        ("map", Option("b"), "-b"),
        ("map", Option("b", [1, 3]), "-b 1,3"),
        ("map", Option("b", (0.5, 5000.0)), "-b 0.5,5000"),
        ("map", Option("units", "m"), "--units m"),
        ("map", Option("block_size", 2), "--block-size 2"),
        ("map", Option("nodata", {"dem": [-9999, -999]}), "--nodata dem=-9999,-999"),
        ("map", Option("nodata", {"my dem": -9999.0}), "--nodata 'my dem=-9999'"),
        ("map", Option("nodata", {"dem": -3.4028235e38}), "--nodata dem=-3.4028235e+38"),
        ("map", Option("at", {"depth": ...}), "--at depth=VALUE"),
        ("map", Option("at", {"depth": 5, "year": ...}), "--at depth=5 --at year=VALUE"),
        ("map", Option("layer", "$HOME; it's"), "--layer '$HOME; it'\"'\"'s'"),
        ("map", Option("residuals"), "--kriging"),
        ("map", Option("residuals", "kriging"), "--kriging"),
        ("map", Option("random_state", 0), "--seed 0"),
        ("map", Option("storage_options"), "--storage-option"),
        ("map", Option("coarsen", 10, python="ds.s2d.coarsen(10)"), "--coarsen 10"),
        ("map", Option("like", python="open_covariates(..., like=)"), "--like"),
        ("soh", Option("n_splits", 3), "--folds 3"),
        ("soh", Option("transform", "log"), "--log"),
        ("soh", Option("categories", {"soil": ["pH", "SOC"]}), "--category soil pH,SOC"),
    ],
)
def test_hint_is_formatted_as_option(command_name, hint, expected):
    assert format_hint(hint, main.commands[command_name]) == expected


@pytest.mark.parametrize(
    ("command_name", "hint"),
    [
        ("map", Option("n_splits", 3)),
        ("map", Option("covariates", "a.tif")),
        ("map", Option("transform", None)),
        ("map", Option("overwrite", value=False)),
        ("predict", Option("b", [1, 3])),
        ("soh", Option("transform", "sqrt")),
        ("evaluate", Option("coarsen", 10, python="ds.s2d.coarsen(10)")),
    ],
)
def test_hint_without_equivalent_option_keeps_python_form(command_name, hint):
    assert format_hint(hint, main.commands[command_name]) == str(hint)


@pytest.mark.parametrize("error_type", [InputError, OSError])
def test_text_that_resembles_keywords_is_unchanged(error_type):
    message = "2 cells are repeated, first at x=400150, y=6499850 in b=1/overwrite=True.csv."
    assert format_exception(error_type(message), main.commands["map"]) == message


def test_hints_about_table_of_cells_are_prefixed(input_files, monkeypatch):
    def raise_error(*_args, **_kwargs):
        raise InputError(t"At x=1, pass {Option('x', 'east')} and {Option('crs', 4326)}.")

    monkeypatch.setattr(inputs, "open_covariates", raise_error)
    output = run_command(VARIABLES_COMMAND, exit_code=1)
    assert output == "Error: At x=1, pass --cells-x east and --crs 4326.\n"


@pytest.mark.filterwarnings("always::xspatial2d.errors.InputWarning")
def test_warning_hints_are_formatted(input_files, monkeypatch):
    def warn_and_open(*args, **kwargs):
        warn(t"Pass {Option('units', 'm')}.")
        return s2d.open_covariates(*args, **kwargs)

    monkeypatch.setattr(inputs, "open_covariates", warn_and_open)
    assert "Warning: Pass --units m.\n" in run_command(VARIABLES_COMMAND)


@pytest.mark.parametrize("flag", ["--area", "--districts"])
def test_layer_hint_names_option_of_its_file(input_files, landscape, flag):
    districts = s2d.datasets.districts(landscape[0], 2)
    for layer in ("farm", "other"):
        districts.to_file("land.gpkg", layer=layer)
    assert f"{flag}-layer farm" in run_command(f"{MAP_COMMAND} {flag} land.gpkg", exit_code=1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (MAP_COMMAND.replace("carbon", "Carbon"), "no column 'Carbon'"),
        (MAP_COMMAND.replace("samples.csv", "absent.csv"), "absent.csv"),
        (MAP_COMMAND.replace("v/*.tif", "w/*.tif"), "No file matches"),
        (MAP_COMMAND.replace("v/*.tif", "v/*.tif samples.csv"), "no regular grid"),
        (MAP_COMMAND.replace("0.3,1", "5000"), "--units m"),
        (MAP_COMMAND.replace("--out out", "--out samples.csv"), "Cannot write into"),
        (f"{MAP_COMMAND} --crs EPSG:0", "EPSG:0"),
        (f"{MAP_COMMAND} --crs EPSG:32650", "No sample lies on the raster"),
        (f"{MAP_COMMAND} --categorical cover", "no covariate 'cover'"),
        (f"{MAP_COMMAND} --districts samples.csv", "--districts must be polygons"),
        (f"{MAP_COMMAND} --encoding klingon", "klingon"),
        (f"{MAP_COMMAND} --scheduler nonsense://here", "nonsense"),
        ("predict samples.csv v/*.tif --out out", "samples.csv is not a saved model"),
    ],
)
def test_invalid_input_prints_single_line(input_files, command, message):
    output = run_command(command, exit_code=1)
    assert output.startswith("Error: ")
    assert message in output
    assert len(output.splitlines()) == 1
    assert not Path("out").exists()


def test_suggested_options_fix_errors(input_files):
    dem = generate_noise((90, 130))
    dem[:5] = -9999
    write_tiff("v/my dem.tif", dem, corner=CORNER)
    write_tiff("v/tree.tif", np.arange(11_700, dtype="u2").reshape(90, 130), corner=CORNER)
    with rasterio.open("v/tree.tif", "r+") as file:
        file.write_colormap(1, {0: (0, 0, 0)})
    cells = s2d.open_covariates("v/moisture.tif").to_dataframe()[["moisture"]]
    cells.rename(columns={"moisture": "é"}).to_csv("cells.txt", encoding="utf-16")

    command = f"{MAP_COMMAND} cells.txt --crs EPSG:32750"
    for flag in ("--cells-encoding", "--nodata", "--continuous"):
        command = append_suggested_option(command, flag)
    run_command(command)
    with rasterio.open("out/prediction.tif") as file:
        assert_array_equal(np.isnan(file.read(1)), dem == -9999)

    command = f"{VARIABLES_COMMAND} -b 210 --overwrite --drop tree"
    assert "Wrote" in run_command(append_suggested_option(command, "--coarsen"))


def append_suggested_option(command, flag):
    """Run `command`, which must fail, and append `flag` with the value that its error suggests."""
    output = run_command(command, exit_code=1)
    suggestion = re.search(rf"{flag} ('.*?'|[\w-]+)", output)
    assert suggestion, output
    return f"{command} {suggestion[0]}"


def test_characters_outside_console_encoding_are_replaced(input_files, model):
    validation = model.cross_validate()
    validation.predictions.rename(columns={"model": "θ"}).to_file("a.gpkg")
    environment = os.environ | {"PYTHONIOENCODING": "cp1251"}
    for command in ("map --help", "evaluate a.gpkg --models θ --out out"):
        result = subprocess.run(
            [EXECUTABLE, *command.split()], env=environment, capture_output=True
        )
        assert result.returncode == 0, result.stderr
        assert b"?" in result.stdout
    with open("printed.txt", "w", encoding="ascii") as console, redirect_stdout(console):
        print(model, validation)
    assert "R? differs" in Path("printed.txt").read_text()
