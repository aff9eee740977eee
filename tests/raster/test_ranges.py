"""The ranges `b` and the quantile levels `tau`, in relation to a raster's cells."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import (
    forbid_computing,
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
)


@pytest.mark.parametrize(
    ("crs", "corner", "cell", "b", "cell_count"),
    [
        (2263, (1e6, 2e5), (100, 100), 100, 37),
        (32750, (5e5, 7e6), (10, 30), 45, 23),
        (3857, (0, 8_400_788), (100, 100), 110, 13),
    ],
)
def test_ranges_are_ground_distances(crs, corner, cell, b, cell_count):
    impulse = np.pad([[1.0]], [(10, 10), (12, 12)])
    maxima = make_raster(impulse, crs, corner, cell).s2d.sda(b=b, tau=1, units="m")
    assert maxima.values.sum() == cell_count


@pytest.mark.parametrize("chunk_size", [1, 3, 20])
def test_tiny_and_empty_chunks_with_wide_ranges_are_writable(tmp_path, chunk_size):
    values = generate_noise((21, 26))
    values[:20, :20] = np.nan
    source = make_raster(values)
    expected = source.s2d.sda(b=[0.5, 9], tau=0.3).compute()
    source.chunk(chunk_size).s2d.sda(b=[0.5, 9], tau=0.3).s2d.to_zarr(tmp_path / "a.zarr")
    assert_array_equal(xr.open_zarr(tmp_path / "a.zarr").sda, expected)


def test_ranges_and_levels_accept_arrays_and_keep_their_order():
    source = make_raster(generate_noise())
    result = source.s2d.sda(b=np.float32([0.7, 0.2]), tau=np.arange(0, 1, 0.1)[::-1])
    assert result.b.values.tolist() == [0.7, 0.2]
    assert_array_equal(result.sel(b=0.2, tau=0.3), source.s2d.sda(b=0.2, tau=0.3)[:, 0, 0])
    table = source.s2d.sda(make_random_points(source), b=[2.5, 1], tau=[0, 1]).s2d.to_frame()
    assert list(table) == ["v_b2.5t0", "v_b2.5t1", "v_b1t0", "v_b1t1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"b": [1, 1]}, "b repeats 1"),
        ({"b": 0}, "positive"),
        ({"b": [1, np.nan]}, "positive"),
        ({"b": "1,3"}, r"as in b=\[1, 3, 5\]"),
        ({"b": []}, "a list of them"),
        ({}, "needs its ranges"),
        ({"b": 1, "tau": 50}, "between 0 and 1, but contains 50"),
        ({"b": 1, "units": "miles"}, '"km", "m" or "map"'),
        ({"b": 5000}, r'50,000 rows.*2,000.*units="m".*coarsen'),
    ],
)
def test_invalid_arguments_are_rejected_before_computing(options, message):
    with forbid_computing(), pytest.raises(s2d.InputError, match=message):
        make_raster(generate_noise()).s2d.sda(**options)


@pytest.mark.parametrize("size", [60, 143, 250, 390])
def test_default_ranges_are_round_and_scale_with_sample_extent(size):
    source = make_raster(np.zeros((size, size), "f4"))
    samples = make_points(source.x[[0, -1]], source.y[[0, 0]])
    extent_km = (size - 1) / 10
    b = source.s2d.sda(samples, tau=0).b.values
    assert 5 <= len(b) <= 10
    assert_allclose(np.diff(b), b[0])
    assert b[0] in (0.1, 0.2, 0.25, 0.5, 1)
    assert 0.1 <= b[-1] / extent_km <= 0.2


def test_capped_default_ranges_warn():
    source = make_raster(np.zeros((3, 2000), "f4"))
    with pytest.warns(UserWarning, match=r"50 cells.*b=.*coarsen"):
        assert source.s2d.sda(make_points(source.x[[0, -1]], source.y[[0, 0]])).b.max() == 5
