"""The regression tree that R's `rpart` grows with its default parameters.

A node's *risk* is its sum of squares, and the *complexity* of its subtree is

    (the node's risk − the total risk of the subtree's leaves) / the subtree's number of splits.

A split is kept if its complexity exceeds α = cp · the root's risk. `rpart` prunes while it grows,
with estimates that differ from cost-complexity pruning of a full tree, so scikit-learn's
`ccp_alpha` gives different strata.
"""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.splits import (
    WEIGHTED_DEVIATION,
    SortedColumns,
    Workspace,
    centre_response,
    create_workspace,
    find_best_split,
    partition_rows,
)

# The defaults of `rpart.control`.
MIN_SPLIT = 20  # minsplit
_MIN_LEAF_SIZE = 7  # minbucket
_MAX_DEPTH = 30  # maxdepth
_COMPLEXITY_PARAMETER = 0.01  # cp

# Impurity decreases that differ by less than this fraction of the node's risk are tied.
_TIE_TOLERANCE = 1e-12

_NODE_DTYPE = np.dtype(
    [
        ("start", "i8"),  # the node's slice of the partitioned training rows
        ("stop", "i8"),
        ("column", "i8"),  # −1 in a leaf
        ("lower_child", "i8"),  # the child below `threshold`; the other child follows it
        ("left", "i8"),  # as in `rpart`, the child with the lower mean response
        ("right", "i8"),
        ("split_count", "i8"),  # of the pruned subtree
        ("threshold", "f8"),
        ("max_complexity", "f8"),  # an upper bound, estimated from the ancestors
        ("risk", "f8"),
        ("leaf_risk", "f8"),  # the total risk of the pruned subtree's leaves
        ("complexity", "f8"),
    ]
)

# The depth-first traversal visits a split node three times.
_BEFORE_CHILDREN = 1
_BETWEEN_CHILDREN = 2


@kernel
def assign_strata(
    features: SortedColumns, columns: Array, response: Array, training_rows: Array
) -> Array:
    """Grow a tree on `columns` and `training_rows`, and return the leaf index of every row.

    `response` and the result are (row,).
    """
    nodes = _grow_tree(features, columns, response, training_rows)
    leaves = np.zeros(len(response), np.int64)
    for row in range(len(response)):
        while nodes[leaves[row]].column >= 0:
            node = nodes[leaves[row]]
            value = features.values[node.column, features.ranks[node.column, row]]
            leaves[row] = node.lower_child + int(value >= node.threshold)
    return leaves


@kernel
def _grow_tree(
    features: SortedColumns, columns: Array, response: Array, training_rows: Array
) -> Array:
    """Return the nodes, of `_NODE_DTYPE`. The root is first, and pruned nodes are unreachable."""
    partitioned_rows = training_rows.copy()
    workspace = create_workspace(len(response))
    row_terms = np.ones((len(response), 2))
    nodes = np.zeros(2 * (len(training_rows) // _MIN_LEAF_SIZE) + 1, _NODE_DTYPE)
    _, _, root_risk = centre_response(partitioned_rows, response, row_terms)
    nodes[0].stop = len(training_rows)
    nodes[0].max_complexity = root_risk
    node_count = 1
    alpha = _COMPLEXITY_PARAMETER * root_risk

    # The stack of the depth-first traversal, indexed by depth.
    path = np.zeros(_MAX_DEPTH + 1, np.int64)
    visit_counts = np.zeros(_MAX_DEPTH + 1, np.int64)
    depth = 0
    while depth >= 0:
        node = nodes[path[depth]]
        visit_counts[depth] += 1
        if visit_counts[depth] == _BEFORE_CHILDREN:
            rows = partitioned_rows[node.start : node.stop]
            weight, _, risk = centre_response(rows, response, row_terms)
            node.column = -1
            node.risk = risk
            node.leaf_risk = risk
            node.complexity = alpha
            max_complexity = min(risk, node.max_complexity)
            lower_size = 0
            if max_complexity > alpha and len(rows) >= MIN_SPLIT and depth < _MAX_DEPTH:
                lower_size = _split_node(
                    node,
                    features=features,
                    columns=columns,
                    rows=rows,
                    row_terms=row_terms,
                    weight=weight,
                    workspace=workspace,
                )
            if node.column < 0:
                depth -= 1
                continue
            node.lower_child = node_count
            node_count += 2
            _initialise_children(nodes, node, rows[:lower_size], row_terms)
            child = node.left
        elif visit_counts[depth] == _BETWEEN_CHILDREN:
            left = nodes[node.left]
            subtree_complexity = (node.risk - left.leaf_risk) / (left.split_count + 1)
            estimate = max(subtree_complexity, node.risk - left.risk)
            max_complexity = min(estimate, node.max_complexity)
            child = node.right
        else:
            _prune_node(nodes, node, alpha)
            depth -= 1
            continue
        nodes[child].max_complexity = max_complexity - alpha
        depth += 1
        path[depth] = child
        visit_counts[depth] = 0
    return nodes


@inlined
def _split_node(
    node: np.record,
    features: SortedColumns,
    columns: Array,
    rows: Array,
    row_terms: Array,
    weight: float,
    workspace: Workspace,
) -> int:
    """Write the best split to `node`, partition its `rows`, and count those below the threshold.

    Without a valid split, `node` is unchanged and the count is 0.
    """
    best_decrease = 0.0
    split_rank = -1
    for i in range(len(columns)):
        column = columns[i]
        best_decrease, lower_rank, upper_rank = find_best_split(
            features,
            column=column,
            rows=rows,
            row_terms=row_terms,
            weight=weight,
            min_leaf_size=_MIN_LEAF_SIZE,
            best_decrease=best_decrease,
            tolerance=_TIE_TOLERANCE * node.risk,
            workspace=workspace,
        )
        if lower_rank >= 0:
            split_rank = lower_rank
            node.column = column
            node.threshold = _compute_threshold(
                features.values[column, lower_rank], features.values[column, upper_rank]
            )
    if split_rank < 0:
        return 0
    return partition_rows(
        features, column=node.column, max_rank=split_rank, rows=rows, workspace=workspace
    )


@inlined
def _compute_threshold(lower: float, upper: float) -> float:
    """Return the midpoint of `lower` and `upper`, or `upper` if the midpoint rounds to `lower`."""
    midpoint = (lower + upper) / 2
    return midpoint if midpoint > lower else upper


@inlined
def _initialise_children(
    nodes: Array, node: np.record, lower_rows: Array, row_terms: Array
) -> None:
    """Set the row slices of the children of `node`, and label them left and right."""
    lower_child = node.lower_child
    upper_child = lower_child + 1
    boundary = node.start + len(lower_rows)
    nodes[lower_child].start = node.start
    nodes[lower_child].stop = boundary
    nodes[upper_child].start = boundary
    nodes[upper_child].stop = node.stop
    lower_deviation = 0.0
    for i in range(len(lower_rows)):
        lower_deviation += row_terms[lower_rows[i], WEIGHTED_DEVIATION]
    if lower_deviation < 0:
        node.left = lower_child
        node.right = upper_child
    else:
        node.left = upper_child
        node.right = lower_child


@inlined
def _prune_node(nodes: Array, node: np.record, alpha: float) -> None:
    """Compute the complexity of `node` from its children, and make it a leaf unless > `alpha`."""
    left = nodes[node.left]
    right = nodes[node.right]
    split_count = left.split_count + right.split_count + 1
    leaf_risk = left.leaf_risk + right.leaf_risk
    if left.complexity < right.complexity:
        children = (node.left, node.right)
    else:
        children = (node.right, node.left)
    # A child of lower complexity than the node would be pruned first, so it counts as a leaf.
    for index in children:
        child = nodes[index]
        if (node.risk - leaf_risk) / split_count <= child.complexity:
            break
        split_count -= child.split_count
        leaf_risk += child.risk - child.leaf_risk
    node.complexity = (node.risk - leaf_risk) / split_count
    if node.complexity > alpha:
        node.split_count = split_count
        node.leaf_risk = leaf_risk
    else:
        node.column = -1
