"""The regression trees of a random forest (Breiman 2001), grown from presorted columns."""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.splits import (
    WEIGHT,
    SortedColumns,
    Workspace,
    centre_response,
    create_workspace,
    find_best_split,
    partition_rows,
)

# A node with fewer distinct rows is a leaf.
MIN_SPLIT = 6

BUILDER_NODE_DTYPE = np.dtype(
    [
        ("threshold", "f8"),
        ("mean", "f8"),  # of the response
        ("impurity_decrease", "f8"),  # the split's impurity decrease
        ("variable", "i4"),  # the split's feature
        ("left", "i4"),  # the index within the tree, or −1 in a leaf; the right child follows it
    ]
)


@kernel
def grow_trees(
    features: SortedColumns,
    response: Array,
    max_features: int,
    rng: np.random.Generator,
    bootstrap_counts: Array,
) -> tuple[Array, Array]:
    """Grow one tree, depth first, for each row of `bootstrap_counts`.

    Args:
        features: The training features.
        response: (row,).
        max_features: The number of random features that a split compares. If none of them can
            split the node, more are drawn.
        rng: Draws the bootstrap samples and the features.
        bootstrap_counts: (tree, row), zeros. Receives the number of times each row was drawn.

    Returns:
        The nodes of all trees, of `BUILDER_NODE_DTYPE`, and the trees' offsets, (tree + 1,).
    """
    feature_count, row_count = features.ranks.shape
    tree_count = len(bootstrap_counts)
    nodes = np.empty(2 * row_count * tree_count, BUILDER_NODE_DTYPE)
    tree_offsets = np.zeros(tree_count + 1, np.int64)
    in_bag_rows = np.empty(row_count, np.int32)
    row_terms = np.empty((row_count, 2))
    workspace = create_workspace(row_count)
    feature_order = np.arange(feature_count)
    node_count = 0
    for tree in range(tree_count):
        in_bag_count = _draw_bootstrap(rng, bootstrap_counts[tree], in_bag_rows, row_terms)
        stack = [(node_count, 0, in_bag_count)]  # a node's index and its slice of `in_bag_rows`
        node_count += 1
        while stack:
            index, start, stop = stack.pop()
            node = nodes[index]
            rows = in_bag_rows[start:stop]
            split_rank = _fit_node(
                node,
                features=features,
                response=response,
                rows=rows,
                row_terms=row_terms,
                feature_order=feature_order,
                max_features=max_features,
                rng=rng,
                workspace=workspace,
            )
            if split_rank < 0:
                continue
            left_size = partition_rows(
                features,
                column=node["variable"],
                max_rank=split_rank,
                rows=rows,
                workspace=workspace,
            )
            stack.append((node_count, start, start + left_size))
            stack.append((node_count + 1, start + left_size, stop))
            node["left"] = node_count - tree_offsets[tree]
            node_count += 2
        tree_offsets[tree + 1] = node_count
    return nodes[:node_count], tree_offsets


@inlined
def _draw_bootstrap(
    rng: np.random.Generator, counts: Array, in_bag_rows: Array, row_terms: Array
) -> int:
    """Draw a bootstrap sample into `counts` (row,), and return its number of distinct rows.

    Those rows are written to `in_bag_rows`, and the counts become the weights in `row_terms`.
    """
    row_count = len(counts)
    for _ in range(row_count):
        counts[int(rng.random() * row_count)] += 1
    in_bag_count = 0
    for row in range(row_count):
        row_terms[row, WEIGHT] = counts[row]
        in_bag_rows[in_bag_count] = row
        in_bag_count += int(counts[row] > 0)
    return in_bag_count


@inlined
def _fit_node(
    node: np.record,
    features: SortedColumns,
    response: Array,
    rows: Array,
    row_terms: Array,
    feature_order: Array,
    max_features: int,
    rng: np.random.Generator,
    workspace: Workspace,
) -> int:
    """Write the mean and best split to `node`. Return the left child's highest rank, or −1."""
    weight, mean, impurity = centre_response(rows, response, row_terms)
    node["mean"] = mean
    node["threshold"] = 0.0
    node["impurity_decrease"] = 0.0
    node["variable"] = 0
    node["left"] = -1
    split_rank = -1
    is_splittable = impurity > 0 and len(rows) >= MIN_SPLIT
    if not is_splittable:
        return split_rank
    feature_count = len(feature_order)
    for i in range(feature_count):
        if i >= max_features and split_rank >= 0:
            break
        # One step of a Fisher–Yates shuffle draws a feature without replacement.
        j = i + int(rng.random() * (feature_count - i))
        feature_order[i], feature_order[j] = feature_order[j], feature_order[i]
        feature = feature_order[i]
        decrease, lower_rank, upper_rank = find_best_split(
            features,
            column=feature,
            rows=rows,
            row_terms=row_terms,
            weight=weight,
            min_leaf_size=1,
            best_decrease=node["impurity_decrease"],
            tolerance=0.0,
            workspace=workspace,
        )
        if lower_rank >= 0:
            lower_value = features.values[feature, lower_rank]
            upper_value = features.values[feature, upper_rank]
            node["threshold"] = (lower_value + upper_value) / 2
            node["impurity_decrease"] = decrease
            node["variable"] = feature
            split_rank = lower_rank
    return split_rank
