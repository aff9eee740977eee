"""Outputs that are requested together share their work, and workers get only what they need."""

import pickle

import dask
import pytest
import xarray as xr

from xspatial2d.estimators.gp.posterior import Posterior
from xspatial2d.model.model import build_prediction_output
from xspatial2d.prediction.context import PredictionContext
from xspatial2d.prediction.predict import predict_outputs

LEVELS = [0.05, 0.95]


@pytest.fixture(scope="module")
def auto_model(landscape):
    rasters, samples = landscape
    return rasters.s2d.fit(samples, "carbon", b=0.3)


def test_map_and_interval_share_single_posterior_call_per_batch(auto_model, landscape, monkeypatch):
    rasters, _ = landscape
    batch_sizes = []
    predict_posterior = Posterior.predict

    def record_batch(posterior, inputs):
        batch_sizes.append(len(inputs))
        return predict_posterior(posterior, inputs)

    expected_map = auto_model.predict(rasters).compute()
    expected_interval = auto_model.predict(rasters, quantiles=LEVELS).compute()
    outputs = [
        build_prediction_output(auto_model),
        build_prediction_output(auto_model, quantiles=LEVELS),
    ]
    monkeypatch.setattr(Posterior, "predict", record_batch)
    lazy_results = predict_outputs(outputs, auto_model.samples, rasters, chunks=(50, 70))
    actual_map, actual_interval = dask.compute(*lazy_results)

    xr.testing.assert_identical(actual_map, expected_map)
    xr.testing.assert_identical(actual_interval, expected_interval)
    assert len(batch_sizes) > 1
    assert sum(batch_sizes) == expected_map.size


def test_pickled_predictor_of_mean_omits_inverse_cholesky(auto_model, landscape):
    rasters, _ = landscape
    context = PredictionContext.from_rasters(
        rasters, auto_model.samples, auto_model.fitted.features
    )

    def pickle_predictor(**options):
        request = build_prediction_output(auto_model, **options).request
        return pickle.dumps(context.build_tile_predictor([request]))

    factor_bytes = auto_model.fitted.gaussian_process.posterior.inverse_cholesky.tobytes()
    assert factor_bytes in pickle_predictor(quantiles=LEVELS)
    assert len(pickle_predictor(statistic="mean")) < len(factor_bytes)
