"""Locating samples on a raster, and validating their response."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import (
    generate_noise,
    make_points,
    make_random_points,
    make_raster,
    retry_with_hint,
)


def test_samples_are_transformed_to_raster_crs():
    source = make_raster(generate_noise())
    samples = make_random_points(source)
    degrees = samples.to_crs(4326).get_coordinates().set_axis(["Longitude", "Latitude"], axis=1)
    for variant in (
        samples.to_crs(3857),
        samples.get_coordinates(),
        degrees,
        samples.geometry,
        samples.set_crs(None, allow_override=True),
    ):
        assert_array_equal(source.s2d.sda(variant, b=0.3), source.s2d.sda(samples, b=0.3))


def test_error_for_no_overlap_reports_both_extents():
    source = make_raster(generate_noise())
    with pytest.raises(
        s2d.InputError, match=r"samples span x 1 to 2.*raster x 500000 to 503100.*Check their CRS"
    ):
        source.s2d.fda(make_points([1, 2], [3, 4]))
    degrees = make_random_points(source).to_crs(4326).geometry
    for swapped in (make_points(6_999_000, 501_000), make_points(degrees.y, degrees.x, 4326)):
        with pytest.raises(s2d.InputError, match="x and y swapped"):
            source.s2d.sda(swapped, b=1)


def test_samples_without_position_keep_their_rows_as_nan():
    source = make_raster(generate_noise())
    coordinates = [
        (500_150, 6_999_950),
        (9e5, 7e6),
        None,
        (np.nan, 7e6),
        (500_150, 6_999_950),
        (500_150, 1e30),
    ]
    geometry = [None if xy is None else shapely.Point(xy) for xy in coordinates]
    geometry.append(shapely.Point())
    samples = gpd.GeoDataFrame(index=list("zzabcde"), geometry=geometry, crs=32750)
    for result in (
        source.s2d.fda(samples),
        source.s2d.sda(samples, b=1),
        source.s2d.sdo(samples, b=1),
    ):
        table = result.s2d.to_frame()
        assert table.index.tolist() == list("zzabcde")
        assert table.isna().all(axis=1).tolist() == [False, True, True, True, False, True, True]
        assert_array_equal(table.iloc[0], table.iloc[4])


def test_fit_drops_unusable_samples_with_single_warning(landscape):
    rasters, samples = landscape
    options = {"method": "sda", "b": 1, "estimator": LinearRegression()}
    incomplete = samples.set_axis([f"s{i % 100}" for i in range(len(samples))]).copy()
    incomplete.iloc[:3, incomplete.columns.get_loc("geometry")] = [
        None,
        shapely.Point(0, 0),
        shapely.Point(1, 1),
    ]
    incomplete.iloc[3, incomplete.columns.get_loc("carbon")] = np.nan
    with pytest.warns(UserWarning) as caught:
        model = rasters.s2d.fit(incomplete, "carbon", **options)
    (warning,) = caught
    assert (
        "1 with no coordinates ('s0'); 1 with no response ('s3'); 2 outside the raster ('s1', 's2')"
        in str(warning.message)
    )
    assert warning.filename == __file__
    assert model.left_out.index.tolist() == ["s0", "s1", "s2", "s3"]
    assert_array_equal(
        model.predict(rasters), rasters.s2d.fit(samples[4:], "carbon", **options).predict(rasters)
    )
    assert model.cross_validate().predictions.index.equals(incomplete.index[4:])


def test_error_for_text_in_response_lists_cells(tmp_path, landscape):
    (tmp_path / "a.csv").write_text(
        "x;y;Zn\n400100,5;6499900;1,5\n400200;6499900;<0,5\n400300;6499900;n.d.\n"
    )
    with pytest.raises(
        s2d.InputError, match=r"'Zn' must hold numbers, but has '<0,5' in row 1, 'n.d.' in row 2\. "
    ):
        landscape[0].s2d.fit(s2d.read_samples(tmp_path / "a.csv"), "Zn")


def test_response_named_y_is_not_used_as_coordinate(landscape):
    rasters, samples = landscape
    for names in (("easting", "northing"), ("X", "Y")):
        table = pd.DataFrame({"y": samples.carbon, names[0]: samples.x, names[1]: samples.y})
        model = rasters.s2d.fit(table, "y", method="sda", b=1, estimator=LinearRegression())
        assert model.selected.index[0] == "vegetation_b1t0.9"
    with pytest.raises(s2d.InputError, match="both the response and a coordinate"):
        rasters.s2d.fit(pd.DataFrame({"x": samples.x, "y": samples.y}), "y")


@pytest.mark.parametrize("crs", [3310, 32611])
def test_degrees_are_not_read_as_metres(crs):
    samples = make_points([-119.5, -119.8], [38.1, 37.9], 4326)
    centre = samples.to_crs(crs).get_coordinates().mean()
    source = make_raster(
        generate_noise((200, 200)), crs, (centre.x - 1e5, centre.y + 1e5), (1000, 1000)
    )
    table = samples.get_coordinates().set_axis(["X", "Y"], axis=1)
    actual = retry_with_hint(
        lambda **options: source.s2d.fda(s2d.read_samples(table, **options)), "crs"
    )
    assert_array_equal(actual, source.s2d.fda(samples))
    with pytest.raises(s2d.InputError, match=r"hold degrees, but .* is projected"):
        s2d.read_samples(table.set_axis(["lon", "lat"], axis=1), crs=crs)


@pytest.mark.parametrize("code", [-9999, -999, -99, -999.99, 99999])
def test_error_for_sentinel_in_response_lists_rows(landscape, code):
    rasters, samples = landscape
    samples = samples.assign(carbon=samples.carbon.mask(samples.index.isin([3, 8]), code))
    for method in (rasters.s2d.fit, rasters.s2d.soh):
        with pytest.raises(s2d.InputError, match=f"has {code} in rows 3, 8"):
            method(samples, "carbon", b=1)


def test_hint_for_text_response_depends_on_its_values(landscape):
    rasters, samples = landscape
    with pytest.raises(s2d.InputError, match=r"Those are names.*a column of numbers\.$"):
        rasters.s2d.fit(samples.assign(soil="clay"), "soil", b=1, kind="amount")
    with pytest.raises(s2d.InputError, match=r"for <4, perhaps 2\)"):
        rasters.s2d.fit(samples.assign(Zn="<4"), "Zn", b=1)
