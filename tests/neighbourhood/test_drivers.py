"""The point and grid drivers, compared with the oracle on generated rasters."""

import os
import subprocess
import sys
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests import oracle
from tests.helpers import (
    CountingArray,
    forbid_computing,
    generate_noise,
    make_centre_points,
    make_points,
    make_random_points,
    make_raster,
)

pytestmark = pytest.mark.filterwarnings("ignore:At b=")

NODATA = 255
CLASSES = [0, 1, 2, 3]
ORACLES = {
    "sda": oracle.compute_quantiles,
    "sdo": oracle.compute_strengths,
    "moments": oracle.compute_moments,
    "class_shares": oracle.compute_shares,
}


class Georeference(NamedTuple):
    """`corner` is the north-west. `cell_in_units` is the approximate cell size in `units`."""

    crs: int | None
    corner: tuple[float, float]
    cell_width: float
    units: str
    cell_in_units: float


GEOREFERENCES = [
    Georeference(32750, (500_000, 7_000_000), 30, units="m", cell_in_units=30),
    Georeference(2263, (1_000_000, 200_000), 100, units="km", cell_in_units=0.03048),
    Georeference(None, (0, 0), 0.1, units="map", cell_in_units=0.1),
    Georeference(4326, (117, -24), 0.01, units="km", cell_in_units=1.1),
    Georeference(4326, (170, 85), 1, units="km", cell_in_units=70),
    Georeference(3857, (1e6, 8.4e6), 2000, units="km", cell_in_units=1),
    Georeference(6933, (-1e6, 6e6), 25_000, units="km", cell_in_units=25),
    "global",
]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A raster, and a call of the accessor's `method` on it."""

    raster: xr.DataArray
    b: list
    units: str
    method: str
    options: dict

    def compute_actual(self, source, samples=None, **extra_options):
        method = getattr(source.s2d, self.method)
        return method(samples, b=self.b, units=self.units, **self.options, **extra_options)

    def compute_expected(self, samples):
        """Return the oracle's result, (sample, b, label)."""

        def compute_statistic(point, b):
            cells = oracle.get_neighbourhood(self.raster, point.x, point.y, b, self.units)
            return ORACLES[self.method](cells, **self.options)

        return [[compute_statistic(point, b) for b in self.b] for point in samples.geometry]

    @property
    def tolerance(self):
        is_float32_result = self.raster.dtype.itemsize <= 2 or self.raster.dtype == "f4"
        tolerance = 1e-6 if is_float32_result else 1e-10
        return {"rtol": tolerance, "atol": tolerance}


def draw_values(draw, method):
    """Return heavy-tailed cells of a drawn shape and dtype, with ties and missing values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(st.integers(2, 24)), draw(st.integers(2, 40)))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8", "i2", "u1", "i4"])))
    values = np.abs(rng.standard_t(3, shape)) * 9 % 200
    if dtype.kind != "u":
        values -= 5
    if method == "class_shares" or draw(st.booleans()):
        values = np.abs(values) // 8 % len(CLASSES)
    values = values.astype(dtype)
    is_missing = rng.random(shape) < draw(st.sampled_from([0, 0.3, 0.9]))
    if dtype.kind == "f":
        values[is_missing] = rng.choice([np.nan, np.inf, NODATA], is_missing.sum())
    else:
        values[is_missing] = NODATA
    return values


def draw_raster(draw, values):
    """Return `values` on a drawn grid, the units of its ranges, and its cell size in them."""
    georeference = draw(st.sampled_from(GEOREFERENCES))
    if georeference == "global":
        height, width = values.shape
        corner = (draw(st.sampled_from([-180, 0])), 90)
        raster = make_raster(values, 4326, corner, (360 / width, 180 / height))
        units = "km"
        cell_in_units = 1500
    else:
        crs, corner, cell_width, units, cell_in_units = georeference
        cell_height = cell_width * draw(st.sampled_from([1, 1, 0.4, 3]))
        raster = make_raster(values, crs, corner, (cell_width, cell_height))
    raster.attrs["_FillValue"] = values.dtype.type(NODATA)
    orientation = {dim: slice(None, None, draw(st.sampled_from([1, -1]))) for dim in "yx"}
    return raster.isel(orientation), units, cell_in_units


def draw_ranges(draw, cell_in_units):
    fractional_cells = st.floats(0.1, 14).map(lambda cells: round(cells, 2))
    range_in_cells = st.one_of(st.integers(1, 9), fractional_cells, st.just(60))
    ranges_in_cells = draw(st.lists(range_in_cells, min_size=1, max_size=3, unique=True))
    return [float(f"{cell_in_units * cells:.9g}") for cells in ranges_in_cells]


def draw_options(draw, method):
    if method == "sda":
        level = st.integers(0, 100).map(lambda percent: percent / 100)
        return {"tau": draw(st.lists(level, min_size=1, max_size=4, unique=True))}
    if method == "sdo":
        threshold = draw(st.sampled_from([1, 2, 2.5]))
        return {"threshold": threshold, "min_cells": draw(st.integers(1, 12))}
    if method == "class_shares":
        return {"classes": CLASSES}
    return {}


@st.composite
def draw_case(draw):
    method = draw(st.sampled_from(["sda", "sda", "sdo", "moments", "class_shares"]))
    raster, units, cell_in_units = draw_raster(draw, draw_values(draw, method))
    if method == "class_shares":
        raster.attrs["flag_values"] = CLASSES
    b = draw_ranges(draw, cell_in_units)
    return Case(raster=raster, b=b, units=units, method=method, options=draw_options(draw, method))


@settings(max_examples=150)
@given(draw_case())
def test_point_driver_matches_oracle(case):
    samples = make_random_points(case.raster, 6)
    is_global = np.ptp(case.raster.x.values) > 170 and case.raster.rio.crs == 4326
    if not is_global:
        x = samples.geometry.x.values
        y = samples.geometry.y.values
        outside_x = case.raster.x.values.max() + 1.7 * abs(np.diff(case.raster.x.values)[0])
        samples = make_points([*x, outside_x], [*y, y[0]], samples.crs)
    actual = case.compute_actual(case.raster, samples)[:, 0]
    assert_allclose(actual, case.compute_expected(samples), **case.tolerance)


@settings(max_examples=150)
@given(draw_case())
def test_grid_driver_matches_point_driver_and_oracle_at_cell_centres(case):
    maps = case.compute_actual(case.raster).values[0]
    # (cell, b, label)
    on_grid = np.moveaxis(maps.reshape(len(case.b), -1, case.raster.size), -1, 0)
    centres = make_centre_points(case.raster)
    at_points = case.compute_actual(case.raster, centres).values[:, 0]
    is_valid = (np.isfinite(case.raster) & (case.raster != NODATA)).values.ravel()
    assert np.isnan(on_grid[~is_valid]).all()
    assert_allclose(on_grid[is_valid], at_points[is_valid], **case.tolerance)
    subsample = np.flatnonzero(is_valid)[:: case.raster.size // 12 + 1]
    if len(subsample) > 0:
        expected = case.compute_expected(centres.iloc[subsample])
        assert_allclose(on_grid[subsample], expected, **case.tolerance)


@settings(max_examples=60)
@given(
    case=draw_case(),
    chunks=st.fixed_dictionaries({"y": st.integers(3, 30), "x": st.integers(3, 45)}),
    tile_shape=st.tuples(st.integers(5, 30), st.integers(5, 45)),
)
def test_chunked_results_are_lazy_and_bit_identical(case, chunks, tile_shape):
    chunked = case.raster.chunk(chunks)
    samples = make_random_points(case.raster)
    with forbid_computing():
        on_grid = case.compute_actual(chunked, chunks=tile_shape)
        at_points = case.compute_actual(chunked, samples)
        cell_values = chunked.s2d.fda(samples)
    assert on_grid.values.tobytes() == case.compute_actual(case.raster).values.tobytes()
    assert_array_equal(at_points, case.compute_actual(case.raster, samples))
    assert_array_equal(cell_values, case.raster.s2d.fda(samples))


@pytest.mark.parametrize(("b", "cell_count"), [(0.1, 1), (0.2, 9), (0.3, 25), (1e-6, 1)])
def test_centres_at_exactly_b_are_outside(b, cell_count):
    classes = np.zeros((11, 13))
    classes[5, 6] = 1
    source = make_raster(classes).s2d.declare(categorical="v")
    assert source.s2d.class_shares(b=b).sel({"class": 1})[0, 0, 5, 6] == 1 / cell_count


@pytest.mark.parametrize("b", [4.3, 11.5])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_ranges_match_oracle(b, dtype):
    """The quantile kernel needs several words per group, and counts above 16 bits at b=11.5."""
    values = generate_noise((240, 250), dtype=dtype).cumsum(axis=1)
    values[::7, ::5] = np.nan
    source = make_raster(values)
    tau = [0, 0.37, 0.999, 1]
    maps = source.s2d.sda(b=b, tau=tau).values[0, 0]
    for row, column in [(1, 1), (120, 126), (239, 249), (99, 3)]:
        cells = oracle.get_neighbourhood(
            source, x=source.x.values[column], y=source.y.values[row], b=b, units="km"
        )
        assert_allclose(maps[:, row, column], np.quantile(cells, tau), rtol=1e-6)


def test_float64_values_differing_in_last_bits_keep_their_order():
    ranks = np.random.default_rng(0).permutation(23 * 31).reshape(23, 31)
    source = make_raster(1 + ranks * 2.0**-52)
    expected = source.s2d.sda(make_centre_points(source), b=0.4).values[:, 0, 0].T
    assert_array_equal(source.s2d.sda(b=0.4).values.reshape(11, -1), expected)


@pytest.mark.parametrize("driver", ["grid", "points"])
def test_strengths_are_invariant_to_offset_and_to_spike_outside_range(driver):
    def compute_strengths(values):
        source = make_raster(values)
        if driver == "grid":
            return source.s2d.sdo(b=0.5).values[0, 0, :, :, :20]
        return source.s2d.sdo(make_centre_points(source[:, :20]), b=0.5).values

    values = generate_noise()
    spiked = values.copy()
    spiked[:, 24] = 1e12
    expected = compute_strengths(values)
    assert np.abs(expected).max() > 5
    assert_allclose(compute_strengths(values + 1e6), expected, atol=1e-6, rtol=0)
    assert_array_equal(compute_strengths(spiked), expected)


def test_z_score_equal_to_threshold_is_not_outlier():
    # A single 1 among nine cells has z = 8/3.
    source = make_raster(np.pad([[1.0]], 1))
    for threshold, expected in [(8 / 3, 0), (2.66, 8 / 3)]:
        result = source.s2d.sdo(b=0.2, threshold=threshold, min_cells=9)
        assert result.values[0, 0, 0, 1, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [(["u1"], "f4"), (["i2", "f4"], "f4"), (["i4"], "f8"), (["f4", "f8"], "f8"), (["bool"], "f4")],
)
def test_results_have_widest_dtype(dtypes, expected):
    source = xr.Dataset({dtype: make_raster(np.ones((4, 5), dtype)) for dtype in dtypes})
    for result in (source.s2d.sda(b=0.2), source.s2d.sdo(make_random_points(source), b=0.3)):
        assert result.dtype == result.values.dtype == expected


def test_selection_culls_other_tasks_and_ranges_share_reads():
    arrays = {name: CountingArray((60, 70)) for name in "ab"}
    source = xr.Dataset(
        {name: make_raster(da.from_array(array, -1, name=False)) for name, array in arrays.items()}
    )
    result = source.s2d.sda(b=[0.2, 0.4, 0.6])
    result.sel(covariate="a").compute()
    assert [sum(array.reads) for array in arrays.values()] == [60 * 70, 0]

    executed_keys = []
    callback = dask.callbacks.Callback(pretask=lambda key, *_: executed_keys.append(str(key)))
    with callback, dask.config.set({"optimization.fuse.active": False}):
        result.sel(b=0.4).compute()
    assert sum("neighbourhood" in key for key in executed_keys) == 2


def test_samples_on_large_raster_read_only_their_windows():
    cells = CountingArray((100_000, 100_000))
    source = make_raster(da.from_array(cells, 4096, name=False), cell=(1, 1))
    result = source.s2d.sda(make_random_points(source, 1000), b=18, units="m")
    assert np.isfinite(result.values).all()
    assert 0 < sum(cells.reads) < 0.001 * source.size
    corner = source.s2d.sda(b=[5, 18], units="m")[..., -3:, -3:]
    assert np.isfinite(corner.values).all()


def test_task_count_is_independent_of_sample_count():
    source = make_raster(generate_noise((600, 700))).chunk(200)

    def count_tasks(sample_count):
        return len(source.s2d.sda(make_random_points(source, sample_count), b=0.3).data.dask)

    assert count_tasks(200) == count_tasks(20_000)


def test_extra_dimensions_are_preserved():
    planes = [make_raster(generate_noise(seed=seed)) for seed in range(3)]
    rain = xr.concat(planes, "time").assign_coords(time=[5, 6, 7])
    source = xr.Dataset({"rain": rain, "static": planes[0]})
    source = source.transpose("x", "time", "y").chunk(time=2, x=9)
    samples = make_random_points(planes[0])
    for extract in (
        lambda raster: raster.s2d.fda(samples),
        lambda raster: raster.s2d.sda(samples, b=0.3),
        lambda raster: raster.s2d.sdo(b=0.4),
    ):
        result = extract(source)
        expected_rain = extract(planes[2]).sel(covariate="v")
        assert_array_equal(result.sel(covariate="rain", time=7), expected_rain)
        expected_static = extract(planes[0]).sel(covariate="v")
        assert_array_equal(result.sel(covariate="static", time=6), expected_static)
    assert source.s2d.fda(samples).s2d.to_frame().shape == (36, 2)


QUANTILE_SCRIPT = """
import sys
import numpy as np
from tests.helpers import generate_noise, make_raster

np.save(sys.argv[1], make_raster(generate_noise((40, 70))).s2d.sda(b=[0.2, 0.9]).values)
"""


def test_kernels_give_same_result_on_generic_cpu(tmp_path):
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    output_path = tmp_path / "out.npy"
    command = [sys.executable, "-c", QUANTILE_SCRIPT, output_path]
    subprocess.run(command, env=environment, check=True)
    expected = make_raster(generate_noise((40, 70))).s2d.sda(b=[0.2, 0.9])
    assert_array_equal(np.load(output_path), expected)


def test_dense_samples_keep_at_most_three_chunk_rows_in_memory():
    chunks_per_side = 24
    live_chunks = set()
    live_counts = []

    def create_chunk(block_id=None):
        values = np.zeros((512, 512), "u1")
        live_chunks.add(block_id)
        live_counts.append(len(live_chunks))
        weakref.finalize(values, live_chunks.discard, block_id)
        return values

    chunks = ((512,) * chunks_per_side,) * 2
    source = make_raster(da.map_blocks(create_chunk, chunks=chunks, meta=np.empty((0, 0), "u1")))
    samples = make_random_points(source, chunks_per_side**2 * 60)
    with dask.config.set(scheduler="synchronous"):
        source.s2d.sda(samples, b=0.6, tau=0.5).compute()
    assert len(live_counts) == chunks_per_side**2
    assert max(live_counts) <= 3 * chunks_per_side
