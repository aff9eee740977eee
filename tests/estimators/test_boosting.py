"""Gradient boosting models, which the compiled tree kernel predicts where it can."""

import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression


@pytest.mark.parametrize(
    ("booster", "is_compiled"),
    [
        (GradientBoostingRegressor(loss="huber"), True),
        (HistGradientBoostingRegressor(min_samples_leaf=3), True),
        (HistGradientBoostingRegressor(loss="poisson"), False),
        (GradientBoostingRegressor(init=LinearRegression()), False),
    ],
)
def test_booster_map_equals_sklearn_predictions(landscape, booster, is_compiled, monkeypatch):
    rasters, samples = landscape
    rasters = rasters.astype("f8").assign(flat=rasters["moisture"] * 0) / 3
    model = rasters.s2d.fit(samples, "carbon", method="sda", b=0.2, estimator=booster).baseline
    expected = model.estimator.predict(rasters.to_dataframe()[list(rasters)])
    lazy_map = model.predict(rasters)
    if is_compiled:
        monkeypatch.delattr(type(booster), "predict")
    assert_allclose(lazy_map.values.ravel(), expected, rtol=0 if is_compiled else 1e-12)
