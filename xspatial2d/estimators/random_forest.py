"""The random forest of the published methods, grown by a compiled kernel."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from xspatial2d.arrays import Array
from xspatial2d.estimators.trees import Forest, pack_sklearn_trees, pack_trees
from xspatial2d.kernels.forest import Trees
from xspatial2d.kernels.splits import sort_columns
from xspatial2d.kernels.tree_builder import grow_trees
from xspatial2d.runtime.cancellation import raise_if_cancelled

# Trees are grown in batches of about this many rows in all, which bounds the unused node capacity.
_BATCH_ROW_COUNT = 2**16
# A feature whose median exceeds its spread by this factor is centred, to keep float32 precision.
_MAX_MEDIAN_TO_SPREAD = 16


class RandomForest(RegressorMixin, BaseEstimator):
    """The default regressor of the published methods.

    It considers a third of the features at a split, and does not split nodes of 5 or fewer
    samples. Its accuracy does not depend on the unit or offset of a feature or of the response.

    Args:
        n_estimators: The number of trees.
        random_state: The seed.
    """

    forest_: Forest
    n_features_in_: int
    feature_names_in_: Array

    def __init__(self, n_estimators: int = 500, random_state: int | None = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    @classmethod
    def from_forest(cls, forest: Forest, feature_names: Sequence[str]) -> Self:
        """Return a fitted estimator that predicts with `forest`."""
        estimator = cls(len(forest.trees.roots))
        estimator.forest_ = forest
        estimator.n_features_in_ = len(feature_names)
        estimator.feature_names_in_ = np.array(feature_names, object)
        return estimator

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        feature_count = features.shape[1]
        offsets = _choose_feature_offsets(features)
        batches = _grow_batches(
            (features - offsets).astype(np.float32),
            response,
            tree_count=self.n_estimators,
            max_features=feature_count // 3,
            rng=np.random.default_rng(self.random_state),
        )

        packed_batches = []
        node_means = []
        decreases = np.zeros(feature_count)
        node_count = 0
        self.estimators_samples_: list[Array] = []
        for batch in batches:
            packed_batches.append(batch.pack_nodes(first_index=node_count))
            node_means.append(batch.nodes["mean"].copy())
            decreases += batch.sum_impurity_decreases(feature_count)
            node_count += len(batch.nodes)
            self.estimators_samples_.extend(batch.is_in_bag)

        trees = Trees(
            np.concatenate([packed.roots for packed in packed_batches]),
            np.concatenate([packed.nodes for packed in packed_batches]),
        )
        node_values = np.concatenate(node_means)[None]
        self.forest_ = Forest(trees=trees, node_values=node_values, feature_offsets=offsets)
        self.feature_importances_ = decreases / (decreases.sum() or 1)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.forest_.predict(validate_data(self, X, dtype=np.float64, reset=False))[:, 0]


FOREST_TYPES = (
    RandomForest,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesClassifier,
)


def is_forest(estimator: BaseEstimator) -> bool:
    """Whether `extract_forest` applies. A subclass may override `predict`, and does not count."""
    return type(estimator) in FOREST_TYPES


def extract_forest(estimator: BaseEstimator) -> Forest:
    """Return the trees of a fitted estimator of one of `FOREST_TYPES`."""
    if isinstance(estimator, RandomForest):
        return estimator.forest_
    trees, node_values = pack_sklearn_trees([tree.tree_ for tree in estimator.estimators_])
    offsets = np.zeros(estimator.n_features_in_)
    return Forest(trees=trees, node_values=node_values, feature_offsets=offsets)


def compute_out_of_bag_residuals(
    estimator: BaseEstimator, features: Array, response: Array
) -> Array | None:
    """Return each training sample's residual from the trees whose bootstrap excluded it.

    The result is None if a sample is in the bootstrap of every tree.
    """
    forest = extract_forest(estimator)
    totals = np.zeros(len(response))
    counts = np.zeros(len(response))
    leaves_by_tree = forest.find_leaves(features)
    for leaves, in_bag_rows in zip(leaves_by_tree, estimator.estimators_samples_, strict=True):
        weights = np.ones(len(response))
        weights[in_bag_rows] = 0
        totals += forest.node_values[0, leaves] * weights
        counts += weights
    return response - totals / counts if counts.all() else None


def compute_impurity_importances(
    features: Array,
    response: Array,
    *,
    tree_count: int,
    rng: np.random.Generator,
    max_features: int | None = None,
) -> Array:
    """Return each feature's total decrease in the sum of squares, in a new forest.

    By default a split considers the square root of the number of features.
    """
    feature_count = features.shape[1]
    batches = _grow_batches(
        features,
        response,
        tree_count=tree_count,
        max_features=max_features or int(np.sqrt(feature_count)),
        rng=rng,
    )
    return np.sum([batch.sum_impurity_decreases(feature_count) for batch in batches], axis=0)


class _TreeBatch(NamedTuple):
    """The builder's `nodes`, each tree's number of nodes, and a (tree, sample) bootstrap mask."""

    nodes: Array
    node_counts: Array
    is_in_bag: Array

    def pack_nodes(self, first_index: int) -> Trees:
        return pack_trees(
            node_counts=self.node_counts,
            features=self.nodes["variable"],
            thresholds=self.nodes["threshold"],
            left_children=self.nodes["left"],
            right_children=self.nodes["left"] + 1,
            first_index=first_index,
        )

    def sum_impurity_decreases(self, feature_count: int) -> Array:
        return np.bincount(self.nodes["variable"], self.nodes["impurity_decrease"], feature_count)


def _grow_batches(
    features: Array,
    response: Array,
    *,
    tree_count: int,
    max_features: int,
    rng: np.random.Generator,
) -> Iterator[_TreeBatch]:
    sorted_columns = sort_columns(features)
    response = np.array(response, np.float64)
    batch_size = max(1, _BATCH_ROW_COUNT // len(features))
    for start in range(0, tree_count, batch_size):
        raise_if_cancelled()
        draw_counts = np.zeros((min(batch_size, tree_count - start), len(features)), np.int16)
        nodes, offsets = grow_trees(
            sorted_columns, response, max(max_features, 1), rng, draw_counts
        )
        yield _TreeBatch(nodes, np.diff(offsets), draw_counts > 0)


def _choose_feature_offsets(features: Array) -> Array:
    """Return the median of each feature that is far from zero for its spread, and otherwise 0."""
    lower, median, upper = np.quantile(features, [0.1, 0.5, 0.9], axis=0)
    spread = np.where(upper > lower, upper - lower, np.ptp(features, axis=0))
    return np.where(np.abs(median) > _MAX_MEDIAN_TO_SPREAD * spread, median, 0)
