"""The predictive distributions of the published methods: quantiles and the mean."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression

from tests import oracle
from tests.helpers import forbid_computing, make_centre_points, make_sklearn_forest
from xspatial2d.estimators.forest import ForestPredictor
from xspatial2d.estimators.outputs import Prediction, Quantiles, TransformedMean
from xspatial2d.estimators.random_forest import extract_forest
from xspatial2d.samples.transforms import TRANSFORMS
from xspatial2d.serialization.checks import check_trees

LEVELS = (0.93, 0.0, 0.31, 1.0)


def predict_output(predictor, features, output):
    return predictor.predict(features, np.zeros((len(features), 3)), output)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    feature_count=st.integers(1, 6),
    row_count=st.sampled_from([2, 40, 1500]),
    cell_count=st.integers(1, 1200),
    forest_type=st.sampled_from([RandomForestRegressor, ExtraTreesRegressor]),
    max_leaves=st.sampled_from([None, 9]),
)
def test_compiled_forest_equals_sklearn_exactly(
    *, seed, feature_count, row_count, cell_count, forest_type, max_leaves
):
    rng = np.random.default_rng(seed)
    # Halves put many cells exactly on a threshold, and the last column needs float32's rounding.
    table = pd.DataFrame(rng.integers(-9, 9, (row_count, feature_count)), dtype=float)
    cells = rng.integers(-20, 20, (cell_count, feature_count)) / 2
    table[feature_count - 1] = 1 + rng.normal(0, 3e-6, row_count)
    cells[:, -1] = 1 + rng.normal(0, 3e-6, cell_count)
    cells[::100, -1] = -1e30  # compared with this, the others differ only in their last digits
    response = rng.normal(size=row_count)
    tree_count = (7, 32, 70)[seed % 3]
    estimator = forest_type(tree_count, max_leaf_nodes=max_leaves, random_state=seed)
    estimator.fit(table, response)
    predictor = ForestPredictor(
        forest=extract_forest(estimator),
        training_features=table.to_numpy(),
        training_response=response,
    )
    check_trees(predictor.forest.trees, feature_count)
    predicted = predict_output(predictor, cells, Prediction())
    assert_array_equal(predicted[:, 0], estimator.predict(cells))

    cells = np.repeat(cells[:50], 2, axis=0)
    weights = oracle.compute_leaf_weights(estimator, table, cells)
    order = np.argsort(response)
    cumulative_weights = weights[:, order].cumsum(axis=1)
    ranks = [(cumulative_weights > max(level - 1e-9, 0)).argmax(axis=1) for level in LEVELS]
    quantiles = predict_output(predictor, cells, Quantiles(LEVELS))
    assert_array_equal(quantiles.T, response[order][ranks])
    log_means = predict_output(predictor, cells, TransformedMean(TRANSFORMS["log"]))
    assert_allclose(np.exp(log_means[:, 0]), weights @ np.exp(response))


def test_zinc_intervals_cover_and_mean_is_unbiased(zinc):
    rasters, samples = zinc
    rasters = rasters.drop_vars("Mine")
    model = rasters.s2d.fit(samples, "Zn", "sda", b=[1, 3, 5, 7, 9], transform="log")
    estimators = {"forest": model.estimator, "linear": LinearRegression()}
    summary = model.cross_validate(estimators=estimators).summary
    assert summary.coverage.between(0.85, 0.95).all()
    assert (summary.bias_of_mean.abs() < 0.1 * samples.Zn.mean()).all()
    assert (summary.bias < -0.15 * samples.Zn.mean()).all()


@pytest.mark.parametrize("residuals", [None, "kriging"])
@pytest.mark.parametrize("estimator", [make_sklearn_forest(), LinearRegression()])
def test_quantiles_are_monotonic_and_maps_equal_point_predictions(landscape, estimator, residuals):
    rasters, samples = landscape
    model = rasters.s2d.fit(
        samples, "carbon", "sda", b=1, transform="log", estimator=estimator, residuals=residuals
    )
    centres = make_centre_points(rasters)[::7]

    def compute_checked_map(**options):
        with forbid_computing():
            lazy_map = model.predict(rasters, chunks=(37, 50), **options)
        chunked_map = lazy_map.compute()
        assert_array_equal(chunked_map, model.predict(rasters, **options))
        at_centres = model.predict(rasters, centres, **options)
        assert_allclose(chunked_map.stack(cell=("y", "x"))[..., ::7], at_centres, rtol=1e-9)
        return chunked_map

    assert compute_checked_map(statistic="mean").name == "carbon_mean"
    quantiles = compute_checked_map(quantiles=[0.95, 0.05, 0.5])
    assert quantiles.dims == ("quantile", "y", "x")
    assert (quantiles.sortby("quantile").diff("quantile") >= 0).all()
