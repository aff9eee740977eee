"""A decimated map predicts only the cells that it keeps."""

import dask.array as da
import numpy as np
import xarray as xr
from sklearn.linear_model import LinearRegression

from xspatial2d.prediction.decimation import decimate_map
from xspatial2d.prediction.tile_predictor import TilePredictor


def test_decimated_map_equals_slice_and_does_not_pickle_model(landscape, monkeypatch):
    rasters, samples = landscape
    samples = samples.assign(depth=np.linspace(0, 1, len(samples)))
    model = rasters.s2d.fit(
        samples, "carbon", b=0.3, method="sda", estimator=LinearRegression(), columns="depth"
    )
    lazy_map = model.predict(rasters, at={"depth": [0.2, 0.8]})
    slices = {"y": slice(2, None, 5), "x": slice(1, None, 7)}
    pickled_predictors = []

    def record_pickling(predictor):
        pickled_predictors.append(predictor)
        return vars(predictor)

    # Dask pickles the arguments of `map_blocks` to hash them, which is slow for a large model.
    monkeypatch.setattr(TilePredictor, "__getstate__", record_pickling)
    decimated = decimate_map(lazy_map, slices)

    assert not pickled_predictors
    assert isinstance(decimated.data, da.Array)
    xr.testing.assert_allclose(decimated, lazy_map.isel(slices))
