"""SOH, DSI, DG and SIE."""

from functools import partial

import esda
import geopandas as gpd
import libpysal
import numpy as np
from sklearn.tree import DecisionTreeRegressor

import xspatial2d as s2d
from benchmarks.inputs import load_zinc, make_covariates, make_samples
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

MODEL_COLUMNS = ["good", "fair", "poor"]
COVARIATE_COLUMNS = ["a", "b", "c"]
SOH_RANGES = np.arange(2, 21, 2)


def benchmark_strata():
    rasters, samples = load_zinc()
    strengths = rasters.s2d.sdo(samples, b=SOH_RANGES).s2d.to_frame().to_numpy()
    rng = np.random.default_rng(0)
    responses = [rng.permutation(np.log(samples.Zn)) for _ in range(20)]
    # The closest equivalent of rpart's complexity parameter of 0.01.
    pruning_penalty = 0.01 * np.var(responses[0])
    tree = DecisionTreeRegressor(
        min_samples_split=20, min_samples_leaf=7, ccp_alpha=pruning_penalty
    )

    def score_strata(feature_matrix):
        return [s2d.power_of_determinant(feature_matrix, response).pd for response in responses]

    def score_trees(feature_matrix):
        return [
            tree.fit(feature_matrix, response).score(feature_matrix, response)
            for response in responses
        ]

    for name, feature_matrix in (("one pattern", strengths[:, :20]), ("nine patterns", strengths)):
        with limit_cores(1):
            seconds, peer_seconds = time_against_peer(
                partial(score_strata, feature_matrix),
                partial(score_trees, feature_matrix),
                check=partial(np.testing.assert_allclose, atol=0.06),
                run_count=3,
            )
        job = f"Strata, 20 trees of {name}"
        yield build_speedup_row(job, seconds, "DecisionTreeRegressor", peer_seconds, min_speedup=5)


def benchmark_soh():
    rasters, samples = load_zinc()
    seconds = time_best(partial(rasters.s2d.soh, samples, "Zn", SOH_RANGES, transform="log"))
    yield build_duration_row("SOH on zinc, 9 covariates × 10 ranges, two cores", seconds)

    rasters = make_covariates(9, 1000)
    samples = make_samples(rasters, 10_000)
    seconds = time_once(partial(rasters.s2d.soh, samples, "z", SOH_RANGES, units="m"))
    yield build_duration_row("The same on 10,000 samples", seconds)


def make_predictions(count):
    """Return points with three covariates, a response and the predictions of three models."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1e5, (2, count))
    a = np.sin(x / 9e3)
    b = np.cos(y / 7e3)
    c = rng.normal(size=count)
    columns = {
        "a": a,
        "b": b,
        "c": c,
        "observed": a + b + rng.normal(size=count),
        "good": a + b,
        "fair": a,
        "poor": 0.1 * c,
        "fold": rng.integers(5, size=count),
    }
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(x, y), crs=3577)


def benchmark_dsi():
    points = make_predictions(100_000)

    def compute_moran():
        return s2d.dsi(points, "observed", MODEL_COLUMNS, COVARIATE_COLUMNS)["moran_response"][0]

    def compute_moran_with_peer():
        weights = libpysal.weights.KNN.from_array(points.get_coordinates().to_numpy(), k=8)
        return esda.Moran(points.observed.to_numpy(), weights, permutations=0).I

    with limit_cores(1):
        seconds, peer_seconds = time_against_peer(
            compute_moran, compute_moran_with_peer, check=np.testing.assert_allclose, run_count=2
        )
    job = "DSI of three models, 100,000 points"
    yield build_speedup_row(job, seconds, "esda, one field", peer_seconds, min_speedup=3)


def time_all_measures(point_count):
    points = make_predictions(point_count)

    def compute_measures():
        s2d.dsi(points, "observed", MODEL_COLUMNS, COVARIATE_COLUMNS)
        s2d.dg(points, "observed", MODEL_COLUMNS)
        s2d.sie(points, "observed", MODEL_COLUMNS, "fold")

    with limit_cores(1):
        return time_best(compute_measures)


def benchmark_million_points():
    reference_seconds, _ = run_in_new_process(time_all_measures, 100_000)
    seconds, peak_gb = run_in_new_process(time_all_measures, 1_000_000)
    job = "DSI, DG and SIE, 1,000,000 points"
    yield build_ratio_row(job, seconds, "100,000", reference_seconds, max_ratio=12)
    yield build_memory_row("The same, peak memory", seconds, peak_gb, max_gb=2)


BENCHMARKS = [benchmark_strata, benchmark_soh, benchmark_dsi, benchmark_million_points]
