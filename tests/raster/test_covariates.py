"""Covariate names, and the attributes that a computed layer inherits."""

import numpy as np
import pytest
import rasterio
import rioxarray
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import OPENERS, generate_noise, make_raster, read_cells, write_tiff


def test_variables_without_both_spatial_dimensions_are_ignored():
    source = make_raster(generate_noise()).to_dataset()
    source = source.assign(crs=0, x_bounds=(("x", "side"), np.zeros((31, 2))))
    assert source.s2d.sda(b=1).covariate.values.tolist() == ["v"]


def test_names_with_special_characters_or_feature_suffixes_are_preserved(tmp_path, landscape):
    rasters, samples = landscape
    rasters = rasters.rename(
        vegetation="végétation_b5 <idx>", elevation="height_b1t0.5", moisture="a_p_b2"
    )
    opened = s2d.open_covariates(rasters.s2d.to_geotiff(tmp_path / "stack.tif"))
    model = opened.s2d.fit(samples, "carbon", method="sda", b=1, estimator=LinearRegression())
    assert model.selected.index[0] == "végétation_b5 <idx>_b1t0.9"
    assert model.selected.covariate.iloc[0] == "végétation_b5 <idx>"
    with rasterio.open(model.variables(opened).s2d.to_geotiff(tmp_path / "out.tif")) as written:
        assert list(written.descriptions) == list(model.selected.index)


@pytest.mark.parametrize("opener", ["rioxarray", "open_covariates"])
@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [(("", "pH", ""), ["soil_1", "pH", "soil_3"]), (("pH", "pH"), ["soil_1", "soil_2"])],
)
def test_blank_and_duplicate_band_names_use_file_stem(tmp_path, opener, descriptions, expected):
    bands = generate_noise((len(descriptions), 4, 5))
    path = write_tiff(tmp_path / "soil.tif", bands, descriptions=descriptions)
    assert OPENERS[opener](path).s2d.sda(b=1).covariate.values.tolist() == expected


def test_glob_is_sorted_and_unmatched_pattern_is_reported(tmp_path):
    for name in ("b", "a [1]"):
        write_tiff(tmp_path / f"{name}.tif", generate_noise())
    (tmp_path / "b.tif.aux.xml").write_text("<PAMDataset/>")
    assert list(s2d.open_covariates(tmp_path / "*")) == ["a [1]", "b"]
    assert list(s2d.open_covariates(tmp_path / "a [1].tif")) == ["a [1]"]
    with pytest.raises(FileNotFoundError, match=r"\*\.nc"):
        s2d.open_covariates(tmp_path / "*.nc")


def test_comparison_inherits_no_nodata_or_classes(tmp_path):
    codes = np.uint8([[0, 1, 2], [2, 1, 1]])
    cover = rioxarray.open_rasterio(write_tiff(tmp_path / "cover.tif", codes, nodata=0))[0]
    is_water = cover.assign_attrs(flag_values=[1, 2]).rename("water") == 1
    assert_array_equal(read_cells(is_water)[0], codes == 1)
    written = s2d.open_covariates(is_water.s2d.to_geotiff(tmp_path / "a.tif"))
    assert_array_equal(written.water, is_water)
    assert is_water.s2d.declare(categorical="water").s2d.class_shares(b=1).sizes["class"] == 2

    indicator = (cover.rename("water") == 1).astype("u1")
    with pytest.raises(s2d.InputError, match=r'nodata=\{"water": \[\]\}\) to keep them'):
        read_cells(indicator)
    assert_array_equal(read_cells(indicator.s2d.declare(nodata={"water": []}))[0], codes == 1)
    assert np.isnan(read_cells(indicator.s2d.declare(nodata={"water": 0}))).sum() == 3


def test_user_nodata_attribute_is_trusted_outside_value_range():
    cover = make_raster(np.array([[0, 1, 2], [2, 1, 1]])).astype("u1").rio.write_nodata(0)
    assert np.isnan(read_cells(cover)).sum() == 1
    for computed in ((cover == 1).astype("u1"), cover - 1.0 - (cover == 0)):
        with pytest.raises(s2d.InputError, match="0s may be results"):
            read_cells(computed)
