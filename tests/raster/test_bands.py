"""Masks, alpha bands and windowed reads of GDAL files."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_array_equal
from rasterio.enums import ColorInterp

import xspatial2d as s2d
from tests.helpers import (
    OPENERS,
    generate_noise,
    make_points,
    make_random_points,
    read_cells,
    write_tiff,
)
from tests.raster.summaries import assert_same_summaries
from xspatial2d.raster.bands import Bands
from xspatial2d.raster.encoding import ValueEncoding
from xspatial2d.storage.source import DataSource


def write_with_alpha(path, bands, alpha):
    write_tiff(path, [*bands, alpha], photometric="minisblack")
    undefined = [ColorInterp.undefined] * (len(bands) - 1)
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [ColorInterp.gray, *undefined, ColorInterp.alpha]
    return path


def test_dataset_mask_marks_missing_cells(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.arange(6, dtype="u1").reshape(2, 3))
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.array([[1, 0, 1], [1, 1, 1]], bool))
    assert_array_equal(s2d.open_covariates(path).a, [[0, np.nan, 2], [3, 4, 5]])


@pytest.mark.parametrize("opener", OPENERS)
def test_per_band_masks_mark_missing_cells(tmp_path, opener):
    is_valid = generate_noise((2, 5, 6)) < 0.5
    path = write_tiff(tmp_path / "a.tif", np.ones((2, 5, 6), "i2"))
    mask_path = write_tiff(tmp_path / "a.tif.msk", is_valid.astype("u1") * 255)
    with rasterio.open(mask_path, "r+") as file:
        file.update_tags(INTERNAL_MASK_FLAGS_1="0", INTERNAL_MASK_FLAGS_2="0")
    assert_array_equal(read_cells(OPENERS[opener](path)), np.where(is_valid, 1, np.nan))


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(("dtype", "band_count"), [("u1", 3), ("f4", 1), ("f4", 3), ("i2", 5)])
def test_alpha_applies_to_any_dtype_and_band_count(tmp_path, opener, dtype, band_count):
    bands = np.full((band_count, 5, 6), 9, dtype)
    is_opaque = generate_noise((5, 6)) < 0.5
    path = write_with_alpha(tmp_path / "a.tif", bands, np.where(is_opaque, 255, 0).astype(dtype))
    source = OPENERS[opener](path)
    expected = np.where(is_opaque, bands, np.nan)
    assert_array_equal(read_cells(source), expected)
    assert_array_equal(read_cells(source.isel(x=slice(4, 0, -1))), expected[..., 4:0:-1])


def test_mask_lost_in_reprojection_is_rejected(tmp_path):
    alpha = np.where(generate_noise((5, 6)) < 0, 255.0, 0.0)
    path = write_with_alpha(tmp_path / "a.tif", generate_noise((1, 5, 6)), alpha)
    with pytest.raises(s2d.InputError, match=r"alpha band.*open_covariates"):
        read_cells(rioxarray.open_rasterio(path).rio.reproject(4326))


@pytest.mark.parametrize("opener", ["rioxarray", "open_covariates"])
def test_data_tagged_as_alpha_is_kept(tmp_path, opener):
    bands = np.random.default_rng(0).integers(1, 200, (4, 40, 50), "u1")
    path = write_tiff(tmp_path / "a.tif", bands)
    with pytest.warns(UserWarning, match="Band 4 of .* tagged as alpha, but contains data"):
        assert_array_equal(read_cells(OPENERS[opener](path)), bands)


@pytest.mark.parametrize("tiled", [True, False])
def test_pixel_interleaved_stack_equals_its_bands_and_is_read_once(tmp_path, tiled, monkeypatch):
    stored = (generate_noise((5, 600, 1100)) * 50).astype("i2")
    scales = [1, 0.5, 2, 0.25, 4]
    is_valid = generate_noise((600, 1100), 1) < 2
    path = write_tiff(
        tmp_path / "a.tif", stored, interleave="pixel", tiled=tiled, nodata=7, scales=scales
    )
    with rasterio.open(path, "r+") as file:
        file.write_mask(is_valid)
    physical = np.where(is_valid & (stored != 7), stored * np.reshape(scales, (5, 1, 1)), np.nan)
    stack = s2d.open_covariates(path)
    expected = stack.copy(data=dict(zip(stack.data_vars, physical, strict=True)))
    samples = make_random_points(stack, 200)
    assert_same_summaries(stack, expected, samples)
    flipped = expected.sortby("y")
    xr.testing.assert_equal(s2d.open_covariates(path, like=flipped), flipped)
    coarse = expected.coarsen(x=2, y=2).mean()
    xr.testing.assert_allclose(s2d.open_covariates(path, like=coarse), coarse, rtol=1e-6, atol=1e-9)

    cell_counts = []
    original_read = rasterio.io.DatasetReader.read

    def record_read(file, *args, **kwargs):
        values = original_read(file, *args, **kwargs)
        cell_counts.append(values[0].size)
        return values

    monkeypatch.setattr(rasterio.io.DatasetReader, "read", record_read)
    stack.s2d.sda(samples, b=0.45).compute()
    assert sum(cell_counts) == 600 * 1100


@pytest.mark.parametrize("opener", ["rioxarray", "open_covariates"])
def test_samples_on_huge_file_read_only_their_windows(tmp_path, opener, monkeypatch):
    path = tmp_path / "huge.tif"
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=100_000,
        height=90_000,
        count=1,
        crs="EPSG:32750",
        transform=rasterio.Affine(1, 0, 4e5, 0, -1, 7e6),
        dtype="float32",
        tiled=True,
        sparse_ok=True,
        bigtiff="yes",
    ) as file:
        file.write(np.full((1, 256, 256), 5, "f4"), window=((0, 256), (0, 256)))
    cell_counts = []
    original_decode = ValueEncoding.decode_values

    def record_decode(encoding, cells):
        cell_counts.append(cells.size)
        return original_decode(encoding, cells)

    monkeypatch.setattr(ValueEncoding, "decode_values", record_decode)
    samples = make_points([400_100, 490_000], [6_999_900, 6_920_000])
    result = OPENERS[opener](path).s2d.sda(samples, b=10, tau=0.5, units="m")
    assert result.values.ravel().tolist() == [5, 0]
    assert 0 < max(cell_counts) < 30 * 30


def test_per_band_lists_are_read_once(tmp_path):
    """Each access costs time linear in the band count, so one for each band is quadratic."""
    access_counts = Counter()

    class CountingReader:
        def __init__(self, file):
            self._file = file

        def __getattr__(self, name):
            access_counts[name] += 1
            return getattr(self._file, name)

    path = write_tiff(tmp_path / "a.tif", np.ones((20, 2, 3), "f4"))
    with rasterio.open(path) as file:
        reader = CountingReader(file)
        with mock.patch("xspatial2d.raster.bands.read_class_attributes", return_value={}):
            assert len(Bands.from_file(DataSource(path), reader).data) == 20
    for name in ("dtypes", "nodatavals", "mask_flag_enums"):
        assert access_counts[name] == 1, name
