"""The relevance of each feature, from a small random forest."""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.random_forest import compute_impurity_importances
from xspatial2d.estimators.subsampling import subsample_rows

MAX_IMPORTANCE_SAMPLES = 5000
_MAX_SPLIT_FEATURES = 100
# Beyond this many samples, the number of trees falls in proportion.
_FULL_FOREST_SAMPLES = 1000


def estimate_importances(
    features: Array, targets: Array, *, random_state: int, tree_count: int = 100
) -> Array:
    """Return each feature's share of the impurity decrease for the (sample, output) `targets`.

    The trees are divided among the outputs in proportion to their variances.
    """
    rng = np.random.default_rng(random_state)
    rows = subsample_rows(np.arange(len(features)), max_count=MAX_IMPORTANCE_SAMPLES, rng=rng)
    feature_count = features.shape[1]
    max_features = int(np.clip(feature_count // 3, 1, _MAX_SPLIT_FEATURES))
    standardised = standardise_targets(targets[rows])
    trees_per_output = tree_count * min(1, _FULL_FOREST_SAMPLES / len(rows)) / targets.shape[1]

    decreases = np.zeros(feature_count)
    for output in standardised.T:
        output_tree_count = int(np.ceil(trees_per_output * output.var() - 1e-9))
        if output_tree_count:
            output_decreases = compute_impurity_importances(
                features[rows],
                output,
                tree_count=output_tree_count,
                rng=rng,
                max_features=max_features,
            )
            decreases += output_decreases / output_tree_count
    return decreases / (decreases.sum() or 1)


def compute_pooled_sd(targets: Array) -> float:
    """Return the root of the mean variance of the columns of (sample, output) `targets`."""
    return float(np.sqrt(targets.var(axis=0).mean()))


def standardise_targets(targets: Array) -> Array:
    """Centre each column of `targets`, and divide all by their pooled SD."""
    return (targets - targets.mean(axis=0)) / (compute_pooled_sd(targets) or 1)
