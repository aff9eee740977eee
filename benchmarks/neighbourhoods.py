"""Neighbourhood statistics on the grid and at samples."""

import math
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import diplib
import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import percentile_filter
from scipy.spatial import KDTree
from xrspatial import focal

import xspatial2d as s2d
from benchmarks.inputs import (
    DATA,
    RANGES,
    make_covariates,
    make_points,
    make_raster,
    make_terrain,
)
from benchmarks.rows import build_memory_row, build_ratio_row, build_speedup_row
from benchmarks.timing import (
    limit_cores,
    run_in_new_process,
    time_against_peer,
    time_best,
    time_once,
)
from tests import oracle

LEVELS = np.linspace(0, 1, 11)
EARTH_RADIUS_KM = 6378.137
KDTREE_BATCH_SIZE = 2000

diplib.SetNumberOfThreads(1)


def make_disc(radius):
    y, x = np.ogrid[1 - radius : radius, 1 - radius : radius]
    return x * x + y * y < radius * radius


def filter_with_scipy(values, radius, level):
    return percentile_filter(values, 100 * level, footprint=make_disc(radius))


def filter_with_diplib(values, radius, level):
    kernel = diplib.Kernel(diplib.Image(make_disc(radius)))
    return np.asarray(diplib.PercentileFilter(values, 100 * level, kernel))


PERCENTILE_FILTERS = {"SciPy": filter_with_scipy, "DIPlib": filter_with_diplib}


def choose_fastest_filter(values):
    """Return the name of the peer that is fastest on a corner of `values`."""
    corner = values[:192, :192].copy()

    def time_filter(name):
        return time_once(lambda: [PERCENTILE_FILTERS[name](corner, b, 0.3) for b in RANGES])

    return min(PERCENTILE_FILTERS, key=time_filter)


def compare_with_filter(job, values, ranges, levels, *, run_count, min_speedup):
    peer_name = choose_fastest_filter(values)
    apply_filter = PERCENTILE_FILTERS[peer_name]
    raster = make_raster(values)

    def check_quantiles(quantiles, peer_quantiles):
        # The peers pad the edges and do not interpolate between order statistics.
        is_exact = np.isin(levels, [0, 0.5, 1])
        margin = max(ranges)
        comparable = np.s_[:, is_exact, margin:-margin, margin:-margin]
        assert_array_equal(quantiles[0][comparable], np.array(peer_quantiles)[comparable])

    seconds, peer_seconds = time_against_peer(
        lambda: raster.s2d.sda(b=ranges, tau=levels, units="m").values,
        lambda: [[apply_filter(values, b, tau) for tau in levels] for b in ranges],
        check=check_quantiles,
        run_count=run_count,
    )
    return build_speedup_row(job, seconds, peer_name, peer_seconds, min_speedup=min_speedup)


def time_sda(raster, b=RANGES, units="m"):
    return time_best(lambda: raster.s2d.sda(b=b, tau=LEVELS, units=units).compute())


def benchmark_sda_grid():
    values = make_terrain((1024, 1024))
    with limit_cores(1):
        job = "SDA grid, 1024², 5 ranges × 11 quantiles"
        yield compare_with_filter(job, values, RANGES, LEVELS, run_count=1, min_speedup=300)

        seconds = time_sda(make_raster(values))
        fill_seconds = time_best(lambda: np.ones((len(RANGES) * len(LEVELS), *values.shape), "f4"))
        yield build_ratio_row("The same", seconds, "filling its output", fill_seconds)

        job = "One median, range 18 cells"
        yield compare_with_filter(job, values, [18], [0.5], run_count=3, min_speedup=100)
    with TemporaryDirectory() as directory:
        quantiles = make_raster(values).s2d.sda(b=RANGES, units="m")
        path = Path(directory, "quantiles.tif")
        seconds = time_best(partial(quantiles.s2d.to_geotiff, path, overwrite=True))
        compute_seconds = time_best(quantiles.compute)
    job = "SDA grid to a COG, two cores"
    yield build_ratio_row(job, seconds, "computing it", compute_seconds, max_ratio=3)


def benchmark_sda_variants():
    values = make_terrain((1024, 1024))
    is_missing = np.random.default_rng(1).random(values.shape) < 0.3
    variants = {
        "float64": (make_raster(make_terrain(values.shape, dtype="f8")), "m"),
        "30% missing": (make_raster(np.where(is_missing, np.nan, values)), "m"),
        "heavy ties": (make_raster(values.round()), "m"),
        "longitude/latitude": (make_raster(values, 4326, (117, -24), 1 / 111.32), "km"),
    }
    with limit_cores(1):
        reference_seconds = time_sda(make_raster(values))
        for name, (raster, units) in variants.items():
            seconds = time_sda(raster, units=units)
            job = f"SDA grid, {name}"
            yield build_ratio_row(job, seconds, "clean float32", reference_seconds, max_ratio=1.5)

        reference_seconds = time_sda(make_raster(values), b=10)
        seconds = time_sda(make_raster(values), b=100)
    job = "SDA grid, range 100 cells"
    yield build_ratio_row(job, seconds, "range 10", reference_seconds, max_ratio=10)


@numba.njit
def compute_outlier_strength(window, sign):
    """Sum the z-scores beyond `sign` × 2, in a window of at least 10 valid cells."""
    count = np.sum(~np.isnan(window))
    mean = np.nanmean(window)
    standard_deviation = np.nanstd(window) * np.sqrt(count / max(count - 1, 1))
    strength = 0.0
    for value in window.ravel():
        if sign * (value - mean) > 2 * standard_deviation:
            strength += (value - mean) / standard_deviation
    return strength if count >= 10 else 0.0


@numba.njit
def compute_positive_strength(window):
    return compute_outlier_strength(window, 1)


@numba.njit
def compute_negative_strength(window):
    return compute_outlier_strength(window, -1)


def compute_sdo_with_peer(raster):
    return [
        focal.apply(raster, make_disc(b).astype(float), function)
        for b in RANGES
        for function in (compute_positive_strength, compute_negative_strength)
    ]


def check_strengths(strengths, peer_strengths):
    # The peer computes in float32, where a cell near the threshold can be classified differently.
    assert np.isclose(strengths.ravel(), np.ravel(peer_strengths), 1e-3, 1e-3).mean() > 0.999


def benchmark_sdo_grid():
    raster = make_raster(make_terrain((1024, 1024)))

    def compute_sdo(b=RANGES):
        return raster.s2d.sdo(b=b, units="m").values

    with limit_cores(1):
        compute_sdo_with_peer(raster[:40, :40])  # Compiles the peer's kernels.
        seconds, peer_seconds = time_against_peer(
            compute_sdo, partial(compute_sdo_with_peer, raster), check=check_strengths
        )
        job = "SDO grid, 1024², 5 ranges, both signs"
        yield build_speedup_row(job, seconds, "xarray-spatial", peer_seconds, min_speedup=25)

        reference_seconds = time_best(partial(compute_sdo, 25))
        seconds = time_once(partial(compute_sdo, 250))
    job = "SDO grid, range 250 cells"
    yield build_ratio_row(job, seconds, "range 25", reference_seconds, max_ratio=15)


def benchmark_many_classes():
    rng = np.random.default_rng(0)
    seconds = {}
    for class_count in (20, 200):
        codes = rng.integers(class_count, size=(1024, 1024)).astype("i2")
        raster = make_raster(codes).s2d.declare(categorical="v")
        points = make_points(raster, 5000)
        with limit_cores(1):
            seconds[class_count] = time_best(
                partial(raster.s2d.class_shares, points, b=RANGES, units="m")
            )
    job = "Class shares at 5,000 samples, 200 classes"
    yield build_ratio_row(job, seconds[200], "20", seconds[20], max_ratio=2)


def time_area_support():
    rasters = make_covariates(300, 256)
    polygons = make_points(rasters, 100).buffer(8)
    return time_once(partial(rasters.s2d.sda, polygons, b=RANGES, units="m", support="area"))


def benchmark_area_support():
    seconds, peak_gb = run_in_new_process(time_area_support)
    job = "SDA over 100 polygons, 300 covariates, two cores"
    yield build_memory_row(job, seconds, peak_gb, max_gb=1)


def summarise_with_kdtree(cell_coordinates, values, sample_coordinates, radii, summarise):
    """Return `summarise` of the values within each radius, shape (sample, radius, statistic)."""
    tree = KDTree(cell_coordinates)
    batch_count = math.ceil(len(sample_coordinates) / KDTREE_BATCH_SIZE)
    batches = [
        [
            [summarise(values[indices]) for indices in tree.query_ball_point(batch, radius)]
            for radius in radii
        ]
        for batch in np.array_split(sample_coordinates, batch_count)
    ]
    return np.concatenate(batches, axis=1).swapaxes(0, 1)


def compare_with_kdtree(name, raster, samples, *, b, units, run_count):
    x, y = np.meshgrid(raster.x, raster.y)
    is_valid = ~np.isnan(raster.values)
    values = raster.values[is_valid].astype("f8")
    cell_coordinates = np.column_stack([x[is_valid], y[is_valid]])
    sample_coordinates = samples.get_coordinates().to_numpy()
    radii = np.asarray(b)
    if raster.rio.crs.is_geographic:
        cell_coordinates = convert_to_cartesian(cell_coordinates)
        sample_coordinates = convert_to_cartesian(sample_coordinates)
        radii = 2 * EARTH_RADIUS_KM * np.sin(radii / 2 / EARTH_RADIUS_KM)  # Arcs to chords.
    run_peer = partial(summarise_with_kdtree, cell_coordinates, values, sample_coordinates, radii)

    def check_statistics(statistics, peer_statistics):
        assert_allclose(statistics[:, 0], peer_statistics, 1e-5, 1e-5)

    for method, summarise in (
        ("sda", partial(oracle.compute_quantiles, tau=LEVELS)),
        ("sdo", oracle.compute_strengths),
    ):
        compute_statistics = partial(getattr(raster.s2d, method), b=b, units=units)
        with limit_cores(1):
            seconds, peer_seconds = time_against_peer(
                partial(compute_statistics, samples),
                partial(run_peer, summarise),
                check=check_statistics,
                run_count=run_count,
                warm_up=partial(compute_statistics, samples[:9]),
            )
        job = f"{method.upper()} at {name}"
        yield build_speedup_row(job, seconds, "KD-tree and NumPy", peer_seconds, min_speedup=10)


def convert_to_cartesian(degrees):
    """Convert (longitude, latitude) rows to (x, y, z) rows in km on a sphere."""
    longitude, latitude = np.radians(degrees).T
    x = np.cos(latitude) * np.cos(longitude)
    y = np.cos(latitude) * np.sin(longitude)
    return EARTH_RADIUS_KM * np.column_stack([x, y, np.sin(latitude)])


def benchmark_chromium_samples():
    raster = s2d.open_covariates(DATA / "chromium/grid.csv.gz").Elevation.compute()
    samples = s2d.read_samples(DATA / "chromium/samples.csv")
    yield from compare_with_kdtree(
        "the chromium samples", raster, samples, b=[1, 3, 5, 7, 9], units="km", run_count=5
    )


def benchmark_many_samples():
    raster = make_raster(make_terrain((2048, 2048)))
    samples = make_points(raster, 100_000)
    yield from compare_with_kdtree(
        "100,000 samples", raster, samples, b=RANGES, units="m", run_count=1
    )
    compute_sda = partial(raster.s2d.sda, b=RANGES, units="m")
    with limit_cores(1):
        reference_seconds = time_best(partial(compute_sda, samples[:10_000]))
        seconds = time_best(partial(compute_sda, samples))
    job = "SDA at ten times the samples"
    yield build_ratio_row(job, seconds, "10,000", reference_seconds, max_ratio=12)


BENCHMARKS = [
    benchmark_sda_grid,
    benchmark_sda_variants,
    benchmark_sdo_grid,
    benchmark_many_classes,
    benchmark_area_support,
    benchmark_chromium_samples,
    benchmark_many_samples,
]
