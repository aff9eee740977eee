"""Matched folds, test sets, and the verdict."""

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points
from tests.simulations import (
    compare_fold_and_map_errors,
    count_positive_verdicts,
    make_clustered_points,
    make_planted_response,
    make_scene,
    make_unrelated_response,
)


def compute_concordance(observed, predicted):
    """Return Lin's concordance correlation coefficient."""
    covariance = np.cov(observed, predicted, ddof=0)
    bias = observed.mean() - predicted.mean()
    return 2 * covariance[0, 1] / (covariance.trace() + bias**2)


@pytest.mark.parametrize("design", [make_random_points, make_clustered_points])
def test_matched_folds_estimate_map_error(design):
    error_ratio, distance_ratio = compare_fold_and_map_errors(design, range(10))
    assert error_ratio == pytest.approx(1, abs=0.15)
    assert distance_ratio == pytest.approx(1, abs=0.2)


def test_matched_folds_depend_on_mapped_area_and_keep_locations_together():
    source = make_scene(0)
    points = make_random_points(source.isel(x=slice(30)), 60)
    samples = pd.concat([points, points], ignore_index=True).assign(z=generate_noise(120))
    model = source.s2d.fit(samples, "z", b=0.2)
    sampled_area = shapely.box(*samples.total_bounds)
    full = model.cross_validate("matched", rasters=source)
    clipped = model.cross_validate("matched", rasters=source, area=sampled_area)
    masked = model.cross_validate("matched", rasters=source.where(source.x < 503_000))
    assert full.summary["distance"].iloc[0] > 2 * clipped.summary["distance"].iloc[0]
    assert masked.folds.map_distance == pytest.approx(clipped.folds.map_distance, rel=0.15)
    for validation in (full, clipped, model.cross_validate("random")):
        folds = validation.predictions["fold"]
        assert_array_equal(folds[:60], folds[60:])
        assert folds.value_counts().max() <= 60
    with pytest.raises(s2d.InputError, match="rasters=ds"):
        model.cross_validate("matched")


@pytest.mark.parametrize("method", ["auto", "sda"])
def test_verdict_false_positive_rate_on_unrelated_response(method):
    assert count_positive_verdicts(make_unrelated_response, range(20), method=method) <= 1


def test_verdict_power_on_planted_effect():
    assert count_positive_verdicts(make_planted_response, range(10)) >= 9


@pytest.mark.parametrize("options", [{}, {"method": "sda", "residuals": "kriging", "b": 1}])
def test_validate_scores_model_without_refitting(landscape, options):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples[:150], "carbon", transform="log", **options)
    test_samples = samples[150:].to_crs(4326)
    test_samples.loc[150, "carbon"] = np.nan
    with pytest.warns(UserWarning, match="1 with no response"):
        validation = model.validate(rasters, test_samples)

    usable_samples = test_samples[1:]
    observed = np.log(usable_samples["carbon"])
    table = validation.predictions
    assert table.index.equals(observed.index)
    predicted = model.predict(rasters, usable_samples).values
    assert_allclose(np.exp(table["model"]), predicted)
    assert_allclose(np.exp(table["baseline"]), model.baseline.predict(rasters, usable_samples))

    scores = validation.summary.loc["model"]
    assert scores["r2_pooled"] == pytest.approx(r2_score(observed, table["model"]))
    assert scores["error"] == pytest.approx(np.abs(predicted - usable_samples["carbon"]).mean())
    assert scores["concordance"] == pytest.approx(compute_concordance(observed, table["model"]))
    r2 = validation.summary["r2_pooled"]
    gains = validation.gains
    assert_allclose(gains["gain"], r2["model"] - r2[["baseline", "coordinates"]])
    assert gains["real"]["baseline"]
    assert (gains["lower"] < gains["gain"]).all()
    assert validation.evaluate().index.tolist() == ["model", "baseline", "coordinates"]
    with pytest.warns(UserWarning, match="10 of the 20 test samples lie where training"):
        model.validate(rasters, samples[140:160])
