"""The default model: the time to fit and to map, and how both scale."""

import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import tl2cgen
import treelite
import xarray as xr

import xspatial2d as s2d
from benchmarks.inputs import (
    load_landscape,
    make_covariates,
    make_raster,
    make_reference_forest,
    make_samples,
)
from benchmarks.rows import (
    build_duration_row,
    build_memory_row,
    build_ratio_row,
    build_speedup_row,
)
from benchmarks.timing import (
    limit_cores,
    run_in_new_process,
    time_against_peer,
    time_best,
    time_once,
)

INTERRUPTED_SCRIPT = """
import signal
from benchmarks.inputs import make_raster, make_terrain

# A background job of a shell ignores SIGINT, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
raster = make_raster(make_terrain((3000, 3000)))
raster[:50, :50].s2d.{method}(b=9, units="m").compute()
print("compiled", flush=True)
raster.s2d.{method}(b=1900, units="m").compute()
"""


def compile_forest(forest, directory):
    library_path = Path(directory, "forest.so")
    treelite_model = treelite.sklearn.import_model(forest)
    tl2cgen.export_lib(treelite_model, "gcc", library_path, {"parallel_comp": 8})
    return tl2cgen.Predictor(library_path, nthread=1)


def benchmark_default_map():
    rasters, samples, _ = load_landscape("hunter_ph")
    samples = samples[:500]
    assert len(rasters) == 11
    model = rasters.s2d.fit(samples, "ph")
    forest = make_reference_forest().fit(rasters.s2d.fda(samples).values, samples["ph"])
    layers = rasters.to_dataarray().values
    is_missing = np.isnan(layers).any(axis=0)
    feature_matrix = layers[:, ~is_missing].T
    expected_peer_map = forest.predict(feature_matrix)

    def predict_map():
        return model.predict(rasters).values

    def check_cells(prediction, peer_map):
        """The models differ, so only the set of predicted cells can be compared."""
        np.testing.assert_array_equal(np.isnan(prediction), is_missing)
        np.testing.assert_allclose(np.ravel(peer_map), expected_peer_map, 1e-6)

    time_against = partial(time_against_peer, predict_map, check=check_cells, run_count=5)
    with TemporaryDirectory() as directory, limit_cores(1):
        seconds, peer_seconds = time_against(partial(forest.predict, feature_matrix))
        job = "Default map, 11 real covariates, 500 samples"
        yield build_speedup_row(job, seconds, "scikit-learn's forest", peer_seconds, min_speedup=4)

        compiled_forest = compile_forest(forest, directory)
        peer_input = tl2cgen.DMatrix(feature_matrix.astype("f8"))
        seconds, peer_seconds = time_against(partial(compiled_forest.predict, peer_input))
        yield build_ratio_row("The same", seconds, "that forest compiled by TL2cgen", peer_seconds)

        interval_seconds = time_best(model.predict(rasters, quantiles=[0.05, 0.95]).compute)
        yield build_ratio_row("The same as a 90% interval", interval_seconds, "the map", seconds)


def benchmark_default_fit():
    for name in ("zinc", "eberg"):
        rasters, samples, responses = load_landscape(name)
        samples = samples.dropna(subset="random_fold")
        response = responses[0]["name"]
        feature_matrix = rasters.s2d.fda(samples).values
        with limit_cores(1):
            seconds, peer_seconds = time_against_peer(
                partial(rasters.s2d.fit, samples, response, transform="log"),
                partial(make_reference_forest().fit, feature_matrix, np.log(samples[response])),
                run_count=3,
            )
        job = f"Default fit, {len(samples)} samples of {name}"
        yield build_ratio_row(job, seconds, "scikit-learn's forest", peer_seconds, max_ratio=1)


def time_fit_and_validation(sample_count):
    rasters = make_covariates(4, 1024)
    samples = make_samples(rasters, sample_count)
    rasters.s2d.fit(samples[:50], "z", units="m")  # Compiles the kernels.

    def fit_and_validate():
        model = rasters.s2d.fit(samples, "z", units="m")
        return model.cross_validate(), model.importance()

    return time_once(fit_and_validate)


def benchmark_many_training_samples():
    reference_seconds, _ = run_in_new_process(time_fit_and_validation, 2000)
    seconds, _ = run_in_new_process(time_fit_and_validation, 20_000)
    job = "Fit, validation and importance, 20,000 samples, two cores"
    yield build_ratio_row(job, seconds, "2,000", reference_seconds, max_ratio=15)
    seconds, peak_gb = run_in_new_process(time_fit_and_validation, 100_000)
    yield build_memory_row("The same, 100,000 samples", seconds, peak_gb, max_gb=4)


def benchmark_long_ranges():
    rasters = make_covariates(4, 2048)
    samples = make_samples(rasters, 500)
    short_range_map, long_range_map = (
        rasters.s2d.fit(samples, "z", b=2 * 2 ** np.arange(range_count), units="m").predict(rasters)
        for range_count in (4, 11)
    )
    with limit_cores(1):
        short_range_map[:64, :64].compute()  # Compiles the kernels.
        seconds = time_once(long_range_map.compute)
        reference_seconds = time_once(short_range_map.compute)
    job = "Default map, 2048², ranges to 2,048 cells"
    yield build_ratio_row(job, seconds, "to 16", reference_seconds, max_ratio=1.5)


def benchmark_joint_responses():
    rasters, samples, responses = load_landscape("usgs_geochem")
    samples = samples.dropna(subset="random_fold")
    names = [response["name"] for response in responses[:4]]

    def map_separately():
        return [rasters.s2d.fit(samples, name).predict(rasters).values for name in names]

    def map_jointly():
        return rasters.s2d.fit(samples, names).predict(rasters).to_dataarray().values

    seconds, reference_seconds = time_against_peer(
        map_jointly, map_separately, check=np.testing.assert_array_equal, run_count=2
    )
    job = "Fit and map four responses together, two cores"
    yield build_ratio_row(job, seconds, "separately", reference_seconds, max_ratio=0.8)


def plot_prediction(model, rasters):
    plt.close(s2d.plot.prediction(model.predict(rasters)))


def benchmark_map_figure():
    rasters = make_covariates(4, 1000)
    samples = make_samples(rasters, 500)
    large_rasters = xr.Dataset(
        {name: make_raster(np.tile(layer, (10, 10))) for name, layer in rasters.items()}
    )
    for method in ("auto", "sda"):
        model = rasters.s2d.fit(samples, "z", method, units="m", b=[2, 4, 8, 16])
        reference_seconds = time_once(partial(plot_prediction, model, rasters))
        seconds = time_once(partial(plot_prediction, model, large_rasters))
        job = f"A figure of a map of 10⁸ cells, {method}, two cores"
        yield build_ratio_row(job, seconds, "10⁶", reference_seconds, max_ratio=3)


def benchmark_interruption():
    for method in ("sda", "sdo"):
        command = [sys.executable, "-c", INTERRUPTED_SCRIPT.format(method=method)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert child.stdout.readline() == b"compiled\n"
            time.sleep(6)  # The signal must arrive while a kernel runs.
            child.send_signal(signal.SIGINT)
            seconds = time_once(child.wait)
        job = f"Ctrl-C in {method.upper()}, range 1,900 cells"
        yield build_duration_row(job, seconds, max_seconds=3)


BENCHMARKS = [
    benchmark_default_map,
    benchmark_default_fit,
    benchmark_many_training_samples,
    benchmark_long_ranges,
    benchmark_joint_responses,
    benchmark_map_figure,
    benchmark_interruption,
]
