"""`xspatial2d map` end to end, compared with the script that a user would write."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import rasterio
from pykrige import OrdinaryKriging
from rasterio.windows import Window
from sklearn.model_selection import cross_val_score

import xspatial2d as s2d
from benchmarks.inputs import DATA, make_reference_forest, make_samples, write_covariates
from benchmarks.rows import build_duration_row, build_speedup_row
from benchmarks.timing import time_once

SIZE = 4000
TIMED_ROW_COUNT = 100
STRIP_HEIGHT = 10


def time_map_command(output_directory, *arguments):
    executable = Path(sys.executable).with_name("xspatial2d")
    command = [executable, "map", *map(str, arguments), "--out", output_directory]
    return time_once(partial(subprocess.run, command, check=True, capture_output=True))


def benchmark_zinc_job():
    paths = DATA / "zinc/samples.csv", DATA / "zinc/grid.csv.gz"
    with TemporaryDirectory() as directory:
        seconds = time_map_command(directory, *paths, "--response", "Zn", "--log", "--drop", "Mine")
    yield build_duration_row("`xspatial2d map`, zinc, two cores", seconds)


def run_peer_script(raster_paths, samples_path):
    """Cross-validate a forest, then map `TIMED_ROW_COUNT` rows with it and kriged residuals.

    Return the time, extrapolated to all rows, and the predictions.
    """
    start_time = time.perf_counter()
    samples = gpd.read_file(samples_path)
    coordinates = samples.get_coordinates().to_numpy()
    files = [rasterio.open(path) for path in raster_paths]
    columns = [[bands[0] for bands in file.sample(coordinates)] for file in files]
    feature_matrix = np.column_stack([*columns, coordinates])
    forest = make_reference_forest(n_jobs=-1, oob_score=True).fit(feature_matrix, samples["z"])
    cross_val_score(forest, feature_matrix, samples["z"])
    kriging = OrdinaryKriging(*coordinates.T, samples["z"] - forest.oob_prediction_, "exponential")
    fit_end_time = time.perf_counter()

    strips = []
    for first_row in range(0, TIMED_ROW_COUNT, STRIP_HEIGHT):
        rows = np.arange(first_row, first_row + STRIP_HEIGHT)
        x, y = files[0].transform * np.meshgrid(np.arange(SIZE) + 0.5, rows + 0.5)
        layers = [file.read(1, window=Window(0, first_row, SIZE, STRIP_HEIGHT)) for file in files]
        trend = forest.predict(np.column_stack([layer.ravel() for layer in (*layers, x, y)]))
        residuals, _ = kriging.execute("points", x.ravel(), y.ravel())
        strips.append(trend + residuals)
    map_seconds = (time.perf_counter() - fit_end_time) * SIZE / TIMED_ROW_COUNT
    return fit_end_time - start_time + map_seconds, np.concatenate(strips)


def benchmark_large_job():
    with TemporaryDirectory() as directory:
        pattern = write_covariates(Path(directory, "v"), SIZE, 8)
        samples_path = Path(directory, "z.gpkg")
        output_directory = Path(directory, "out")
        make_samples(s2d.open_covariates(pattern), 900).to_file(samples_path)
        seconds = time_map_command(
            output_directory, samples_path, pattern, "--response", "z", "--units", "m"
        )
        peer_seconds, peer_map = run_peer_script(sorted(pattern.parent.iterdir()), samples_path)
        with rasterio.open(output_directory / "prediction.tif") as file:
            prediction = file.read(1, window=Window(0, 0, SIZE, TIMED_ROW_COUNT))
    # The models differ, so their maps are similar but not equal.
    assert np.corrcoef(prediction.ravel(), peer_map)[0, 1] > 0.8
    yield build_speedup_row(
        "`xspatial2d map`, eight 4,000² GeoTIFFs, two cores",
        seconds,
        "a forest and PyKrige, scaled up from 100 rows",
        peer_seconds,
        min_speedup=5,
    )


BENCHMARKS = [benchmark_zinc_job, benchmark_large_job]
