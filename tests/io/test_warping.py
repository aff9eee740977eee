"""Warning filters around GDAL's warper."""

import sys
import warnings

import numpy as np
import pytest

from tests.helpers import generate_noise, make_raster
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.io.warping import warp_layer
from xspatial2d.neighbourhood.grid import Tiling
from xspatial2d.raster.stack import build_raster_stack


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
def test_concurrent_warps_neither_warn_nor_change_filters():
    values = generate_noise((64, 64))
    stack = build_raster_stack(make_raster(values).to_dataset())
    metric = GridMetric.from_grid(stack.grid, None)
    warped = warp_layer(
        stack.planes["v"][0], metric, Tiling(grid_metric=metric, tile_shape=(4, 4)), "nearest"
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        expected_filters = list(warnings.filters)
        result = warped.compute(scheduler="threads", num_workers=8)
        assert warnings.filters == expected_filters
    np.testing.assert_array_equal(result, values)
