"""The removal of staging directories that a dead process left."""

import os
import subprocess
import sys

import dask
import pytest

from tests.helpers import generate_noise, make_raster
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.io.zarr_store import open_zarr_sink
from xspatial2d.storage.paths import StoragePath
from xspatial2d.storage.staging import create_staging

WRITER_SCRIPT = """
import sys
from xspatial2d.storage.files import stage_file
from xspatial2d.storage.paths import StoragePath
with stage_file(StoragePath.from_argument(sys.argv[1]), overwrite=False) as path:
    path.write_text("unfinished")
    print(path, flush=True)
    input()
"""


def run_job(directory):
    with OutputDirectory(StoragePath.from_argument(directory), overwrite=True).stage_results():
        pass


WRITERS = {
    "geotiff": lambda directory: make_raster(generate_noise()).s2d.to_geotiff(
        directory / "a.tif", overwrite=True
    ),
    "zarr": lambda directory: make_raster(generate_noise()).s2d.to_zarr(
        directory / "a.zarr", overwrite=True
    ),
    "command": run_job,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_staging_is_removed_only_after_its_process_dies(tmp_path, writer):
    WRITERS[writer](tmp_path)
    (tmp_path / ".unrelated.partial").mkdir()
    expected = sorted(os.listdir(tmp_path))
    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "other.s2d"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        staged_path = process.stdout.readline().strip()
        WRITERS[writer](tmp_path)
        assert os.path.exists(staged_path)
        process.kill()
    assert os.path.exists(staged_path)
    WRITERS[writer](tmp_path)
    assert sorted(os.listdir(tmp_path)) == expected


def test_staging_without_lock_is_removed_once_stale(tmp_path):
    directory = tmp_path / ".a.tif.k3j_9x2m.partial"
    directory.mkdir()
    run_job(tmp_path)
    assert directory.exists()
    os.utime(directory, (0, 0))
    run_job(tmp_path)
    assert not directory.exists()


def test_late_chunk_does_not_recreate_staging(tmp_path, monkeypatch):
    path = StoragePath.from_argument(tmp_path / "a.zarr")
    layer = make_raster(generate_noise())
    with pytest.raises(ArithmeticError), open_zarr_sink(layer, path, overwrite=False) as sink:
        raise ArithmeticError
    # The task checked the marker just before the client removed it.
    monkeypatch.setattr(StoragePath, "exists", lambda path: True)
    with pytest.raises(OSError, match="cannot see"):
        dask.compute(*sink.arrays, scheduler="synchronous")
    assert not os.listdir(tmp_path)


def test_staging_is_removed_despite_concurrent_write(tmp_path, monkeypatch):
    remove_directory = os.rmdir

    def write_then_remove(path, **options):
        monkeypatch.undo()
        (staging.local / "0.0").touch()
        remove_directory(path, **options)

    with create_staging(StoragePath.from_argument(tmp_path), "a.zarr") as staging:
        monkeypatch.setattr(os, "rmdir", write_then_remove)
    assert not os.listdir(tmp_path)
