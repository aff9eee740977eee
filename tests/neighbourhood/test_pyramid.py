"""Long ranges, computed on block means."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests import oracle
from tests.helpers import (
    CountingArray,
    forbid_computing,
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
)

# For each CRS: the cell size, the north-west corner, and the cell size in km.
GRIDS = {32750: (100, (500_000, 7_000_000), 0.1), 4326: (1 / 64, (9, 50), 1.74)}


def fit_noise_model(source, b, count=30, units="km"):
    """Return a model of a random response, and its `count` samples."""
    samples = make_random_points(source, count).assign(z=generate_noise(count))
    return source.s2d.fit(samples, "z", b=b, units=units), samples


@settings(max_examples=8)
@given(
    factor=st.sampled_from([2, 4, 8, 16, 32]),
    shift=st.tuples(st.integers(-40, 40), st.integers(-40, 40)),
    crs=st.sampled_from(list(GRIDS)),
    y_step=st.sampled_from([1, -1]),
    chunks=st.integers(20, 90),
)
def test_coarse_features_are_quantiles_and_shares_of_block_means(
    factor, shift, crs, y_step, chunks
):
    cell_size, corner, cell_km = GRIDS[crs]
    corner = tuple(np.add(corner, np.multiply(shift, cell_size)))
    make_layer = partial(make_raster, crs=crs, corner=corner, cell=(cell_size, cell_size))
    continuous = generate_noise((150, 170))
    continuous[40:47, 90:99] = np.nan
    cover = (generate_noise((150, 170), 1) > 0.5).astype(float)
    cover[:4, :9] = np.nan
    source = xr.Dataset({"a": make_layer(continuous), "cover": make_layer(cover)})
    source = source.isel(y=slice(None, None, y_step)).s2d.declare("cover")
    b = round(3.7 * factor * cell_km, 3)

    model, samples = fit_noise_model(source, b)
    maps = model.variables(source.chunk(chunks), chunks=chunks).compute()

    indicator = (source["cover"] == 1).where(source["cover"].notnull())
    for name, layer, statistic in (
        (f"a_b{b:g}t0.9_coarse", source["a"], partial(np.quantile, q=0.9)),
        (f"cover_b{b:g}=1_coarse", indicator, np.mean),
    ):
        blocks, size = oracle.compute_block_means(layer.astype(float), factor)
        compute_expected = partial(
            oracle.compute_on_blocks, blocks, size, b=b, units="km", statistic=statistic
        )
        for index, point in samples.geometry[model.table.index[:4]].items():
            expected = compute_expected(point.x, point.y)
            assert model.table.loc[index, name] == pytest.approx(expected, abs=1e-6)
        for row, column in ((0, 169), (149, 169), (39, 90), (77, 31)):
            cell = maps[name][row, column]
            if np.isfinite(layer[row, column]):
                expected = compute_expected(cell.x.item(), cell.y.item())
                assert cell.item() == pytest.approx(expected, abs=1e-6)


def test_second_level_overview_matches_oracle():
    source = make_raster(generate_noise((1300, 1100), dtype="f4"), cell=(1, 1))
    model, samples = fit_noise_model(source, 1000, units="m")
    blocks, size = oracle.compute_block_means(source.astype(float), 256)
    for index, point in samples.geometry[:5].items():
        expected = oracle.compute_on_blocks(
            blocks, size, point.x, point.y, b=1000, units="m", statistic=np.median
        )
        assert model.table.loc[index, "v_b1000t0.5_coarse"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("coordinate_dtype", "tolerance"), [("f8", 1e-5), ("f4", 1e-3 + 1e-5)])
def test_map_is_invariant_to_chunks_and_to_cropping_with_margin(coordinate_dtype, tolerance):
    source = make_raster(generate_noise((330, 350)), 4326, (120.0037, -28.0061), (0.001, 0.001))
    source = source.assign_coords({dim: source[dim].astype(coordinate_dtype) for dim in "yx"})
    model, _ = fit_noise_model(source, [0.2, 0.85, 7])
    full_map = model.predict(source).compute()
    assert_array_equal(model.predict(source.chunk(45), chunks=(37, 101)), full_map)
    cropped_map = model.predict(source[13:-9, 21:-5]).values
    assert_allclose(cropped_map[110:-110, 120:-120], full_map[123:-119, 141:-125], atol=tolerance)


def test_blocks_wrap_around_global_raster():
    values = generate_noise((96, 384))
    cell = (15 / 16, 15 / 16)
    from_antimeridian = make_raster(values, 4326, (-180, 45), cell)
    from_greenwich = make_raster(np.roll(values, 192, axis=1), 4326, (0, 45), cell)
    samples = make_points(
        [179.5, -179.9, 0.2, -0.4, 90, 33], [1, 20, -5, 30, 0, 9], 4326, z=generate_noise(6)
    )
    assert_allclose(
        from_antimeridian.s2d.fit(samples, "z", b=[800, 6500]).table,
        from_greenwich.s2d.fit(samples, "z", b=[800, 6500]).table,
        atol=1e-9,
    )


def test_slice_of_large_map_reads_only_cells_within_range():
    training_raster = make_raster(generate_noise((200, 200)), cell=(1, 1))
    model, _ = fit_noise_model(training_raster, [2, 128], units="m")
    cells = CountingArray((60_000, 60_000))
    lazy_cells = da.from_array(cells, 512, name=False, meta=np.empty((0, 0), "f4"))
    large_raster = make_raster(lazy_cells, cell=(1, 1))
    with forbid_computing():
        lazy_map = model.predict(large_raster)
    cells.reads.clear()
    assert np.isfinite(lazy_map[30_000:30_010, 30_000:30_010]).all()
    assert 0 < sum(cells.reads) < 4000**2


def test_default_ranges_double_up_to_raster_extent():
    source = make_raster(generate_noise((2100, 30), dtype="f4"), cell=(25, 25))
    model, samples = fit_noise_model(source, None, 60)
    assert model.samples.ranges == tuple(0.05 * 2**power for power in range(9))
    assert model.candidates.index.str.endswith("_coarse").tolist() == [False] * 6 + [True] * 21
    with pytest.raises(s2d.InputError, match='pass units="m"'):
        source.s2d.fit(samples, "z", b=500)
