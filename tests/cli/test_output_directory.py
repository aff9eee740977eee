"""The output directory: its manifest, `--overwrite`, and failed runs."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
import zlib
from itertools import count
from pathlib import Path

import pytest
import rasterio.shutil
import xarray as xr

import xspatial2d as s2d
from tests.cli.helpers import (
    EXECUTABLE,
    MAP_COMMAND,
    VARIABLES_COMMAND,
    run_command,
    snapshot_directory,
)
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.storage.paths import StoragePath

pytestmark = pytest.mark.usefixtures("input_files")


def assert_fails_without_changes(command, message):
    """Assert that `command` fails with `message`, and leaves the directory `out` unchanged."""
    expected = snapshot_directory("out")
    assert message in run_command(command, exit_code=1)
    assert snapshot_directory("out") == expected


def flip_middle_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def add_sibling_file(path):
    path.with_name("notes.txt").write_text("user file")


def test_outputs_are_checked_before_inputs_are_read():
    Path("out").mkdir()
    Path("out/report.html").write_text("user file")
    assert_fails_without_changes(MAP_COMMAND.replace("samples.csv", "absent.csv"), "--overwrite")


def test_overwrite_removes_earlier_results_and_keeps_user_files():
    run_command(f"{MAP_COMMAND} --interval 90 --format zarr")
    Path("out/notes.txt").write_text("user file")
    Path("out/selected.csv").write_text("edited")
    shutil.copy("v/moisture.tif", "out/interval.tif")
    assert "--overwrite" in run_command(VARIABLES_COMMAND, exit_code=1)
    run_command(f"{VARIABLES_COMMAND} --maps --overwrite")
    Path("out/sda.tif.aux.xml").write_text("<PAMDataset/>")
    run_command(f"{VARIABLES_COMMAND} --overwrite")
    user_files = {"notes.txt", "selected.csv", "interval.tif"}
    assert set(os.listdir("out")) == user_files | {"variables.csv", ".xspatial2d.json"}
    assert_fails_without_changes(f"{MAP_COMMAND} --overwrite", "selected.csv is not a result")


def test_results_without_manifest_are_never_replaced():
    command = f"{VARIABLES_COMMAND} --maps"
    run_command(command)
    os.remove("out/.xspatial2d.json")
    assert_fails_without_changes(f"{command} --overwrite", "sda.tif is not a result")


def test_overwrite_keeps_geotiff_edited_in_middle():
    command = (
        f"{VARIABLES_COMMAND} --maps --overwrite -b 0.2,0.4,0.5,0.6 "
        "--tau 0.1,0.2,0.3,0.4,0.6,0.7,0.8"
    )
    run_command(command)
    path = Path("out/sda.tif")
    # The edit must be outside the first and last MiB, which a 0.1.0 manifest covered.
    assert path.stat().st_size > 2**21 + 2
    flip_middle_bit(path)
    assert_fails_without_changes(command, "is not a result")


@pytest.mark.parametrize("edit_chunk", [flip_middle_bit, Path.unlink, add_sibling_file])
def test_overwrite_keeps_edited_zarr_store(edit_chunk):
    command = f"{VARIABLES_COMMAND} --maps --overwrite --format zarr"
    run_command(command)
    edit_chunk(next(Path("out/sda.zarr/sda").glob("0*")))
    assert_fails_without_changes(command, "is not a result")


def test_manifest_of_release_0_1_0_is_honoured():
    run_command(f"{VARIABLES_COMMAND} --maps --format zarr")
    table_path = Path("out/variables.csv")
    table_bytes = table_path.read_bytes()
    manifest = {
        "sda.zarr": [0, zlib.crc32(Path("out/sda.zarr/.zmetadata").read_bytes())],
        "variables.csv": [len(table_bytes), zlib.crc32(table_bytes)],
    }
    Path("out/.xspatial2d.json").write_text(json.dumps(manifest))
    command = f"{VARIABLES_COMMAND} --overwrite"
    table_path.write_bytes(table_bytes.upper())
    assert_fails_without_changes(command, "variables.csv is not a result")
    table_path.write_bytes(table_bytes)
    run_command(command)
    assert sorted(os.listdir("out")) == [".xspatial2d.json", "variables.csv"]


def test_full_disk_error_names_geopackage(landscape):
    districts = s2d.datasets.districts(landscape[0], 2)
    output = OutputDirectory(StoragePath.from_argument("out"), overwrite=False)
    expected_names = set(os.listdir())
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with (
        pytest.raises(OSError, match=r"Could not write .*out.districts\.gpkg"),
        output.stage_results(),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, hard_limit))
        try:
            output.write_geopackage("districts", districts)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert set(os.listdir()) == expected_names


def test_failed_write_keeps_earlier_results(monkeypatch):
    def raise_disk_full(*_args):
        raise OSError("The disk is full.")

    command = f"{VARIABLES_COMMAND} --maps"
    run_command(command)
    monkeypatch.setattr(OutputDirectory, "write_table", raise_disk_full)
    assert_fails_without_changes(f"{command} --overwrite --tau 0.9", "disk is full")


def test_failed_move_keeps_earlier_results(monkeypatch):
    original_move = shutil.move
    call_numbers = count(1)

    def fail_fifth_move(*paths):
        if next(call_numbers) == 5:
            raise OSError("The disk is full.")
        return original_move(*paths)

    command = f"{VARIABLES_COMMAND} --maps"
    run_command(command)
    monkeypatch.setattr(shutil, "move", fail_fifth_move)
    assert_fails_without_changes(f"{command} --overwrite --tau 0.9", "disk is full")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_keeps_earlier_results(signal_number):
    run_command(f"{VARIABLES_COMMAND} --maps")
    expected = snapshot_directory("out")
    command = [EXECUTABLE, *MAP_COMMAND.split(), "--overwrite"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(Path("out").glob("*/prediction.tif")):
            time.sleep(0.02)
        process.send_signal(signal_number)
    assert process.returncode != 0
    assert snapshot_directory("out") == expected


def test_inputs_are_never_replaced():
    run_command(f"{VARIABLES_COMMAND} --maps")
    rasterio.shutil.copy(Path("out/sda.tif").absolute(), "mosaic.vrt", "VRT")
    Path("link.tif").symlink_to("out/sda.tif")
    commands = [
        MAP_COMMAND.replace("samples.csv", "out/variables.csv"),
        MAP_COMMAND.replace("v/*.tif", "out/*.tif"),
        MAP_COMMAND.replace("v/*.tif", "mosaic.vrt"),
        MAP_COMMAND.replace("v/*.tif", "link.tif"),
        f"{VARIABLES_COMMAND} --like out/sda.tif",
        "evaluate out/variables.csv --models x --out out",
    ]
    for command in commands:
        assert_fails_without_changes(f"{command} --overwrite", "is an input")


def test_symlinked_store_is_replaced_at_its_target():
    command = f"{VARIABLES_COMMAND} --maps --format zarr"
    run_command(command)
    os.rename("out/sda.zarr", "target.zarr")
    os.symlink("../target.zarr", "out/sda.zarr")
    run_command(f"{command} --overwrite".replace("--tau 0.5", "--tau 0.9"))
    assert Path("out/sda.zarr").is_symlink()
    assert xr.open_zarr("target.zarr").tau.values.tolist() == [0.9]
