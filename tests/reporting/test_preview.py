"""Maps at the resolution of a figure."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.helpers import make_smooth_field
from xspatial2d.prediction.decimation import MAX_FIGURE_CELLS
from xspatial2d.reporting.preview import compute_preview


@pytest.fixture(scope="module")
def neighbourhood_model(rasters, samples):
    """A model without cell features, so all its features are defined on nodata cells too."""
    return rasters.s2d.fit(
        samples,
        "a_value",
        method="sda",
        b=2,
        tau=0.5,
        first_dimension=None,
        estimator=LinearRegression(),
    )


def make_rasters_with_nodata(shape):
    layer = make_smooth_field(0, 3, shape)
    layer[10:30, 10:30] = np.nan
    return xr.Dataset({"a": layer})


def test_preview_is_nan_on_nodata(neighbourhood_model):
    rasters = make_rasters_with_nodata((40, 50))
    preview = compute_preview(neighbourhood_model, rasters, area=None, at=None)
    assert_array_equal(preview["prediction"].isnull(), rasters["a"].isnull())


def test_decimated_figure_omits_nodata(neighbourhood_model):
    rasters = make_rasters_with_nodata((40, 3 * MAX_FIGURE_CELLS))
    plotted = s2d.plot.numbers(s2d.plot.prediction(neighbourhood_model.predict(rasters)))
    assert len(plotted) == rasters["a"][1::3, 1::3].count()
