"""Reading from and writing to a real S3 server on loopback, from one process and from a cluster."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import boto3
import dask
import fsspec
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import s3fs
import xarray as xr
from click.testing import CliRunner
from distributed import Client, LocalCluster
from fsspec.registry import known_implementations
from numpy.testing import assert_array_equal

import xspatial2d as s2d
from tests.helpers import generate_noise, make_raster, wait_until, write_tiff
from xspatial2d.cli.commands import main
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.io.remote_zarr import open_remote_store
from xspatial2d.storage.paths import StoragePath


@contextmanager
def start_process(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ENDPOINT_URL", url)
        patch.setenv("NO_PROXY", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        with start_process("-m", "moto.server", "-H", "127.0.0.1", "-p", port):
            wait_until(lambda: is_listening(port))
            yield url
        s3fs.S3FileSystem.clear_instance_cache()


class Bucket:
    """Access through boto3, which is independent of the fsspec layer under test."""

    def __init__(self):
        self.resource = boto3.resource("s3").create_bucket(Bucket=uuid4().hex)
        self.url = f"s3://{self.resource.name}"

    def list_etags(self, prefix=""):
        return {item.key: item.e_tag for item in self.resource.objects.filter(Prefix=prefix)}

    def read_bytes(self, key):
        return self.resource.Object(key).get()["Body"].read()

    def write_bytes(self, key, content):
        self.resource.put_object(Key=key, Body=content)

    def read_map(self, key):
        if key.endswith(".zarr"):
            return xr.open_zarr(f"{self.url}/{key}", chunks=None).to_dataarray().values[0]
        with rasterio.MemoryFile(self.read_bytes(key)) as memory, memory.open() as file:
            return file.read(1)

    def list_hidden_keys(self):
        return [key for key in self.list_etags() if ".partial" in key or ".former" in key]


@pytest.fixture
def bucket(endpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bucket()


@pytest.fixture(scope="module")
def scene():
    return s2d.datasets.landscape((40, 50), 60)


@pytest.fixture(scope="module")
def client(endpoint, tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, **options))
        for _ in range(2):
            arguments = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
            worker = start_process(
                *("-m", "distributed.cli.dask_worker", cluster.scheduler_address, *arguments),
                cwd=tmp_path_factory.mktemp("worker"),
                env=environment,
            )
            stack.enter_context(worker)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client


def run_command(command, expected_status=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result.output


def map_chunks(layer, function):
    return layer.copy(data=layer.data.map_blocks(function, meta=layer.data._meta))


def fail_in_last_row(block, block_info=None):
    if block_info[0]["chunk-location"][0] == block_info[0]["num-chunks"][0] - 1:
        raise ArithmeticError
    return block


def kill_worker_once(flag_path, block, block_id=None):
    if block_id == (1, 1) and not flag_path.exists():
        flag_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_models_and_reports_round_trip_with_storage_options(bucket, scene, endpoint, monkeypatch):
    rasters, samples = scene
    # Only the options have credentials now.
    options = {"endpoint_url": endpoint, "key": "other", "secret": "other"}
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    s3fs.S3FileSystem.clear_instance_cache()
    models = rasters.s2d.fit(samples, ["carbon"], b=0.3)
    model = models["carbon"]
    url = f"{bucket.url}/run [1]/model.s2d"
    assert models.save(url, storage_options=options) == url
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.save(url, storage_options=options)
    assert model.save(url, overwrite=True, storage_options=options) == url
    with pytest.raises(OSError, match=r"model\.s2d.*credentials"):
        s2d.load(url)
    assert_array_equal(s2d.load(url, options).predict(rasters), model.predict(rasters))

    url = f"{bucket.url}/cv.html"
    assert s2d.report(model.cross_validate(), url, export="tex", storage_options=options) == url
    assert b"Made with xspatial2d" in bucket.read_bytes("cv.html")
    assert bucket.list_etags("cv_files/")
    assert not bucket.list_hidden_keys()
    assert not os.listdir()
    s3fs.S3FileSystem.clear_instance_cache()


def test_zarr_chunks_are_never_copied_and_metadata_is_written_last(bucket, monkeypatch):
    url = f"{bucket.url}/map.zarr"
    copied_paths = []
    copy_to = StoragePath.copy_to

    def record_copy(source, target):
        copied_paths.append(target.path)
        copy_to(source, target)

    def assert_readers_see(expected, block):
        if expected is None:
            assert not [key for key in bucket.list_etags("map.zarr/.z") if "partial" not in key]
        else:
            assert_array_equal(bucket.read_map("map.zarr"), expected)
        return block

    monkeypatch.setattr(StoragePath, "copy_to", record_copy)
    previous = None
    for seed, shape in enumerate([(20, 30), (20, 30), (10, 20)]):
        values = generate_noise(shape, seed)
        values[:10, :10] = np.nan if seed else 1  # an empty chunk is not stored
        layer = map_chunks(make_raster(values).chunk(10), partial(assert_readers_see, previous))
        with dask.config.set(scheduler="synchronous"):
            layer.s2d.to_zarr(url, overwrite=True)
        assert_array_equal(bucket.read_map("map.zarr"), values)
        previous = values
    assert not [path for path in copied_paths if "/v/" in path and "/v/." not in path]
    assert [key for key in bucket.list_etags("map.zarr/v/") if "/." not in key] == [
        "map.zarr/v/0.1"
    ]
    assert not bucket.list_hidden_keys()


@pytest.mark.parametrize("failing_call", [0, 3, 9])
def test_failed_commit_restores_old_store(bucket, monkeypatch, failing_call):
    url = make_raster(generate_noise()).s2d.to_zarr(f"{bucket.url}/map.zarr")
    expected = bucket.list_etags()
    calls = itertools.count()
    copy_to = StoragePath.copy_to

    def fail_once(source, target):
        if next(calls) == failing_call:
            raise OSError("The connection was reset.")
        copy_to(source, target)

    monkeypatch.setattr(StoragePath, "copy_to", fail_once)
    with pytest.raises(OSError, match="reset"):
        make_raster(generate_noise((9, 9))).s2d.to_zarr(url, overwrite=True)
    assert bucket.list_etags() == expected


def test_format_3_store_is_replaced_but_inputs_and_other_prefixes_are_not(bucket):
    url = f"{bucket.url}/map.zarr"
    make_raster(generate_noise(seed=1)).to_zarr(url, zarr_format=3, consolidated=False)
    make_raster(generate_noise()).s2d.to_zarr(url, overwrite=True)
    assert_array_equal(bucket.read_map("map.zarr"), generate_noise())
    assert not [key for key in bucket.list_etags() if "zarr.json" in key or "/c/" in key]
    bucket.write_bytes("logs/2020/01/15", b"named like a chunk")
    expected = bucket.list_etags()
    with pytest.raises(FileExistsError, match="is an input"):
        (s2d.open_covariates(url) + 1).s2d.to_zarr(url, overwrite=True)
    with pytest.raises(FileExistsError, match="not a Zarr store"):
        make_raster(generate_noise()).s2d.to_zarr(f"{bucket.url}/logs", overwrite=True)
    assert bucket.list_etags() == expected


def test_unfinished_store_is_removed_only_if_its_owner_is_dead(bucket, tmp_path):
    url = f"{bucket.url}/map.zarr"
    layer = make_raster(generate_noise())
    with open_remote_store(StoragePath.from_argument(url), overwrite=False):
        bucket.write_bytes("map.zarr/w/7.7", b"a chunk")
        unfinished = {key: bucket.read_bytes(key) for key in bucket.list_etags()}
        with pytest.raises(FileExistsError, match="Another process is writing"):
            layer.s2d.to_zarr(url, overwrite=True)
        assert bucket.list_etags().keys() == unfinished.keys()
    (owner_key,) = [key for key in unfinished if ".partial" in key]
    bucket.write_bytes(owner_key, json.dumps({"host": "another host", "lock": ""}).encode())
    with pytest.raises(FileExistsError, match="another host"):
        layer.s2d.to_zarr(url)
    bucket.write_bytes(owner_key, unfinished[owner_key])  # as a killed process leaves it
    layer.s2d.to_zarr(url)
    assert not unfinished.keys() & bucket.list_etags().keys()
    assert_array_equal(bucket.read_map("map.zarr"), generate_noise())


def test_missing_bucket_or_object_is_named(bucket):
    with pytest.raises(FileNotFoundError, match="s3://absent-bucket"):
        make_raster(generate_noise()).s2d.to_geotiff("s3://absent-bucket/map.tif")
    for name in ("absent.tif", "absent.zarr", "*.tif"):
        with pytest.raises((FileNotFoundError, s2d.InputError), match=bucket.url):
            s2d.open_covariates(f"{bucket.url}/{name}")


def test_missing_packages_are_named(tmp_path, monkeypatch):
    def fail_import(protocol):
        raise ImportError(known_implementations[protocol]["err"])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    fsspec.filesystem("memory").pipe_file(f"/{tmp_path.name}/a.nc", b"")
    with pytest.raises(s2d.InputError, match=r"a\.nc needs h5py"):
        s2d.open_covariates(f"memory://{tmp_path.name}/a.nc")
    monkeypatch.setattr("fsspec.core.get_filesystem_class", fail_import)
    for function in (s2d.load, s2d.open_covariates, make_raster(generate_noise()).s2d.to_zarr):
        with pytest.raises(s2d.InputError, match=r'pip install "\.\[s3\]"'):
            function("s3://bucket/a.tif")
        with pytest.raises(s2d.InputError, match="gcsfs"):
            function("gs://bucket/a.tif")
    assert ".[s3]" in run_command("demo --out s3://bucket/demo", 1)
    assert not os.listdir()


def test_sidecars_of_remote_geotiff_are_read(bucket):
    bucket.write_bytes("a.tif", Path(write_tiff("a.tif", generate_noise())).read_bytes())
    band = '<PAMRasterBand band="1"><Description>depth</Description></PAMRasterBand>'
    bucket.write_bytes("a.tif.aux.xml", f"<PAMDataset>{band}</PAMDataset>".encode())
    assert_array_equal(s2d.open_covariates(f"{bucket.url}/*", chunks=8)["depth"], generate_noise())


def test_failed_read_of_raw_raster_raises_instead_of_returning_zeros(bucket, monkeypatch):
    rasterio.shutil.copy(write_tiff("a.tif", generate_noise((300, 300))), "a.img", "ENVI")
    for name in ("a.img", "a.hdr"):
        bucket.write_bytes(name, Path(name).read_bytes())
    layers = s2d.open_covariates(f"{bucket.url}/a.img")
    assert_array_equal(layers.to_dataarray()[0], generate_noise((300, 300)))
    fetch_range = s3fs.S3File._fetch_range

    def fail_after_first_block(file, start, end):
        if start > 0:
            raise ConnectionResetError("reset by the server")
        return fetch_range(file, start, end)

    monkeypatch.setattr(s3fs.S3File, "_fetch_range", fail_after_first_block)
    with pytest.raises(s2d.InputError, match=r"a\.img.*reset by the server"):
        layers.compute()


def test_map_command_writes_and_replaces_results_in_bucket(bucket, scene, monkeypatch):
    rasters, samples = scene
    rasters.s2d.to_geotiff(f"{bucket.url}/layers.tif")
    samples.to_file("samples.gpkg")
    s2d.datasets.districts(rasters, 2).to_file("districts.gpkg")
    inputs = f"{bucket.url}/layers.tif"
    out = f"--out {bucket.url}/out"
    run_command(
        f"map samples.gpkg {inputs} --response carbon -b 0.3 --districts districts.gpkg {out}"
    )
    assert {"out/report.html", "out/districts.gpkg"} < bucket.list_etags().keys()
    model = s2d.load(f"{bucket.url}/out/model.s2d")
    assert_array_equal(bucket.read_map("out/prediction.tif"), model.predict(rasters))
    assert sorted(os.listdir()) == ["districts.gpkg", "samples.gpkg"]
    assert "is an input" in run_command(
        f"predict {bucket.url}/out/model.s2d {inputs} {out} --overwrite", 1
    )

    predict = f"predict {model.save(f'{bucket.url}/model.s2d')} {inputs} --format zarr {out}"
    assert "--overwrite" in run_command(predict, 1)
    bucket.write_bytes("out/notes.txt", b"user data")
    for _ in range(2):
        run_command(f"{predict} --overwrite")
        assert_array_equal(bucket.read_map("out/prediction.zarr"), model.predict(rasters))
    names = {key.split("/")[1] for key in bucket.list_etags("out/")}
    assert names == {"prediction.zarr", "baseline.zarr", "notes.txt", ".xspatial2d.json"}

    def fail_write(*arguments):
        raise OSError("The disk is full.")

    expected = bucket.list_etags()
    with monkeypatch.context() as patch:
        # This writes the manifest, after the stores' commits.
        patch.setattr(OutputDirectory, "write_file", fail_write)
        assert "disk is full" in run_command(f"{predict} --overwrite", 1)
    assert bucket.list_etags() == expected

    bucket.write_bytes("out/baseline.zarr/carbon/0/0", b"edited")
    expected = bucket.list_etags()
    assert "baseline.zarr is not a result" in run_command(f"{predict} --overwrite", 1)
    assert bucket.list_etags() == expected


def test_cluster_reads_from_and_writes_to_bucket(bucket, scene, client, tmp_path):
    rasters, samples = scene
    expected = rasters.s2d.fit(samples, "carbon", b=0.3).predict(rasters).values
    for name in ("elevation", "vegetation"):
        rasters[name].s2d.to_geotiff(f"{bucket.url}/layers/{name}.tif")
    rasters[["moisture"]].chunk(32).s2d.to_zarr(f"{bucket.url}/moisture.zarr")
    sources = [f"{bucket.url}/layers/*.tif", f"{bucket.url}/moisture.zarr"]
    assert len({os.getcwd(), *client.run(os.getcwd).values()}) == 3

    with client.as_current(), dask.config.set(scheduler="distributed"):
        remote = s2d.open_covariates(sources)
        model = remote.s2d.fit(samples, "carbon", b=0.3)
        prediction = model.predict(remote, chunks=20)
        url = prediction.s2d.to_zarr(f"{bucket.url}/map.zarr")
        prediction.s2d.to_geotiff(f"{bucket.url}/map.tif")
    assert_array_equal(bucket.read_map("map.zarr"), expected)
    assert_array_equal(bucket.read_map("map.tif"), expected)

    options = f"--format zarr --out {bucket.url}/out --scheduler {client.scheduler.address}"
    run_command(f"predict {model.save('model.s2d')} {' '.join(sources)} {options}")
    assert_array_equal(bucket.read_map("out/prediction.zarr"), expected)

    with client.as_current(), dask.config.set(scheduler="distributed"):
        old_etags = bucket.list_etags()
        with pytest.raises(ArithmeticError):
            map_chunks(prediction + 1, fail_in_last_row).s2d.to_zarr(url, overwrite=True)
        assert_array_equal(bucket.read_map("map.zarr"), expected)
        wait_until(lambda: bucket.list_etags() == old_etags)

        killing_map = map_chunks(prediction + 2, partial(kill_worker_once, tmp_path / "killed"))
        killing_map.s2d.to_zarr(url, overwrite=True)
    assert len(client.nthreads()) == 1
    assert_array_equal(bucket.read_map("map.zarr"), expected + 2)
    assert not bucket.list_hidden_keys()
