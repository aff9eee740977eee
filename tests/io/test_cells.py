"""Converting a table of cells to a raster."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_raster


def convert_to_cell_table(source):
    return source.to_dataframe()[["v"]].dropna().reset_index()


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([0, 0.3, 0.7]),
    st.sampled_from([4, 6, 15]),
    st.sampled_from([1, 2.5]),
)
def test_shuffled_rounded_cells_with_gaps_reproduce_raster(
    seed, gap_fraction, digits, aspect_ratio
):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((23, 41)) < gap_fraction, np.nan, generate_noise((23, 41)))
    values[:, 10:17] = np.nan
    values[0, 0] = 1
    values[-1, -1] = 2
    source = make_raster(values, 4326, (117.3, -24.1), (1 / 120, aspect_ratio / 120))
    cells = convert_to_cell_table(source).sample(frac=1, random_state=seed)
    cells[["x", "y"]] = (cells[["x", "y"]] + rng.normal(0, 1e-7, (len(cells), 2))).round(digits)
    result = s2d.from_table(cells, crs=4326)
    assert_array_equal(result.v, source)
    assert_allclose(result.x, source.x, atol=1e-4, rtol=0)
    assert result.rio.crs == 4326


def test_cell_columns_keep_their_types(tmp_path):
    cells = convert_to_cell_table(make_raster(generate_noise((3, 4), dtype="f4"))).assign(
        GridID=range(12), rock=list("abc") * 4, humid=range(12)
    )
    result = s2d.from_table(cells, crs=32750)
    assert (list(result), result.v.dtype) == (["v", "rock", "humid"], "f4")
    assert result.s2d.class_shares(b=1)["class"].values.tolist() == ["a", "b", "c"]
    cells.to_csv(tmp_path / "cells.csv")
    assert list(s2d.open_covariates(tmp_path / "cells.csv", crs=32750)) == ["v", "rock", "humid"]
    xr.testing.assert_equal(
        s2d.from_table(s2d.read_samples(cells, crs=32750))[["v"]], result[["v"]]
    )
    with pytest.raises(s2d.InputError, match=r"'n\.d\.' in row 11"):
        s2d.from_table(cells.assign(v=["1"] * 11 + ["n.d."]))


def test_table_from_to_dataframe_reproduces_raster():
    rasters = make_raster(generate_noise((4, 5))).to_dataset(name="height")
    cells = rasters.to_dataframe().reset_index()
    assert "spatial_ref" in cells
    actual = s2d.from_table(cells, crs=rasters.rio.crs)
    assert list(actual) == ["height"]
    assert_array_equal(actual["height"], rasters["height"])


def test_repeated_or_irregular_cells_raise():
    cells = convert_to_cell_table(make_raster(generate_noise()))
    with pytest.raises(s2d.InputError, match="1 cells are repeated, first at x=500150"):
        s2d.from_table(pd.concat([cells, cells[1:2]]))
    for seed in range(20):
        jitter = np.random.default_rng(seed).uniform(-40, 40, (len(cells), 2))
        for irregular in (
            cells[["x", "y"]] + jitter,
            make_random_points(
                make_raster(generate_noise()), 10 + 20 * seed, seed
            ).get_coordinates(),
        ):
            with pytest.raises(s2d.InputError, match="no regular grid"):
                s2d.from_table(irregular.assign(v=1))


def test_oversized_raster_raises_before_allocation():
    cells = convert_to_cell_table(make_raster(generate_noise()))
    cells.loc[0, ["x", "y"]] = 9_000_050, 50
    tracemalloc.start()
    with pytest.raises(s2d.InputError, match=r"70,000 × 85,001 cells, past the limit"):
        s2d.from_table(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
