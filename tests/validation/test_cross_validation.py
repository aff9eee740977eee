"""Folds, scores and the absence of leakage in cross-validation."""

import os
import time
from pathlib import Path

import geopandas as gpd
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_predict

import xspatial2d as s2d
from tests import oracle
from tests.helpers import (
    generate_noise,
    make_heavy_tailed_rasters,
    make_points,
    make_random_points,
    make_raster,
    make_sklearn_forest,
)


class ProcessRecordingRegression(LinearRegression):
    """Creates a file in `directory`, named by the process id, in each process that fits it.

    A fit sleeps for `delay` seconds if it is the first, which makes the remaining ones seem slow.
    """

    def __init__(self, directory, delay=0.0):
        super().__init__()
        self.directory = directory
        self.delay = delay

    def fit(self, X, y):
        if not os.listdir(self.directory):
            time.sleep(self.delay)
        Path(self.directory, str(os.getpid())).touch()
        return super().fit(X, y)


@pytest.fixture(scope="module")
def linear_model(landscape):
    rasters, samples = landscape
    return rasters.s2d.fit(
        samples, "carbon", method="sda", b=[0.3, 1], estimator=LinearRegression()
    )


def test_spatial_folds_keep_blocks_together_and_have_similar_sizes():
    coordinates = np.random.default_rng(0).uniform(4e5, 5e5, (2, 600)).T
    coordinates[1] = coordinates[0]
    x, y = coordinates.T
    splitter = s2d.SpatialBlockKFold(make_points(x, y), 15, buffer=4)
    blocks = (x - x.min()) // 15_000 * 100 + (y - y.min()) // 15_000
    assert pd.Series(splitter.folds).groupby(blocks).nunique().max() == 1
    assert np.ptp(np.bincount(splitter.folds)) <= 10
    for train_rows, test_rows in splitter.split(x):
        distances = cdist(coordinates, coordinates[test_rows]).min(axis=1)
        assert_array_equal(train_rows, np.flatnonzero(distances >= 4000))
    order = np.random.default_rng(1).permutation(600)
    shuffled_splitter = s2d.SpatialBlockKFold(make_points(x[order], y[order]), 15)
    assert_array_equal(shuffled_splitter.folds, splitter.folds[order])


def test_blocks_are_square_in_metres_across_antimeridian():
    x, y = np.random.default_rng(0).uniform([178, 59], [182, 61], (3000, 2)).T
    blocks = s2d.SpatialBlockKFold(make_points((x + 180) % 360 - 180, y, 4326), 50).blocks
    distances = oracle.compute_haversine(x[:, None], y[:, None], x, y)
    max_distance_in_block = distances[blocks[:, None] == blocks].max()
    assert 60_000 < max_distance_in_block < 50_000 * 2**0.5 * 1.001
    assert blocks.max() + 1 == 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_size": 10}, r"only 2, too few for 5 folds.*block_size"),
        ({"buffer": 50}, "leaves a fold with no samples"),
        ({"folds": "blocks"}, "folds=.blocks. is unknown"),
        ({"folds": [0, 1]}, "each of the 300 samples a label"),
        ({"folds": np.zeros(300)}, "at least two folds"),
        ({"folds": [(np.arange(200), np.arange(100, 300))]}, "tests samples that it trains on"),
        ({"estimators": {"fold": LinearRegression()}}, "two columns 'fold'"),
    ],
)
def test_invalid_validation_arguments_raise(linear_model, options, message):
    with pytest.raises(s2d.InputError, match=message):
        linear_model.cross_validate(**options)


def test_predictions_and_scores_equal_sklearn(linear_model, landscape):
    rasters, samples = landscape
    splitter = KFold(4, shuffle=True, random_state=3)
    validation = linear_model.cross_validate(splitter)
    predictions = validation.predictions
    cell_features = rasters.s2d.fda(samples).s2d.to_frame().astype(float)
    coordinates_km = samples.get_coordinates() / 1000
    reference_tables = {
        "baseline": cell_features,
        "coordinates": cell_features.join(coordinates_km),
    }
    for name, table in reference_tables.items():
        expected = cross_val_predict(LinearRegression(), table, samples.carbon, cv=splitter)
        assert_allclose(predictions[name], expected)
    assert isinstance(predictions, gpd.GeoDataFrame)
    assert predictions.crs == 32750
    model_names = ["model", "baseline", "coordinates"]
    assert list(predictions) == ["observed", "fold", *model_names, *rasters, "geometry"]

    summary = validation.summary.loc["model"]
    scorers = {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    for name, scorer in scorers.items():
        scores = [scorer(fold.observed, fold.model) for _, fold in predictions.groupby("fold")]
        assert_allclose(validation.by_fold.query("model == 'model'")[name], scores)
        pooled_score = scorer(samples.carbon, predictions.model)
        expected = [np.mean(scores), np.std(scores, ddof=1), pooled_score]
        assert_allclose(summary[[name, f"{name}_sd", f"{name}_pooled"]], expected)

    nearest_distances = [
        cdist(coordinates_km.iloc[test_rows], coordinates_km.iloc[train_rows]).min(axis=1)
        for train_rows, test_rows in splitter.split(coordinates_km)
    ]
    assert_allclose(summary["distance"], np.median(np.concatenate(nearest_distances)))
    assert summary["folds_better"] == 4
    assert "Neighbourhoods help" in repr(validation)


def test_all_forms_of_folds_skip_unusable_samples(landscape):
    rasters, samples = landscape
    samples = samples.assign(carbon=samples.carbon.where(samples.index != 5))
    with pytest.warns(UserWarning, match="left out"):
        model = rasters.s2d.fit(samples, "carbon", method="sda", b=1, estimator=LinearRegression())
    splitter = s2d.SpatialBlockKFold(samples, 2)
    expected = model.cross_validate(splitter).predictions
    usable_folds = np.delete(splitter.folds, 5)
    assert_array_equal(expected.fold, usable_folds)
    for folds in (splitter.folds, pd.Series(splitter.folds)[::-1], splitter.split(), usable_folds):
        assert_array_equal(model.cross_validate(folds).predictions.model, expected.model)
    assert len(model.cross_validate(GroupKFold(3)).by_fold) == 9
    assert len(model.cross_validate(ShuffleSplit(2, test_size=200)).predictions) == 400
    text_labels = np.resize(["a", "b"], len(samples))
    assert set(model.cross_validate(text_labels).by_fold.fold) == {"a", "b"}


def test_several_estimators_share_folds(linear_model):
    estimators = {"linear": LinearRegression(), "forest": make_sklearn_forest(10)}
    validation = linear_model.cross_validate("random", estimators=estimators)
    suffixes = ["", "_baseline", "_coordinates"]
    expected_names = [name + suffix for name in estimators for suffix in suffixes]
    assert list(validation.summary.index) == expected_names
    expected = linear_model.cross_validate("random").predictions.model
    assert_array_equal(validation.predictions.linear, expected)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core starts no worker process")
def test_slow_estimators_run_in_worker_processes_with_identical_scores(
    linear_model, tmp_path_factory
):
    def run_validation(delay):
        directory = tmp_path_factory.mktemp("process_ids")
        estimators = {
            "linear": ProcessRecordingRegression(directory, delay),
            "forest": make_sklearn_forest(10),
        }
        summary = linear_model.cross_validate("random", estimators=estimators).summary
        return summary, {int(path.name) for path in directory.iterdir()}

    expected, _ = run_validation(delay=0)
    # 29 fits remain after the first, so they seem to need 9 s, which justifies starting workers.
    actual, process_ids = run_validation(delay=0.3)
    assert process_ids - {os.getpid()}
    assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sda", "estimator": LinearRegression()},
        {
            "method": "sdo",
            "estimator": make_sklearn_forest(),
            "selector": s2d.StabilitySelector(n_draws=6, n_trees=10),
        },
    ],
)
def test_test_fold_response_does_not_leak_into_its_predictions(landscape, options):
    rasters, samples = landscape

    def predict_held_out(table):
        model = rasters.s2d.fit(table, "carbon", b=[0.5, 1], trim=2, residuals="kriging", **options)
        return model.cross_validate().predictions

    original = predict_held_out(samples)
    is_perturbed = original.fold == 2
    perturbed_response = samples.carbon.mask(is_perturbed, 9 + 4 * generate_noise(300))
    perturbed = predict_held_out(samples.assign(carbon=perturbed_response))
    for name in ("model", "baseline", "coordinates"):
        assert_array_equal(perturbed.loc[is_perturbed, name], original.loc[is_perturbed, name])
        assert (perturbed.loc[~is_perturbed, name] != original.loc[~is_perturbed, name]).any()


def test_noise_has_negative_r2_unlike_with_selection_before_split():
    rasters = xr.Dataset(
        {f"c{seed}": make_raster(generate_noise((80, 90), seed)) for seed in range(12)}
    )
    samples = make_random_points(rasters, 80).assign(z=generate_noise(80, 99))
    model = rasters.s2d.fit(
        samples,
        "z",
        method="sda",
        b=[0.2, 0.3, 0.5],
        selector=s2d.CorrelationSelector(max_vif=1.3),
        estimator=LinearRegression(),
        first_dimension=None,
    )
    validation = model.cross_validate("random")
    assert len(model.candidates) == 396
    assert validation.summary.r2_pooled["model"] < 0
    leaked_predictions = cross_val_predict(
        LinearRegression(), model.table[model.selected.index], samples.z, cv=validation.folds.splits
    )
    assert metrics.r2_score(samples.z, leaked_predictions) > 0


def test_planted_outlier_effect_is_selected_and_shown_by_diagnostics():
    rasters = make_heavy_tailed_rasters((120, 150))
    samples = make_random_points(rasters, 300)
    neighbourhoods = [
        oracle.get_neighbourhood(rasters.b, point.x, point.y, 0.6, "km")
        for point in samples.geometry
    ]
    negative_strengths = [oracle.compute_strengths(values)[1] for values in neighbourhoods]
    samples["z"] = negative_strengths + generate_noise(300)
    selector = s2d.StabilitySelector(n_draws=15, n_trees=40)
    model = rasters.s2d.fit(
        samples, "z", "sdo", b=[0.3, 0.6, 1.2], selector=selector, estimator=make_sklearn_forest(50)
    )
    labels = model.selected.loc["b_n_b0.6", ["covariate", "b", "sign", "frequency"]]
    assert labels.tolist() == ["b", 0.6, "negative", 1]
    assert model.importance().index[0] == "b_n_b0.6"
    summary = model.cross_validate().summary
    assert summary.folds_better["model"] == 5
    assert summary.r2["model"] > summary.r2["coordinates"] + 0.4
    assert model.range_sensitivity().r2.idxmax() == 0.6
    curve = model.partial_dependence().query("name == 'b_n_b0.6'")
    assert curve.effect.corr(curve.value) > 0.95
    assert set(curve.sign) == {"negative"}


def test_sensitivities_equal_separate_validations(linear_model, landscape):
    rasters, samples = landscape
    expected = linear_model.cross_validate(block_size=3).summary
    assert_frame_equal(linear_model.block_sensitivity([1, 3]).loc[3], expected)
    single_range_model = rasters.s2d.fit(
        samples, "carbon", method="sda", b=0.3, estimator=LinearRegression()
    )
    expected = single_range_model.cross_validate("random").summary.r2[["model", "baseline"]]
    actual = linear_model.range_sensitivity("random").loc[0.3, ["r2", "r2_baseline"]]
    assert_allclose(actual, expected)


def test_partial_dependence_of_linear_model_has_its_slopes(linear_model):
    regression = linear_model.estimator
    slopes = dict(zip(regression.feature_names_in_, regression.coef_, strict=True))
    for name, curve in linear_model.partial_dependence().groupby("name"):
        assert_allclose(np.diff(curve.effect) / np.diff(curve.value), slopes[name], rtol=1e-6)
