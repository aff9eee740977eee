"""Decision trees as plain arrays, for the compiled traversal kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.forest import (
    NODE_DTYPE,
    Trees,
    find_leaves,
    split_into_blocks,
    sum_leaf_values,
)


class SklearnTree(Protocol):
    """The `tree_` of a fitted scikit-learn decision tree."""

    node_count: int
    feature: Array
    threshold: Array
    children_left: Array
    children_right: Array
    value: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest:
    """Trees whose prediction is the mean of the leaves that a sample reaches.

    Attributes:
        trees: The roots and the nodes of all the trees.
        node_values: (output, node): the mean response, or each class's frequency.
        feature_offsets: (feature,), subtracted first, because the trees compare in float32.
    """

    trees: Trees
    node_values: Array
    feature_offsets: Array

    def predict(self, features: Array) -> Array:
        """Return (sample, output)."""
        blocks, keys = self.split_features(features)
        totals = [
            sum_leaf_values(self.trees, values, 0.0, blocks, keys).ravel()[: len(features)]
            for values in self.node_values
        ]
        return np.transpose(totals) / len(self.trees.roots)

    def find_leaves(self, features: Array) -> Array:
        """Return (tree, sample): the index of the leaf that each sample reaches."""
        return find_leaves(self.trees, *self.split_features(features))[:, : len(features)]

    def split_features(self, features: Array) -> tuple[Array, Array]:
        """Return `features` as the blocks and sort keys that the kernels take."""
        expected_count = len(self.feature_offsets)
        if features.shape[1] != expected_count:
            raise ValueError(f"the forest has {expected_count} features, not {features.shape[1]}")
        if self.feature_offsets.any():
            return split_into_blocks(features.T - self.feature_offsets[:, None])
        return split_into_blocks(features.T)


def pack_trees(
    *,
    node_counts: Array,
    features: Array,
    thresholds: Array,
    left_children: Array,
    right_children: Array,
    first_index: int = 0,
) -> Trees:
    """Pack the concatenated nodes of several trees into the kernel's layout.

    Children are numbered within their tree, and a leaf has a negative left child. In the result,
    nodes are numbered from `first_index`, and a reference to a leaf is its bitwise complement.
    """
    root_indices = np.cumsum(node_counts) - node_counts
    indices = np.arange(len(left_children)) + first_index
    references = np.where(left_children < 0, ~indices, indices).astype(np.int32)
    node_roots = np.repeat(root_indices, node_counts)

    nodes = np.empty(len(left_children), NODE_DTYPE)
    nodes["variable"] = features
    nodes["left"] = references[node_roots + left_children]
    nodes["right"] = references[node_roots + right_children]
    # Rounding a threshold down sends every float32 value the same way as the exact one does.
    rounded = thresholds.astype(np.float32)
    nodes["threshold"] = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
    return Trees(references[root_indices], nodes)


def pack_sklearn_trees(sklearn_trees: Sequence[SklearnTree]) -> tuple[Trees, Array]:
    """Return the packed trees, and their (output, node) values."""
    trees = pack_trees(
        node_counts=np.array([tree.node_count for tree in sklearn_trees]),
        features=np.concatenate([tree.feature for tree in sklearn_trees]),
        thresholds=np.concatenate([tree.threshold for tree in sklearn_trees]),
        left_children=np.concatenate([tree.children_left for tree in sklearn_trees]),
        right_children=np.concatenate([tree.children_right for tree in sklearn_trees]),
    )
    values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in sklearn_trees])
    return trees, np.ascontiguousarray(values.T)
