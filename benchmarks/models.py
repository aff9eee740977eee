"""Feature selection, fitting and maps with the published methods."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectKBest, f_regression

import xspatial2d as s2d
from benchmarks.inputs import (
    DATA,
    RANGES,
    load_zinc,
    make_covariates,
    make_reference_forest,
    make_samples,
)
from benchmarks.neighbourhoods import PERCENTILE_FILTERS, choose_fastest_filter
from benchmarks.rows import build_duration_row, build_ratio_row, build_speedup_row
from benchmarks.timing import limit_cores, time_against_peer, time_best, time_once
from tests import oracle


def benchmark_correlation_selection():
    table = pd.read_csv(DATA / "chromium/published_quantiles.csv.gz")
    response = np.log(pd.read_csv(DATA / "chromium/samples.csv").Cr_ppm)
    with limit_cores(1):
        seconds, peer_seconds = time_against_peer(
            lambda: s2d.CorrelationSelector().fit(table, response).selected_,
            lambda: oracle.select_by_correlation(table, response),
            check=np.testing.assert_array_equal,
            run_count=9,
        )
    job = "Correlation selection, 440 candidates"
    yield build_speedup_row(job, seconds, "one regression per VIF", peer_seconds, min_speedup=10)


def benchmark_stability_selection():
    rasters, samples = load_zinc()
    features = rasters.s2d.fda(samples), rasters.s2d.sdo(samples, b=np.arange(2, 21, 2))
    table = pd.concat([feature.s2d.to_frame() for feature in features], axis=1)
    response = np.log(samples.Zn)
    blocks = s2d.SpatialBlockKFold(samples, 20).blocks
    block_count = blocks.max() + 1
    rng = np.random.default_rng(0)

    def select_on_subsample():
        is_included = np.isin(blocks, rng.permutation(block_count)[: int(0.7 * block_count)])
        forest = RandomForestRegressor(200, max_features="sqrt", min_samples_split=6)
        forest.fit(table[is_included], response[is_included])
        importances = pd.Series(forest.feature_importances_, table.columns)
        return importances[len(rasters) :].rank(ascending=False) <= 20

    def check_frequencies(selector, peer_frequencies):
        assert selector.frequencies_.corr(peer_frequencies) > 0.9

    with limit_cores(1):
        seconds, peer_seconds = time_against_peer(
            lambda: s2d.StabilitySelector().fit(table, response, groups=blocks),
            lambda: sum(select_on_subsample() for _ in range(80)) / 80,
            check=check_frequencies,
            warm_up=lambda: s2d.StabilitySelector(2).fit(table, response, groups=blocks),
        )
    job = "Stability selection, zinc"
    yield build_speedup_row(job, seconds, "scikit-learn", peer_seconds, min_speedup=6)


def benchmark_sdo_model():
    rasters, samples = load_zinc()
    seconds = time_once(
        lambda: rasters.s2d.fit(samples, "Zn", "sdo", transform="log").cross_validate()
    )
    yield build_duration_row("Fit and cross-validate SDO on zinc, defaults, two cores", seconds)


def benchmark_forest_map():
    raster = make_covariates(1, 1024)["v0"]
    samples = make_samples(raster, 900)
    levels = [0.2, 0.8]
    select_all = SelectKBest(f_regression, k="all")
    model = raster.s2d.fit(
        samples, "z", "sda", b=RANGES, tau=levels, units="m", selector=select_all
    )
    forest = make_reference_forest().fit(model.table, samples["z"])

    def predict_with_peer(apply_filter):
        quantiles = [apply_filter(raster.values, b, tau) for b in RANGES for tau in levels]
        feature_matrix = np.column_stack([layer.ravel() for layer in (raster.values, *quantiles)])
        return forest.predict(pd.DataFrame(feature_matrix, columns=model.table.columns))

    def check_correlation(prediction, peer_map):
        assert np.corrcoef(prediction.ravel(), peer_map)[0, 1] > 0.98

    with limit_cores(1):
        peer_name = choose_fastest_filter(raster.values)
        seconds, peer_seconds = time_against_peer(
            lambda: model.predict(raster).values,
            partial(predict_with_peer, PERCENTILE_FILTERS[peer_name]),
            check=check_correlation,
        )
    job = "Map from 500 trees on 10 quantiles, 1024²"
    yield build_speedup_row(job, seconds, f"{peer_name}, then predict", peer_seconds, min_speedup=6)


def predict_cells(model, rasters):
    return model.predict(rasters).values.ravel()


def benchmark_booster_maps():
    rasters = make_covariates(8, 1024)
    samples = make_samples(rasters, 900)
    cell_table = rasters.to_dataframe()[list(rasters)].astype("f8")
    for booster in (GradientBoostingRegressor(), HistGradientBoostingRegressor()):
        model = rasters.s2d.fit(samples, "z", "sda", b=2, units="m", estimator=booster).baseline
        with limit_cores(1):
            seconds, peer_seconds = time_against_peer(
                partial(predict_cells, model, rasters),
                partial(model.estimator.predict, cell_table),
                check=np.testing.assert_array_equal,
                run_count=2,
            )
        job = f"Map from {type(booster).__name__}, 1024²"
        yield build_speedup_row(job, seconds, "its `predict`", peer_seconds, min_speedup=5)


def benchmark_uncertainty_maps():
    for name, roughness in (("rough", 0.3), ("smooth", 0)):
        rasters = make_covariates(4, 1024, roughness=roughness)
        samples = make_samples(rasters, 900)
        samples["z"] += 2 * np.sin(samples.geometry.x / 60) * np.cos(samples.geometry.y / 80)
        fit_model = partial(rasters.s2d.fit, samples, "z", "sda", b=RANGES, units="m")
        model = fit_model()
        lazy_maps = {
            "a 90% interval": model.predict(rasters, quantiles=[0.05, 0.95]),
            "kriging": fit_model(residuals="kriging").predict(rasters),
        }
        with limit_cores(1):
            mean_seconds = time_best(model.predict(rasters).compute)
            for output, lazy_map in lazy_maps.items():
                seconds = time_best(lazy_map.compute)
                job = f"Map with {output}, {name} covariates"
                yield build_ratio_row(job, seconds, "the mean alone", mean_seconds, max_ratio=3)


BENCHMARKS = [
    benchmark_correlation_selection,
    benchmark_stability_selection,
    benchmark_sdo_model,
    benchmark_forest_map,
    benchmark_booster_maps,
    benchmark_uncertainty_maps,
]
