"""Writing maps: locally, on a cluster of real worker processes, and with failures."""

import json
import os
import resource
import signal
from functools import partial
from pathlib import Path

import dask
import fsspec
import numpy as np
import pytest
import rasterio
import xarray as xr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import (
    forbid_computing,
    generate_noise,
    make_points,
    make_raster,
    make_sklearn_forest,
    serve_directory,
    write_tiff,
)

FORMATS = pytest.mark.parametrize("name", ["map.tif", "map.zarr"])


def write_output(result, path, **options):
    writer = result.s2d.to_zarr if path.suffix == ".zarr" else result.s2d.to_geotiff
    return writer(path, **options)


def read_output(path):
    if path.suffix == ".zarr":
        return xr.open_zarr(path).to_dataarray().values.ravel()
    with rasterio.open(path) as file:
        return file.read().ravel()


def fail_after_second_row(error, block, block_id=None):
    if block_id[0] > 1:
        raise error
    return block


def make_failing_raster(error):
    layer = make_raster(generate_noise((200, 300))).chunk(20)
    data = layer.data.map_blocks(partial(fail_after_second_row, error), meta=layer.data._meta)
    return layer.copy(data=data)


class InstrumentedRegression(LinearRegression):
    """Logs each process that unpickles it. With `kills_worker`, it kills one during a map."""

    def __init__(self, directory=None, *, kills_worker=False):
        super().__init__()
        self.directory = directory
        self.kills_worker = kills_worker
        self.client_pid = os.getpid()

    def __setstate__(self, state):
        super().__setstate__(state)
        with Path(self.directory, "pids").open("a") as log:
            log.write(f"{os.getpid()}\n")

    def predict(self, X):
        self.call_count_ = getattr(self, "call_count_", 0) + 1
        flag_path = Path(self.directory, "killed")
        is_worker = os.getpid() != self.client_pid
        if self.kills_worker and is_worker and self.call_count_ > 3 and not flag_path.exists():
            flag_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(X)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as client:
        yield client


@pytest.fixture
def cluster(client):
    client.wait_for_workers(2, timeout=30)
    # A client in Dask's configuration would keep a killed worker from being restarted.
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


def test_geotiff_is_compressed_cog_with_named_bands(tmp_path):
    source = xr.Dataset(
        {
            "a": make_raster(generate_noise((700, 1100), dtype="f4")),
            "b": make_raster(np.full((700, 1100), np.nan, "f4")),
        }
    )
    result = source.s2d.sdo(b=[0.3, 0.45])
    with rasterio.open(result.s2d.to_geotiff(tmp_path / "new" / "a.tif")) as file:
        structure = file.tags(ns="IMAGE_STRUCTURE")
        assert structure["LAYOUT"] == "COG"
        assert structure["COMPRESSION"] == "DEFLATE"
        assert file.overviews(1) == [2, 4]
        assert file.descriptions[:4] == ("a_p_b0.3", "a_n_b0.3", "a_p_b0.45", "a_n_b0.45")
        assert file.descriptions[4] == "b_p_b0.3"
        assert file.crs == 32750
        assert file.transform == source.rio.transform()
        assert np.isnan(file.nodata)
        tags = file.tags()
        assert tags["ranges"] == "0.3, 0.45"
        assert tags["range_units"] == "km"
        assert tags["software"] == f"xspatial2d {s2d.__version__}"
        assert_array_equal(file.read(), result.values.reshape(8, 700, 1100))
    assert os.listdir(tmp_path / "new") == ["a.tif"]


@pytest.mark.parametrize(("band_count", "factors"), [(1, [2]), (9, [2, 4]), (65, [2, 4, 8])])
def test_overviews_average_valid_cells(tmp_path, band_count, factors):
    values = generate_noise((band_count, 64, 1024), dtype="f4")
    values[:, ::2, ::6] = np.nan
    source = xr.Dataset({f"v{index}": make_raster(band) for index, band in enumerate(values)})
    path = source.s2d.to_geotiff(tmp_path / "a.tif")
    with rasterio.open(path) as file:
        assert file.overviews(band_count) == factors
    with rasterio.open(path, overview_level=0) as file:
        means = np.nanmean(values.reshape(band_count, 32, 2, 512, 2), axis=(2, 4))
        assert_allclose(file.read(), means, atol=1e-6)


def test_categorical_overviews_contain_only_existing_codes(tmp_path):
    cover = make_raster(np.where(generate_noise((64, 1024)) > 0, 10, 40).astype("u1"))
    path = cover.s2d.declare(categorical="v").s2d.to_geotiff(tmp_path / "a.tif")
    with rasterio.open(path, overview_level=0) as file:
        assert np.unique(file.read()).tolist() == [10, 40]


def test_zarr_keeps_coordinates_and_opens_in_xarray_and_gdal(tmp_path):
    result = make_raster(generate_noise()).s2d.sda(b=[0.3, 0.5], tau=[0.1, 0.9])
    result.s2d.to_zarr(tmp_path / "a.zarr")
    stored = xr.open_zarr(tmp_path / "a.zarr")
    xr.testing.assert_equal(stored.sda, result)
    assert stored.rio.crs == stored.sda.rio.crs == 32750
    assert stored.b.units == stored.range_units == "km"
    result.isel(covariate=0, b=1, tau=0).s2d.to_zarr(tmp_path / "plane.zarr")
    with rasterio.open(f'ZARR:"{tmp_path / "plane.zarr"}":/sda') as file:
        assert (file.crs, file.transform) == (32750, result.rio.transform())
        assert_array_equal(file.read(1), result[0, 1, 0])
    arrays = (tmp_path / "plane.zarr").glob("*/.zarray")
    codecs = [json.loads(path.read_text())["compressor"] for path in arrays]
    assert {codec["id"] for codec in codecs if codec} == {"zstd"}


def test_both_formats_record_prediction_provenance(tmp_path, model, landscape):
    result = model.predict(landscape[0], quantiles=[0.05, 0.95])
    with rasterio.open(result.s2d.to_geotiff(tmp_path / "a.tif")) as file:
        assert file.descriptions == ("carbon_q0.05", "carbon_q0.95")
        records = [file.tags(), xr.open_zarr(result.s2d.to_zarr(tmp_path / "a.zarr")).attrs]
    for record in records:
        assert json.loads(record["selected_variables"]) == list(model.selected.index)
        assert (record["ranges"], record["range_units"]) == ("0.3, 1", "km")


@FORMATS
def test_uneven_chunks_and_booleans_are_written(tmp_path, name):
    values = generate_noise() > 0
    write_output(make_raster(values).chunk({"y": (3, 15, 5), "x": (30, 1)}), tmp_path / name)
    assert_array_equal(read_output(tmp_path / name), values.ravel())


@FORMATS
def test_output_is_replaced_only_with_overwrite_and_never_if_input(tmp_path, name):
    path = tmp_path / name
    write_output(make_raster(generate_noise()), path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_output(make_raster(generate_noise(seed=1)), path)
    source = s2d.open_covariates(path)
    link = tmp_path / f"link{path.suffix}"
    link.symlink_to(path)
    for result in (source * 2, source.s2d.sda(b=0.3), source.s2d.coarsen(2).s2d.sdo(b=1)):
        for target in (path, link):
            with forbid_computing(), pytest.raises(s2d.InputError, match="is an input"):
                write_output(result, target, overwrite=True)
    write_output((source * 2).compute(), link, overwrite=True)
    assert link.is_symlink()
    link.unlink()
    assert_array_equal(read_output(path), 2 * generate_noise().ravel())
    assert os.listdir(tmp_path) == [name]


def test_stale_sidecar_does_not_rename_new_bands(tmp_path):
    band = '<PAMRasterBand band="1"><Description>old</Description></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    with rasterio.open(
        make_raster(generate_noise(), name="</Item>&new").s2d.to_geotiff(tmp_path / "a.tif")
    ) as file:
        assert file.descriptions == ("</Item>&new",)


@FORMATS
def test_unrelated_directory_is_never_deleted(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "notes.txt").write_text("user data")
    with pytest.raises(FileExistsError):
        write_output(make_raster(generate_noise()), tmp_path / name, overwrite=True)
    assert (tmp_path / name / "notes.txt").read_text() == "user data"


def assert_failed_write_keeps_old_output(directory, name, error):
    write_output(make_raster(generate_noise()), directory / name)
    failing = make_failing_raster(error)
    with pytest.raises(error):
        write_output(failing, directory / name, overwrite=True)
    assert_array_equal(read_output(directory / name), generate_noise().ravel())
    assert os.listdir(directory) == [name]


@FORMATS
@pytest.mark.parametrize("error", [ArithmeticError, KeyboardInterrupt])
def test_failed_or_interrupted_write_keeps_old_output(tmp_path, name, error):
    assert_failed_write_keeps_old_output(tmp_path, name, error)


@FORMATS
def test_write_that_fails_on_worker_keeps_old_output(tmp_path, name, cluster):
    assert_failed_write_keeps_old_output(tmp_path, name, ArithmeticError)


def test_client_stays_usable_after_task_failures(tmp_path, cluster):
    lazy = make_raster(generate_noise((200, 300))).chunk(20)
    failing = make_failing_raster(OSError)
    for attempt in range(6):
        with pytest.raises(OSError):
            write_output(failing.s2d.sda(b=0.3, chunks=20), tmp_path / "a.tif")
        write_output(lazy + attempt, tmp_path / "b.tif", overwrite=True)
        assert_array_equal(
            read_output(tmp_path / "b.tif"), generate_noise((200, 300)).ravel() + attempt
        )
    cluster.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.validate_state(allow_overlap=True)
    )


@pytest.mark.parametrize(
    ("name", "shape", "max_file_bytes"),
    [
        ("map.tif", (512, 512), 20_000),
        ("map.tif", (512, 512), 2_000_000),
        ("map.tif", (1024, 1024), 8_600_000),  # only the last step fails
        ("map.zarr", (512, 1000), 20_000),
        ("map.zarr", (512, 1000), 2_000_000),
        ("map.zarr", (512, 1000), 2_200_000),
    ],
)
def test_full_disk_keeps_old_output(tmp_path, name, shape, max_file_bytes):
    """A limit on file size simulates a full disk."""
    write_output(make_raster(generate_noise()), tmp_path / name)
    result = make_raster(generate_noise(shape))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, limits[1]))
    try:
        with pytest.raises(OSError):
            write_output(result, tmp_path / name, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_array_equal(read_output(tmp_path / name), generate_noise().ravel())
    assert os.listdir(tmp_path) == [name]


def test_task_shared_by_all_chunks_runs_once(tmp_path):
    calls = []

    def compute_offset():
        calls.append(None)
        return 5.0

    lazy = make_raster(generate_noise((200, 300))).chunk(20)
    offset = dask.array.from_delayed(dask.delayed(compute_offset)(), (), float)
    (lazy + offset).s2d.to_geotiff(tmp_path / "a.tif")
    assert_array_equal(read_output(tmp_path / "a.tif"), generate_noise((200, 300)).ravel() + 5)
    assert len(calls) == 1


@FORMATS
def test_all_schedulers_write_identical_values(tmp_path, name, landscape, client):
    rasters, samples = landscape
    rasters.s2d.to_geotiff(tmp_path / "stack.tif")
    options = {
        "method": ["sda", "sdo"],
        "b": [0.4, 1],
        "estimator": make_sklearn_forest(),
        "selector": s2d.CorrelationSelector(),
    }
    results = []
    for scheduler, source, chunks in [
        ("synchronous", rasters, None),
        ("threads", rasters.chunk(13), (16, 21)),
        (client, s2d.open_covariates(tmp_path / "stack.tif"), 24),
        (client, rasters.chunk(31), 50),
    ]:
        with dask.config.set(scheduler=scheduler):
            model = source.s2d.fit(samples, "carbon", **options)
            parts = [
                model.predict(source, samples).values,
                source.s2d.sdo(samples, b=0.4).values.ravel(),
            ]
            for result in (
                model.predict(source, chunks=chunks),
                source.s2d.sda(b=0.4, chunks=chunks),
            ):
                write_output(result, tmp_path / name, overwrite=True)
                parts.append(read_output(tmp_path / name))
        results.append(np.concatenate(parts).tobytes())
    assert len(set(results)) == 1


def test_persisted_and_resampled_rasters_compute_on_cluster(tmp_path, cluster):
    source = make_raster(generate_noise((90, 120)))
    write_output(source.chunk(10).persist().s2d.sda(b=0.3, chunks=16), tmp_path / "map.tif")
    resampled = s2d.open_covariates(
        write_tiff(tmp_path / "a.tif", generate_noise(), cell=(400, 400)), like=source
    )
    on_workers = resampled.a.values
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(read_output(tmp_path / "map.tif"), source.s2d.sda(b=0.3).values.ravel())
        assert_array_equal(on_workers, resampled.a)


def test_each_worker_unpickles_model_once(tmp_path, landscape, cluster):
    rasters, samples = landscape
    model = rasters.s2d.fit(
        samples, "carbon", method="sda", b=0.4, estimator=InstrumentedRegression(str(tmp_path))
    )
    cluster.amm.stop()  # Dask's memory manager would drop the replica on an idle worker
    write_output(model.predict(rasters, chunks=12), tmp_path / "map.tif")
    cluster.amm.start()
    logged_pids = (tmp_path / "pids").read_text().split()
    assert [logged_pids.count(str(pid)) for pid in cluster.run(os.getpid).values()] == [1, 1]


@FORMATS
def test_write_survives_killed_worker(tmp_path, name, landscape, cluster):
    rasters, samples = landscape
    model = rasters.s2d.fit(
        samples,
        "carbon",
        method="sda",
        b=0.4,
        estimator=InstrumentedRegression(str(tmp_path), kills_worker=True),
    )
    write_output(model.predict(rasters, chunks=12), tmp_path / name)
    assert (tmp_path / "killed").exists()
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(read_output(tmp_path / name), model.predict(rasters).values.ravel())


def test_zarr_and_geotiff_round_trip_through_fsspec(tmp_path):
    url = f"memory://{tmp_path.name}"
    memory = fsspec.filesystem("memory")
    for seed in (1, 0):
        make_raster(generate_noise(seed=seed)).chunk(9).s2d.to_zarr(f"{url}/a.zarr", overwrite=True)
    assert memory.ls(url, detail=False) == [f"/{tmp_path.name}/a.zarr"]
    memory.put_file(write_tiff(tmp_path / "b.tif", generate_noise()), f"{url}/b.tif")
    assert_array_equal(
        s2d.open_covariates([f"{url}/a.zarr", f"{url}/*.tif"]).to_dataarray(),
        [generate_noise()] * 2,
    )


def test_store_invisible_to_workers_raises(tmp_path, cluster):
    with pytest.raises(OSError, match="storage that all the workers share"):
        make_raster(generate_noise()).s2d.to_zarr(f"memory://{tmp_path.name}/a.zarr")
    assert not fsspec.filesystem("memory").find(f"/{tmp_path.name}")


def test_sampling_reads_small_fraction_of_remote_raster(tmp_path):
    source = make_raster(generate_noise((3072, 3072), dtype="f4"))
    write_tiff(tmp_path / "v.tif", source.values, tiled=True)
    source.chunk(256).s2d.to_zarr(tmp_path / "v.zarr")
    source.to_netcdf(
        tmp_path / "v.nc", encoding={"v": {"chunksizes": (256, 256), "grid_mapping": "spatial_ref"}}
    )
    samples = make_points([510_000, 790_000], [6_990_000, 6_710_000])
    with serve_directory(tmp_path) as (url, response_sizes):
        for name in ("v.tif", "v.zarr", "v.nc"):
            response_sizes.clear()
            result = s2d.open_covariates(f"{url}/{name}").s2d.sda(samples, b=1)
            assert_array_equal(result, source.s2d.sda(samples, b=1))
            assert 0 < sum(response_sizes) < 0.08 * source.nbytes, name


@pytest.mark.parametrize("indexer", [slice(None), 0])
def test_zarr_encodes_cftime_coordinate_as_cf_time(tmp_path, indexer):
    times = xr.date_range("2000-02-29", periods=2, calendar="360_day")
    layer = make_raster(generate_noise()).expand_dims(time=times).isel(time=indexer)
    path = layer.s2d.to_zarr(tmp_path / "a.zarr")
    assert xr.open_zarr(path, decode_times=False).time.calendar == "360_day"
    assert_array_equal(xr.open_zarr(path).time, layer.time)
