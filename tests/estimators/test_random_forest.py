"""The default forest, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from tests.helpers import make_sklearn_forest
from xspatial2d.estimators.random_forest import compute_impurity_importances
from xspatial2d.kernels.splits import sort_columns
from xspatial2d.kernels.tree_builder import grow_trees


def predict_tree(nodes, feature_values):
    node = nodes[0]
    while node["left"] >= 0:
        if feature_values[node["variable"]] > node["threshold"]:
            node = nodes[node["left"] + 1]
        else:
            node = nodes[node["left"]]
    return node["mean"]


@pytest.mark.parametrize("row_count", [7, 200, 5000])
def test_tree_on_all_features_has_same_leaves_as_sklearn(row_count):
    rng = np.random.default_rng(row_count)
    features = np.column_stack([rng.normal(size=(row_count, 3)), rng.integers(4, size=row_count)])
    features = features.astype("f4")
    response = features[:, 0] * features[:, 3] + rng.normal(size=row_count)
    bootstrap_counts = np.zeros((1, row_count), np.int16)
    nodes, _ = grow_trees(
        sort_columns(features), response, max_features=4, rng=rng, bootstrap_counts=bootstrap_counts
    )
    assert bootstrap_counts.sum() == row_count

    sample_weight = bootstrap_counts[0]
    reference = DecisionTreeRegressor(min_samples_split=6).fit(features, response, sample_weight)
    in_bag_features = features[sample_weight > 0][:200]
    actual = [predict_tree(nodes, row) for row in in_bag_features]
    assert_allclose(actual, reference.predict(in_bag_features), atol=1e-12)


def test_forest_differs_from_sklearn_no_more_than_between_seeds(landscape):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples, "carbon", method="sda", b=[0.3, 1], tau=[0.5, 0.9])
    splits = [(np.arange(200), np.arange(200, 300))]
    actual = model.cross_validate(splits).predictions["model"]
    estimators = {
        f"seed{seed}": make_sklearn_forest(500).set_params(random_state=seed) for seed in (0, 1)
    }
    references = model.cross_validate(splits, estimators=estimators).predictions
    sd_between_seeds = np.std(references["seed0"] - references["seed1"])
    differences = actual - references["seed0"]
    assert 0 < np.std(differences) < 1.3 * sd_between_seeds
    assert abs(np.mean(differences)) < 0.5 * sd_between_seeds


@pytest.mark.parametrize("row_count", [60, 3000])
def test_impurity_importances_agree_with_sklearn(row_count):
    rng = np.random.default_rng(0)
    features = np.hstack([rng.normal(size=(row_count, 7)), rng.integers(3, size=(row_count, 2))])
    signal = 2 * features[:, 0] + features[:, 1] ** 2 + features[:, 8]
    response = signal + rng.normal(size=row_count)
    tree_count = 40_000 // row_count + 100
    forest = RandomForestRegressor(
        tree_count, max_features="sqrt", min_samples_split=6, random_state=0
    ).fit(features, response)
    expected = sum(tree.tree_.compute_feature_importances(normalize=False) for tree in forest)
    actual = compute_impurity_importances(features, response, tree_count=tree_count, rng=rng)
    assert_allclose(actual / row_count, expected, atol=0.02 * expected.sum())
