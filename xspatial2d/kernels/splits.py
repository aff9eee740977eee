"""The best least-squares split of a regression tree's node, from presorted columns.

For a node of total weight W, let a split's left side have the weight Wₗ, and the sum Sₗ of weighted
deviations from the node's mean. The split decreases the sum of squares, or *impurity*, by

    Sₗ² W / (Wₗ (W − Wₗ)).

A node is an int32 array `rows` of row indices. `row_terms` (row, 2) stores each row's weight, and
its weighted deviation from the mean of the current node.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.integers import (
    INT32_MAX,
    WORD_BITS,
    WORD_SHIFT,
    append_bit_indices,
    count_bits,
    get_bit_mask,
)
from xspatial2d.kernels.simd import load_vector, pack_mask

# The columns of `row_terms`.
WEIGHT = 0
WEIGHTED_DEVIATION = 1

_LANES = 32
# The cost of scanning one word of the bitset, in pairwise comparisons.
_COMPARISONS_PER_WORD = 16


class SortedColumns(NamedTuple):
    """A matrix whose columns are sorted independently.

    Attributes:
        ranks: (column, row). The rank of each row.
        rows: (column, rank). The row at each rank.
        values: (column, rank). The value at each rank, ascending.
    """

    ranks: Array
    rows: Array
    values: Array


class Workspace(NamedTuple):
    """The scratch buffers for splitting nodes."""

    buffer: Array  # (row + _LANES,)
    sorted_ranks: Array  # (row,)
    rank_bitset: Array  # (word,), all zero between calls


def sort_columns(feature_matrix: Array) -> SortedColumns:
    """Sort each column of `feature_matrix` (row, column)."""
    columns = np.ascontiguousarray(feature_matrix.T, np.float64)
    rows = np.argsort(columns, axis=1).astype(np.int32)
    ranks = np.empty_like(rows)
    np.put_along_axis(ranks, rows, np.arange(len(feature_matrix), dtype=np.int32)[None], axis=1)
    return SortedColumns(ranks=ranks, rows=rows, values=np.take_along_axis(columns, rows, axis=1))


@kernel
def create_workspace(row_count: int) -> Workspace:
    """Allocate the buffers for a matrix of `row_count` rows."""
    return Workspace(
        buffer=np.empty(row_count + _LANES, np.int32),
        sorted_ranks=np.empty(row_count, np.int32),
        rank_bitset=np.zeros(row_count // WORD_BITS + 1, np.uint64),
    )


@inlined
def centre_response(rows: Array, response: Array, row_terms: Array) -> tuple[float, float, float]:
    """Write a node's weighted deviations to `row_terms`; return its weight, mean and impurity."""
    # Subtracting one of the node's values makes a constant node's impurity exactly zero.
    origin = response[rows[0]]
    weight = 0.0
    total = 0.0
    for i in range(len(rows)):
        row = uint64(rows[i])
        weight += row_terms[row, WEIGHT]
        total += row_terms[row, WEIGHT] * (response[row] - origin)
    mean_offset = total / weight
    impurity = 0.0
    for i in range(len(rows)):
        row = uint64(rows[i])
        deviation = response[row] - origin - mean_offset
        row_terms[row, WEIGHTED_DEVIATION] = row_terms[row, WEIGHT] * deviation
        impurity += row_terms[row, WEIGHTED_DEVIATION] * deviation
    return weight, origin + mean_offset, impurity


@inlined
def find_best_split(
    features: SortedColumns,
    column: int,
    rows: Array,
    row_terms: Array,
    weight: float,
    min_leaf_size: int,
    best_decrease: float,
    tolerance: float,
    workspace: Workspace,
) -> tuple[float, int, int]:
    """Return the largest impurity decrease on `column`, and the ranks on either side of its split.

    `weight` is the node's total. A split must leave `min_leaf_size` rows on each side, and exceed
    `best_decrease` and every earlier split by more than `tolerance`. If none does, the result is
    (`best_decrease`, −1, −1).
    """
    _sort_ranks(features, column, rows, workspace)
    sorted_ranks = workspace.sorted_ranks
    left_weight = 0.0
    left_sum = 0.0
    lower_rank = -1
    upper_rank = -1
    # The test is rearranged so that only an improvement costs a division.
    required_ratio = (best_decrease + tolerance) / weight
    for i in range(len(rows) - min_leaf_size):
        rank = uint64(sorted_ranks[i])
        row = uint64(features.rows[column, rank])
        left_weight += row_terms[row, WEIGHT]
        left_sum += row_terms[row, WEIGHTED_DEVIATION]
        weight_product = left_weight * (weight - left_weight)
        if left_sum * left_sum > required_ratio * weight_product and i >= min_leaf_size - 1:
            next_rank = sorted_ranks[i + 1]
            if features.values[column, rank] < features.values[column, uint64(next_rank)]:
                best_decrease = left_sum * left_sum / weight_product * weight
                required_ratio = (best_decrease + tolerance) / weight
                lower_rank = sorted_ranks[i]
                upper_rank = next_rank
    return best_decrease, lower_rank, upper_rank


@inlined
def _sort_ranks(features: SortedColumns, column: int, rows: Array, workspace: Workspace) -> None:
    """Write the ranks of `rows` in `column` to `workspace.sorted_ranks`, in ascending order.

    Neither algorithm branches on a comparison.
    """
    bitset_cost = _LANES * _LANES + _COMPARISONS_PER_WORD * len(workspace.rank_bitset)
    if len(rows) * len(rows) <= bitset_cost:
        _sort_by_counting(features, column, rows, workspace)
    else:
        _sort_by_bitset(features, column, rows, workspace)


@inlined
def _sort_by_counting(
    features: SortedColumns, column: int, rows: Array, workspace: Workspace
) -> None:
    """Sort few ranks in quadratic time: a rank's index is the number of lower ranks."""
    size = len(rows)
    ranks = workspace.buffer
    for i in range(size):
        ranks[i] = features.ranks[column, uint64(rows[i])]
    for i in range(_LANES):
        ranks[uint64(size + i)] = INT32_MAX
    first_vector = load_vector(ranks, 0, _LANES)
    for i in range(size):
        index = count_bits(pack_mask(first_vector < ranks[i]))
        for start in range(_LANES, size, _LANES):
            index += count_bits(pack_mask(load_vector(ranks, start, _LANES) < ranks[i]))
        workspace.sorted_ranks[uint64(index)] = ranks[i]


@inlined
def _sort_by_bitset(
    features: SortedColumns, column: int, rows: Array, workspace: Workspace
) -> None:
    """Sort many ranks in linear time: set a bit for each, and list the set bits."""
    bitset = workspace.rank_bitset
    for i in range(len(rows)):
        rank = features.ranks[column, uint64(rows[i])]
        bitset[uint64(rank >> WORD_SHIFT)] |= get_bit_mask(rank)
    count = 0
    for word in range(len(bitset)):
        count = append_bit_indices(bitset[word], word * WORD_BITS, workspace.sorted_ranks, count)
        bitset[word] = 0


@inlined
def partition_rows(
    features: SortedColumns, column: int, max_rank: int, rows: Array, workspace: Workspace
) -> int:
    """Stably move the `rows` ranked up to `max_rank` in `column` to the front, and count them."""
    upper_rows = workspace.buffer
    lower_count = 0
    upper_count = 0
    for i in range(len(rows)):
        # The row is written to both sides, and only its own side advances.
        row = rows[i]
        rows[uint64(lower_count)] = row
        upper_rows[uint64(upper_count)] = row
        lower_step = int(features.ranks[column, uint64(row)] <= max_rank)
        lower_count += lower_step
        upper_count += 1 - lower_step
    for i in range(upper_count):
        rows[uint64(lower_count + i)] = upper_rows[i]
    return lower_count
