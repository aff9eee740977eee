"""`flag_values` and colour tables, as class codes or as sentinel values."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import (
    OPENERS,
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
    read_cells,
    retry_with_hint,
    write_tiff,
)


@pytest.mark.parametrize("flags", [[253, 254], [-1, 255], [101, 102, 103]])
@pytest.mark.parametrize("storage", ["memory", "chunks", "tif", "zarr", "nc"])
def test_sentinel_flags_mask_cells_of_continuous_layer(tmp_path, flags, storage):
    stored = np.random.default_rng(0).integers(0, 100, (20, 30)).astype("i2")
    stored[: len(flags)] = np.array(flags)[:, None]
    source = make_raster(stored).assign_attrs(flag_values=flags, scale_factor=0.5)
    path = tmp_path / f"v.{storage}"
    match storage:
        case "chunks":
            source = source.chunk(7)
        case "tif":
            with rasterio.open(write_tiff(path, stored, scales=[0.5]), "r+") as file:
                file.update_tags(1, flag_values=",".join(map(str, flags)))
        case "zarr":
            source.to_zarr(path, zarr_format=2)
        case "nc":
            source.to_netcdf(path)
    if storage not in ("memory", "chunks"):
        source = s2d.open_covariates(path)
    assert_array_equal(read_cells(source)[0], np.where(np.isin(stored, flags), np.nan, stored / 2))


def test_flags_that_omit_majority_of_values_are_rejected():
    source = make_raster(np.arange(1, 7).reshape(2, 3)).assign_attrs(flag_values=[1, 2])
    samples = make_random_points(source)
    result = retry_with_hint(
        lambda **kinds: source.s2d.declare(**kinds).s2d.fda(samples), "continuous"
    )
    assert result.covariate.values.tolist() == ["v"]


@pytest.mark.parametrize("opener", ["rioxarray", "open_covariates"])
def test_continuous_overrides_colour_table(tmp_path, opener):
    path = write_tiff(tmp_path / "a.tif", np.uint8([[1, 50], [3, 99]]))
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {50: (0, 9, 0)})
    cells = retry_with_hint(
        lambda **kinds: read_cells(OPENERS[opener](path).s2d.declare(**kinds)), "continuous"
    )
    assert_array_equal(cells, [[[1, 50], [3, 99]]])
    with pytest.raises(s2d.InputError, match="'a' cannot have two kinds"):
        s2d.open_covariates(path, continuous="a", categorical="a")


@pytest.mark.parametrize("attrs", [{"flag_values": [1, 5]}, {"covariate_kind": "categorical"}])
def test_averaged_classes_are_rejected_and_coarsen_preserves_kinds(attrs):
    rows, columns = np.indices((20, 30))
    layers = {
        "cover": make_raster(np.where(columns % 10 < 7, 1, 5).astype("u1")).assign_attrs(attrs),
        "aspect": make_raster(np.where((rows + columns) % 2 == 1, 358.0, 4.0)),
        "dem": make_raster(generate_noise((20, 30))),
    }
    source = xr.Dataset(layers).s2d.declare(circular="aspect")
    averaged = source.coarsen(x=10, y=10).mean()
    message = r"contains 2.2, which are not class codes.*s2d.coarsen\(10\)"
    with pytest.raises(s2d.InputError, match=message):
        averaged.s2d.fda(make_random_points(averaged))
    coarse = source.s2d.coarsen(10)
    xr.testing.assert_allclose(coarse.dem, averaged.dem)
    expected = {
        "cover=1": 1,
        "aspect_sin": np.sin(np.radians(1)),
        "aspect_cos": np.cos(np.radians(1)),
    }
    table = coarse.s2d.fda(make_random_points(coarse, 1)).s2d.to_frame()
    assert_allclose(table[list(expected)].iloc[0], list(expected.values()))
    assert source.s2d.coarsen(7).rio.bounds() == (500_000, 6_997_900, 503_500, 7_000_000)


def test_classes_are_never_treated_as_continuous(tmp_path):
    codes = np.tile(np.array([1, 2, 5], "u1"), (4, 2))
    path = write_tiff(tmp_path / "cover.tif", codes)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {1: (255, 0, 0), 2: (0, 255, 0), 5: (0, 0, 255)})
    flagged = make_raster(codes).assign_attrs(flag_values=[1, 2, 5])
    flagged.s2d.to_geotiff(tmp_path / "flagged.tif")
    text = make_raster(np.array(["", "grass", "rock", "", "", "wood"])[codes])
    for source in (
        *(OPENERS[opener](path) for opener in ("rioxarray", "masked", "open_covariates")),
        flagged,
        s2d.open_covariates(tmp_path / "flagged.tif"),
        text,
    ):
        for method in (source.s2d.sda, source.s2d.sdo):
            with pytest.raises(s2d.InputError, match="class_shares"):
                method(b=1)
        assert_array_equal(source.s2d.class_shares(b=9)[0, 0, :, 0, 0], np.float32([1 / 3] * 3))
        assert_array_equal(source.s2d.fda(make_points(500_150, 6_999_950)), [[0, 1, 0]])
