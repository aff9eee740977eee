import numpy as np
import pytest

from xspatial2d.stats.metrics import (
    compute_classification_metrics,
    compute_r_squared,
    compute_regression_metrics,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_inner_loop_r_squared_matches_reported_metrics():
    rng = np.random.default_rng(0)
    observed, predicted = rng.normal(size=(2, 50, 1))
    regression = compute_regression_metrics(observed, predicted)
    assert compute_r_squared(observed, predicted) == pytest.approx(regression["r2"], rel=1e-12)

    indicators = np.eye(4)[rng.integers(3, size=50)]  # the last class is absent
    probabilities = rng.dirichlet(np.ones(4), 50)
    brier_skill = compute_classification_metrics(indicators, probabilities)["r2"]
    assert compute_r_squared(indicators, probabilities) == pytest.approx(brier_skill, rel=1e-12)


@pytest.mark.parametrize("sample_count", [1, 5])
def test_constant_response_has_nan_r_squared(sample_count):
    scores = compute_regression_metrics(np.ones(sample_count), np.full(sample_count, 3.0))
    assert scores == pytest.approx({"r2": np.nan, "rmse": 2, "mae": 2}, nan_ok=True)


@pytest.mark.parametrize("sample_count", [1, 5])
def test_single_class_has_nan_r_squared_and_auc(sample_count):
    indicators = np.tile([0.0, 1.0], (sample_count, 1))
    probabilities = np.tile([0.2, 0.8], (sample_count, 1))
    expected = {"r2": np.nan, "accuracy": 1, "brier": 0.04, "log_loss": -np.log(0.8), "auc": np.nan}
    scores = compute_classification_metrics(indicators, probabilities)
    assert scores == pytest.approx(expected, nan_ok=True)


def test_probabilities_with_rounding_error_are_accepted():
    probabilities = np.array([[1 + 1e-7, 0], [0.25, 0.75 - 1e-7]])
    scores = compute_classification_metrics(np.eye(2), probabilities)
    assert scores["brier"] == pytest.approx(0.25**2 / 2, abs=1e-6)


def test_nan_predictions_give_nan_scores():
    predicted = np.array([[np.nan, np.nan], [0.5, 0.5]])
    regression = compute_regression_metrics(np.arange(2.0), predicted[:, 0])
    classification = compute_classification_metrics(np.eye(2), predicted)
    assert np.isnan([*regression.values(), *classification.values()]).all()
