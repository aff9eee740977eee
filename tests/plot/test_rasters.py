"""Maps of rasters: orientation, annotation, colours and decimation."""

from typing import ClassVar

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression

from tests.helpers import CountingArray, generate_noise, make_raster
from tests.plot.rendering import record_labels
from xspatial2d import plot

KILOMETRES_PER_DEGREE_AT_60_NORTH = 55.8


class CountingRegression(RegressorMixin, BaseEstimator):
    """A linear model that records the row count of each prediction, in all its copies."""

    batch_sizes: ClassVar[list[int]] = []

    def fit(self, features, response):
        self.regression_ = LinearRegression().fit(np.asarray(features), response)
        return self

    def predict(self, features):
        self.batch_sizes.append(len(features))
        return self.regression_.predict(np.asarray(features))


def get_legend_labels(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


@pytest.mark.parametrize("step", [1, -1])
def test_map_is_north_up_for_either_coordinate_order(step):
    values = np.zeros((20, 30))
    values[:5, 20:] = 1
    order = slice(None, None, step)
    figure = plot.maps(make_raster(values).isel(y=order, x=order))
    figure.canvas.draw()
    ax = figure.axes[0]
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    assert ax.axis() == (500_000, 503_000, 6_998_000, 7_000_000)
    assert ax.get_xlabel() == "Easting (m)"
    corners = ax.transData.transform([(502_500, 6_999_800), (500_500, 6_998_200)]).astype(int)
    north_east, south_west = (pixels[y, x, :3].sum() for x, y in corners)
    assert north_east > 2 * south_west


def test_prediction_has_units_scale_bar_hatch_legend_and_robust_colour_limits():
    values = generate_noise((50, 80))
    values[:3, :3] = 1e6
    layer = make_raster(values, crs=4326, corner=(10, 60.25), cell=(0.01, 0.01), name="clay")
    figure = plot.prediction(layer.assign_attrs(units="%"), applicable=layer < 2)
    ax = figure.axes[0]
    texts = {label.text for label in record_labels(figure)}
    assert {"clay (%)", "10 km", "Unlike the sampled land"} <= texts
    assert ax.images[0].get_clim() == pytest.approx((-2, 2), abs=0.3)
    (bar,) = ax.artists[0].size_bar.get_children()
    assert bar.get_width() == pytest.approx(10 / KILOMETRES_PER_DEGREE_AT_60_NORTH, rel=0.005)


def test_legend_lists_present_classes_with_or_without_hatching():
    cover = make_raster(np.where(generate_noise((50, 80)) > 0, 10, 40)).assign_attrs(
        flag_values=[10, 30, 40], flag_meanings="tree_cover grass crops"
    )
    expected = ["tree cover", "crops"]
    assert get_legend_labels(plot.maps(cover)) == expected
    assert get_legend_labels(plot.prediction(cover, applicable=cover > 10)) == expected


def test_large_raster_reads_only_decimated_cells():
    source = CountingArray((12_000, 12_000))
    figure = plot.maps(make_raster(da.from_array(source, 1000, name=False)))
    assert figure.axes[0].images[0].get_array().size <= 400**2
    assert 0 < sum(source.reads) <= 400**2


def test_unmodified_prediction_computes_only_decimated_cells(landscape):
    batch_sizes = CountingRegression.batch_sizes
    rasters, samples = landscape
    rasters = rasters[["vegetation"]]
    model = rasters.s2d.fit(samples, "carbon", "sda", b=0.3, estimator=CountingRegression())
    tiled = xr.Dataset({"vegetation": make_raster(np.tile(rasters["vegetation"], (10, 7)))})
    predicted = model.predict(tiled)
    expected = predicted.values[1::3, 1::3].ravel()

    batch_sizes.clear()
    assert_allclose(plot.numbers(plot.prediction(predicted))["Model"], expected, rtol=1e-6)
    decimated_count = sum(batch_sizes)

    # Arithmetic discards the map's cell sampler, so full tiles are predicted.
    batch_sizes.clear()
    assert_allclose(plot.numbers(plot.prediction(2 * predicted))["Model"], 2 * expected, rtol=1e-6)
    assert sum(batch_sizes) > 8 * decimated_count > 0


def test_outlier_maps_use_diverging_scale_centred_on_zero(landscape):
    rasters, samples = landscape
    soh = rasters[["vegetation"]].s2d.soh(samples, "carbon", 0.5, n_shuffles=1)
    images = [ax.images[0] for ax in plot.maps(rasters["vegetation"].s2d.sdo(b=0.5)).axes]
    scatters = [ax.collections[0] for ax in plot.patterns(soh).axes]
    for positive, negative in (images, scatters):
        red = positive.to_rgba(1e9)
        blue = negative.to_rgba(-1e9)
        assert red[0] > 2 * red[2]
        assert blue[2] > 2 * blue[0]
        assert min(*positive.to_rgba(0.0), *negative.to_rgba(0.0)) > 0.95
