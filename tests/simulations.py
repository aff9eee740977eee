"""Simulated surveys of known maps, for the tests and for `make accuracy`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from tests.helpers import (
    generate_noise,
    make_points,
    make_random_points,
    make_smooth_field,
    read_at_points,
)

SHAPE = 100, 100
CLUSTER_SD_METRES = 200
# By the side of a square district, in cells: the stride at which districts are evaluated.
DISTRICT_STRIDES = {6: 13, 48: 1}


def make_scene(seed):
    """Return the covariates a and b: smooth fields with noise."""
    return xr.Dataset(
        {
            "a": make_smooth_field(seed, 4, SHAPE, 0.3),
            "b": make_smooth_field(seed + 1000, 4, SHAPE, 0.3),
        }
    )


def make_clustered_points(source, count, seed, cluster_size=10):
    """Return `count` points on `source`, in clusters of `cluster_size` points."""
    rng = np.random.default_rng(seed)
    centres = make_random_points(source, count // cluster_size, seed).geometry
    x = np.repeat(centres.x.values, cluster_size) + rng.normal(0, CLUSTER_SD_METRES, count)
    y = np.repeat(centres.y.values, cluster_size) + rng.normal(0, CLUSTER_SD_METRES, count)
    return make_points(
        np.clip(x, source.x.values.min(), source.x.values.max()),
        np.clip(y, source.y.values.min(), source.y.values.max()),
    )


def compare_fold_and_map_errors(design, seeds, folds="matched"):
    """Return two ratios of cross-validation to the map, as means over `seeds`.

    They are those of the RMSE, and of the distance to the nearest training sample. `design` is a
    function such as `make_random_points`.
    """
    ratios = []
    for seed in seeds:
        source = make_scene(seed)
        truth = 0.6 * source["a"] + make_smooth_field(seed + 500, 6, SHAPE, 0.3)
        samples = design(source, 150, seed)
        model = source.s2d.fit(samples.assign(z=read_at_points(truth, samples)), "z")
        validation = model.cross_validate(folds, rasters=source)
        scores = validation.summary.loc["model"]
        map_rmse = np.sqrt(((model.predict(source) - truth) ** 2).mean().values)
        map_distance = validation.folds.map_distance or np.nan
        ratios.append([scores["rmse_pooled"] / map_rmse, scores["distance"] / map_distance])
    return np.mean(ratios, axis=0)


def make_unrelated_response(_source, samples, seed):
    """Return a spatially smooth response that is independent of the covariates."""
    return read_at_points(make_smooth_field(seed + 500, 10, SHAPE), samples)


def make_planted_response(source, samples, _seed):
    """Return the standardised interdecile range of the covariate a within 0.4 km."""
    quantiles = source["a"].s2d.sda(samples, b=0.4, tau=[0.9, 0.1]).values.reshape(-1, 2)
    interdecile_ranges = quantiles[:, 0] - quantiles[:, 1]
    return interdecile_ranges / np.std(interdecile_ranges)


def count_positive_verdicts(response, seeds, **options):
    """Count the `seeds` whose verdict, which must be one sentence, is that neighbourhoods help.

    `response` is a function such as `make_planted_response`, and `options` are passed to `fit`.
    """
    verdicts = []
    for seed in seeds:
        source = make_scene(seed)
        samples = make_random_points(source, 120, seed)
        samples["z"] = response(source, samples, seed) + 0.3 * generate_noise(120, seed + 900)
        model = source.s2d.fit(samples, "z", **options)
        verdicts.append(model.cross_validate(rasters=source).verdict)
    assert all(". " not in verdict and verdict.endswith(".") for verdict in verdicts)
    return sum(verdict.startswith("Neighbourhoods help") for verdict in verdicts)


def make_square_districts(source, side):
    """Return the squares of `side` cells that tile the DataArray `source`, row by row."""
    west, _, _, north = source.rio.bounds()
    size = source.rio.resolution()[0] * side
    squares = []
    for row, column in np.ndindex(*np.floor_divide(source.shape, side)):
        left = west + column * size
        top = north - row * size
        squares.append(shapely.box(left, top - size, left + size, top))
    return gpd.GeoDataFrame(geometry=squares, crs=source.rio.crs)


def simulate_district_estimates(transform, seeds, count=150, **options):
    """Return, by district side, the rows of `by_district` with each true mean as `truth`.

    Each of `seeds` is a survey of `count` samples, and `options` are passed to `fit`.
    """
    tables_by_side = {side: [] for side in DISTRICT_STRIDES}
    for seed in seeds:
        source = xr.Dataset({"a": make_smooth_field(seed, 4, (96, 96), 0.3)})
        truth = 0.4 * source["a"] + 0.4 * make_smooth_field(seed + 500, 5, (96, 96), 0.6)
        truth = np.exp(truth) if transform else truth + 5
        samples = make_random_points(source, count, seed)
        samples["z"] = read_at_points(truth, samples)
        model = source.s2d.fit(samples, "z", transform=transform, **options)
        for side, stride in DISTRICT_STRIDES.items():
            table = model.by_district(source, make_square_districts(truth, side)[::stride])
            true_means = truth.coarsen(x=side, y=side).mean().values.ravel()
            tables_by_side[side].append(table.assign(truth=true_means[::stride]))
    return {side: pd.concat(tables) for side, tables in tables_by_side.items()}
