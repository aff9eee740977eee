"""scikit-learn's gradient boosters, evaluated by the compiled kernel for trees."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor

from xspatial2d.arrays import Array
from xspatial2d.estimators.trees import pack_sklearn_trees, pack_trees
from xspatial2d.kernels.forest import Trees, rank_by_thresholds, split_into_blocks, sum_leaf_values


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostedTrees:
    """An `intercept` plus the sum of the `leaf_values` that a sample reaches.

    With `thresholds`, the trees split on each value's rank among its feature's thresholds.
    """

    trees: Trees
    leaf_values: Array
    intercept: float
    thresholds: list[Array] | None = None

    def predict(self, features: Array) -> Array:
        """Return (sample, 1)."""
        columns = features.T
        if self.thresholds is not None:
            pairs = zip(self.thresholds, columns, strict=True)
            columns = np.array([rank_by_thresholds(*pair) for pair in pairs])
        blocks, keys = split_into_blocks(columns)
        totals = sum_leaf_values(self.trees, self.leaf_values, self.intercept, blocks, keys)
        return totals.reshape(-1, 1)[: len(features)]


def extract_boosted_trees(estimator: BaseEstimator) -> BoostedTrees | None:
    """Return the trees of a fitted booster, or None for any other estimator.

    A booster may also have a link function or an initial model, so the caller must compare the
    result's predictions with the estimator's.
    """
    if type(estimator) is GradientBoostingRegressor:
        trees, node_values = pack_sklearn_trees(
            [tree.tree_ for tree in estimator.estimators_[:, 0]]
        )
        return BoostedTrees(
            trees=trees,
            leaf_values=estimator.learning_rate * node_values[0],
            intercept=float(np.ravel(getattr(estimator.init_, "constant_", 0))[0]),
        )
    if type(estimator) is HistGradientBoostingRegressor and hasattr(estimator, "_predictors"):
        return _extract_histogram_trees(estimator)
    return None


def _extract_histogram_trees(estimator: HistGradientBoostingRegressor) -> BoostedTrees:
    nodes_by_tree = [predictor.nodes for (predictor,) in estimator._predictors]
    nodes = np.concatenate(nodes_by_tree)
    # This booster compares in float64 and the kernel in float32, where ranks are still exact.
    threshold_ranks = np.zeros(len(nodes))
    thresholds = []
    for feature in range(estimator.n_features_in_):
        splits_on_feature = nodes["feature_idx"] == feature
        feature_thresholds, ranks = np.unique(
            nodes["num_threshold"][splits_on_feature], return_inverse=True
        )
        threshold_ranks[splits_on_feature] = ranks
        thresholds.append(feature_thresholds)
    trees = pack_trees(
        node_counts=np.array([len(tree_nodes) for tree_nodes in nodes_by_tree]),
        features=nodes["feature_idx"],
        thresholds=threshold_ranks,
        left_children=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
        right_children=nodes["right"].astype(int),
    )
    return BoostedTrees(
        trees=trees,
        leaf_values=nodes["value"].copy(),
        intercept=estimator._baseline_prediction.item(),
        thresholds=thresholds,
    )
