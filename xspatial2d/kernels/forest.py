"""Predictions from a fitted tree ensemble, for a block of 512 cells at a time.

A set of cells is a 512-bit mask. Once a block is sorted by each feature, the cells at or below any
threshold are a prefix of that order, whose mask is precomputed. A node therefore splits all its
cells with two vector operations:

    left = mask & prefix_mask,    right = mask ^ left.

Trees are traversed breadth first, and a subtree that no cell reaches is never visited.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.integers import (
    ALL_BITS,
    INT32_MAX,
    WORD_BITS,
    WORD_SHIFT,
    append_bit_indices,
    ceil_divide,
    count_bits,
    get_bit_mask,
)
from xspatial2d.kernels.simd import (
    Vector,
    add_masked,
    broadcast_scalar,
    load_vector,
    pack_mask,
    store_vector,
    unpack_mask,
)

BLOCK_SIZE = 512
MASK_WORDS = BLOCK_SIZE // WORD_BITS
_WORD_INDICES = np.arange(MASK_WORDS)
_ALL_WORDS = (1 << MASK_WORDS) - 1  # one bit for each word of a mask
_PREFIX_COUNT = BLOCK_SIZE + 1
_LEAF_CAPACITY = BLOCK_SIZE + 1

# A threshold is located among a block's sorted values in two steps: which segment, then where.
_SEGMENT_LENGTH = 32
_SEGMENT_COUNT = BLOCK_SIZE // _SEGMENT_LENGTH

# One tree's path is a chain of dependent loads, so trees are interleaved to hide memory latency.
TREE_GROUP_SIZE = 32
# A level has at most two children for each tree and cell, and one vector of padding.
_LEVEL_CAPACITY = 2 * TREE_GROUP_SIZE * BLOCK_SIZE + WORD_BITS
# Rows whose length is a power of two would map to the same cache sets.
_ROW_PADDING = 8

# The kinds of node in the queue.
_UNREACHED = 0
_INTERNAL = 1
_LEAF = 2

# A cell goes left if its value of the feature `variable` is at or below `threshold`.
NODE_DTYPE = np.dtype([("threshold", "f4"), ("variable", "i4"), ("left", "i4"), ("right", "i4")])


class Trees(NamedTuple):
    """An ensemble. A root or a child is an index into `nodes`, or `~index` if it is a leaf.

    Attributes:
        roots: (tree,).
        nodes: (node,), of `NODE_DTYPE`. The nodes of all trees.
    """

    roots: Array
    nodes: Array


class Traversal(NamedTuple):
    """The buffers for traversing one group of trees with one block."""

    # The sorted block.
    sorted_values: Array  # (feature, rank), ascending
    sorted_cells: Array  # (rank,): the cells, for the feature that is being sorted
    segment_minima: Array  # (feature, segment)
    prefix_masks: Array  # (feature, count, word): the `count` cells of lowest value

    # The queue. Its two halves alternate as the current level and the next.
    queue_nodes: Array  # (entry,)
    queue_trees: Array  # (entry,): the tree's index in the group
    queue_kinds: Array  # (entry,)
    queue_masks: Array  # (entry, word): the cells that reach the node

    # The current level's entries of one kind.
    selected_entries: Array  # (selected,)
    selected_nodes: Array  # (selected,), of `NODE_DTYPE`
    prefix_offsets: Array  # (selected,): the flat index in `prefix_masks` of the left cells

    # The result.
    leaf_counts: Array  # (tree,): the number of leaves that any cell reaches
    leaves: Array  # (tree, slot): their node indices
    leaf_masks: Array  # (tree, slot, word): their cells
    cell_slots: Array  # (tree, cell): the slot of the cell's leaf


@kernel
def rank_by_thresholds(thresholds: Array, values: Array) -> Array:
    """Return the number of ascending `thresholds` below each value, by branchless bisection."""
    out = np.empty(len(values), np.float32)
    for i in range(len(values)):
        start = 0
        size = len(thresholds)
        while size > 1:
            half = size // 2
            start += half * int(thresholds[uint64(start + half - 1)] < values[i])
            size -= half
        out[i] = start + int(size > 0 and thresholds[uint64(start)] < values[i])
    return out


def split_into_blocks(feature_matrix: Array) -> tuple[Array, Array]:
    """Split `feature_matrix` (feature, cell) into blocks. The last cell pads the last block.

    Returns:
        The values, (block, feature, cell), and the sorted keys, (block, feature, rank), which give
        the cells in approximate order of value.
    """
    # scikit-learn compares in float32.
    blocks, keys = _build_blocks(np.ascontiguousarray(feature_matrix, np.float32))
    keys.sort()
    return blocks, keys


@kernel
def _build_blocks(feature_matrix: Array) -> tuple[Array, Array]:
    """Return the blocks and their unsorted keys.

    A key is the leading bits of a value, then its cell's index: int32 sorts far faster than int64.
    """
    feature_count, cell_count = feature_matrix.shape
    blocks = np.empty((ceil_divide(cell_count, BLOCK_SIZE), feature_count, BLOCK_SIZE), np.float32)
    value_bits = blocks.view(np.int32)
    keys = np.empty(blocks.shape, np.int32)
    for block in range(len(blocks)):
        start = block * BLOCK_SIZE
        size = min(BLOCK_SIZE, cell_count - start)
        for feature in range(feature_count):
            for cell in range(size):
                blocks[block, feature, cell] = feature_matrix[feature, uint64(start + cell)]
            for cell in range(size, BLOCK_SIZE):
                blocks[block, feature, uint64(cell)] = feature_matrix[feature, cell_count - 1]
            min_key = INT32_MAX + 1
            max_key = -min_key
            for cell in range(BLOCK_SIZE):
                bits = value_bits[block, feature, cell]
                # With the magnitude of a negative float inverted, its bits sort as an integer.
                key = bits ^ ((bits >> 31) & INT32_MAX)
                keys[block, feature, cell] = key
                min_key = min(min_key, key)
                max_key = max(max_key, key)
            shift = 0
            while ((max_key - min_key) >> shift) * BLOCK_SIZE > INT32_MAX:
                shift += 1
            for cell in range(BLOCK_SIZE):
                leading_bits = (keys[block, feature, cell] - min_key) >> shift
                keys[block, feature, cell] = leading_bits * BLOCK_SIZE + cell
    return blocks, keys


@kernel
def create_traversal(feature_count: int) -> Traversal:
    """Allocate the buffers for blocks of `feature_count` features."""
    queue_capacity = 2 * _LEVEL_CAPACITY
    return Traversal(
        sorted_values=np.empty((feature_count, BLOCK_SIZE), np.float32),
        sorted_cells=np.empty(BLOCK_SIZE, np.int64),
        segment_minima=np.empty((feature_count, _SEGMENT_COUNT), np.float32),
        prefix_masks=np.zeros((feature_count, _PREFIX_COUNT, MASK_WORDS), np.uint64),
        queue_nodes=np.empty(queue_capacity, np.int32),
        queue_trees=np.empty(queue_capacity, np.uint8),
        queue_kinds=np.empty(queue_capacity, np.uint8),
        queue_masks=np.empty((queue_capacity, MASK_WORDS), np.uint64),
        selected_entries=np.empty(_LEVEL_CAPACITY, np.int64),
        selected_nodes=np.empty(_LEVEL_CAPACITY, NODE_DTYPE),
        prefix_offsets=np.empty(_LEVEL_CAPACITY, np.int64),
        leaf_counts=np.empty(TREE_GROUP_SIZE, np.int64),
        leaves=np.empty((TREE_GROUP_SIZE, _LEAF_CAPACITY), np.int32),
        leaf_masks=np.empty((TREE_GROUP_SIZE, _LEAF_CAPACITY, MASK_WORDS), np.uint64),
        cell_slots=np.zeros((TREE_GROUP_SIZE, BLOCK_SIZE), np.int16),
    )


@inlined
def prepare_block(traversal: Traversal, block: Array, keys: Array) -> None:
    """Sort `block` (feature, cell) into `traversal`, and compute its prefix masks."""
    values = traversal.sorted_values
    cells = traversal.sorted_cells
    word_indices = load_vector(_WORD_INDICES, 0, MASK_WORDS)
    for feature in range(len(block)):
        # An insertion sort orders the values that differ only in bits that the keys omit.
        for count in range(BLOCK_SIZE):
            cell = keys[feature, count] & (BLOCK_SIZE - 1)
            value = block[feature, uint64(cell)]
            rank = count
            while rank > 0 and values[feature, uint64(rank - 1)] > value:
                values[feature, uint64(rank)] = values[feature, uint64(rank - 1)]
                cells[uint64(rank)] = cells[uint64(rank - 1)]
                rank -= 1
            values[feature, uint64(rank)] = value
            cells[uint64(rank)] = cell
        mask = broadcast_scalar(uint64(0), MASK_WORDS)
        for rank in range(BLOCK_SIZE):
            cell = cells[rank]
            mask = add_masked(mask, word_indices == (cell >> WORD_SHIFT), get_bit_mask(cell))
            offset = (feature * _PREFIX_COUNT + rank + 1) * MASK_WORDS
            store_vector(traversal.prefix_masks, offset, mask)
        for segment in range(_SEGMENT_COUNT):
            traversal.segment_minima[feature, segment] = values[feature, segment * _SEGMENT_LENGTH]


@inlined
def traverse_tree_group(traversal: Traversal, trees: Trees, first_tree: int) -> int:
    """Find the leaves that the block reaches in a group of trees, and return the group's size.

    Each loop over a level is branchless with independent iterations, so their loads overlap.
    """
    group_size = min(TREE_GROUP_SIZE, len(trees.roots) - first_tree)
    all_cells = broadcast_scalar(ALL_BITS, MASK_WORDS)
    for tree in range(group_size):
        root = trees.roots[first_tree + tree]
        _enqueue_node(traversal, entry=tree, node=root, tree=tree, mask=all_cells)
        traversal.leaf_counts[tree] = 0
    level_start = 0
    level_size = group_size
    while level_size > 0:
        leaf_count = _select_entries(traversal, level_start, level_size, _LEAF)
        _record_leaves(traversal, leaf_count)
        internal_count = _select_entries(traversal, level_start, level_size, _INTERNAL)
        level_start = _LEVEL_CAPACITY - level_start
        _split_nodes(traversal, trees, internal_count, level_start)
        level_size = 2 * internal_count
    return group_size


@inlined
def _enqueue_node(traversal: Traversal, entry: int, node: int, tree: int, mask: Vector) -> None:
    """Write `node` of `tree`, which the cells in `mask` reach, to the queue at `entry`."""
    is_reached = pack_mask(mask == 0) != _ALL_WORDS
    kind = _LEAF if node < 0 else _INTERNAL
    traversal.queue_nodes[uint64(entry)] = node
    traversal.queue_trees[uint64(entry)] = tree
    traversal.queue_kinds[uint64(entry)] = kind * int(is_reached)  # 0 is _UNREACHED
    store_vector(traversal.queue_masks, entry * MASK_WORDS, mask)


@inlined
def _select_entries(traversal: Traversal, level_start: int, level_size: int, kind: int) -> int:
    """Write a level's entries of one `kind` to `selected_entries`, and return their number."""
    level_stop = level_start + level_size
    padding = broadcast_scalar(np.uint8(_UNREACHED), WORD_BITS)
    store_vector(traversal.queue_kinds, level_stop, padding)
    count = 0
    for start in range(level_start, level_stop, WORD_BITS):
        matches = pack_mask(load_vector(traversal.queue_kinds, start, WORD_BITS) == kind)
        count = append_bit_indices(matches, start, traversal.selected_entries, count)
    return count


@inlined
def _record_leaves(traversal: Traversal, count: int) -> None:
    """Append the `count` selected entries to the leaves of their trees."""
    for i in range(count):
        entry = traversal.selected_entries[i]
        tree = traversal.queue_trees[uint64(entry)]
        slot = traversal.leaf_counts[tree]
        traversal.leaves[tree, uint64(slot)] = ~traversal.queue_nodes[uint64(entry)]
        traversal.leaf_counts[tree] = slot + 1
        mask = load_vector(traversal.queue_masks, entry * MASK_WORDS, MASK_WORDS)
        store_vector(traversal.leaf_masks, (tree * _LEAF_CAPACITY + slot) * MASK_WORDS, mask)


@inlined
def _split_nodes(traversal: Traversal, trees: Trees, count: int, next_level_start: int) -> None:
    """Enqueue both children of the `count` selected entries, from `next_level_start`."""
    for i in range(count):
        entry = traversal.selected_entries[i]
        traversal.selected_nodes[i] = trees.nodes[uint64(traversal.queue_nodes[uint64(entry)])]
    for i in range(count):
        node = traversal.selected_nodes[i]
        traversal.prefix_offsets[i] = _find_prefix_offset(traversal, node.variable, node.threshold)
    for i in range(count):
        entry = traversal.selected_entries[i]
        node = traversal.selected_nodes[i]
        tree = traversal.queue_trees[uint64(entry)]
        mask = load_vector(traversal.queue_masks, entry * MASK_WORDS, MASK_WORDS)
        prefix_mask = load_vector(traversal.prefix_masks, traversal.prefix_offsets[i], MASK_WORDS)
        left_mask = mask & prefix_mask
        right_mask = mask ^ left_mask
        left_entry = next_level_start + 2 * i
        _enqueue_node(traversal, entry=left_entry, node=node.left, tree=tree, mask=left_mask)
        _enqueue_node(traversal, entry=left_entry + 1, node=node.right, tree=tree, mask=right_mask)


@inlined
def _find_prefix_offset(traversal: Traversal, feature: int, threshold: float) -> int:
    """Return the flat index in `prefix_masks` of the cells with `feature` ≤ `threshold`."""
    minima = load_vector(traversal.segment_minima, feature * _SEGMENT_COUNT, _SEGMENT_COUNT)
    segment = max(_SEGMENT_COUNT - 1 - count_bits(pack_mask(minima > threshold)), 0)
    start = segment * _SEGMENT_LENGTH
    values = load_vector(traversal.sorted_values, feature * BLOCK_SIZE + start, _SEGMENT_LENGTH)
    prefix_length = start + _SEGMENT_LENGTH - count_bits(pack_mask(values > threshold))
    return (feature * _PREFIX_COUNT + prefix_length) * MASK_WORDS


@inlined
def _fill_cell_slots(traversal: Traversal, tree: int) -> None:
    """Convert the leaf masks of `tree` to `cell_slots`, one bit plane of the slot at a time."""
    planes = traversal.queue_masks  # the queue is unused after the traversal
    leaf_count = traversal.leaf_counts[tree]
    plane_count = 0
    while (1 << plane_count) < leaf_count:
        slot_bit = 1 << plane_count
        plane = broadcast_scalar(uint64(0), MASK_WORDS)
        slot = slot_bit
        while slot < leaf_count:
            offset = (tree * _LEAF_CAPACITY + slot) * MASK_WORDS
            plane = plane | load_vector(traversal.leaf_masks, offset, MASK_WORDS)
            slot = (slot + 1) | slot_bit  # the next slot that has this bit
        store_vector(planes, plane_count * MASK_WORDS, plane)
        plane_count += 1
    for word in range(MASK_WORDS):
        slots = broadcast_scalar(np.int16(0), WORD_BITS)
        for bit in range(plane_count):
            slots = add_masked(slots, unpack_mask(planes[bit, word]), 1 << bit)
        store_vector(traversal.cell_slots, tree * BLOCK_SIZE + word * WORD_BITS, slots)


@kernel
def find_leaves(trees: Trees, blocks: Array, keys: Array) -> Array:
    """Return the node index of each cell's leaf, (tree, padded cell).

    `blocks` and `keys` come from `split_into_blocks`.
    """
    out = np.empty((len(trees.roots), len(blocks) * BLOCK_SIZE), np.int32)
    traversal = create_traversal(blocks.shape[1])
    for block in range(len(blocks)):
        prepare_block(traversal, blocks[block], keys[block])
        for first_tree in range(0, len(trees.roots), TREE_GROUP_SIZE):
            group_size = traverse_tree_group(traversal, trees, first_tree)
            for tree in range(group_size):
                _fill_cell_slots(traversal, tree)
                for cell in range(BLOCK_SIZE):
                    leaf = traversal.leaves[tree, traversal.cell_slots[tree, cell]]
                    out[first_tree + tree, block * BLOCK_SIZE + cell] = leaf
    return out


@kernel
def sum_leaf_values(
    trees: Trees, leaf_values: Array, baseline: float, blocks: Array, keys: Array
) -> Array:
    """Return `baseline` + Σₜ `leaf_values[leafₜ]`, (block, cell), over the trees t.

    The sum is in tree order, as in scikit-learn. `leaf_values` is (node,), and `blocks` and `keys`
    come from `split_into_blocks`.
    """
    totals = np.full((len(blocks), BLOCK_SIZE), baseline)
    traversal = create_traversal(blocks.shape[1])
    slot_values = np.empty((TREE_GROUP_SIZE, BLOCK_SIZE + _ROW_PADDING))
    for block in range(len(blocks)):
        prepare_block(traversal, blocks[block], keys[block])
        for first_tree in range(0, len(trees.roots), TREE_GROUP_SIZE):
            group_size = traverse_tree_group(traversal, trees, first_tree)
            for tree in range(group_size):
                _fill_cell_slots(traversal, tree)
                for slot in range(traversal.leaf_counts[tree]):
                    slot_values[tree, slot] = leaf_values[uint64(traversal.leaves[tree, slot])]
            # Padding the group with zeros gives the sum below a constant trip count.
            for tree in range(group_size, TREE_GROUP_SIZE):
                for slot in range(BLOCK_SIZE):
                    slot_values[tree, slot] = 0
            for cell in range(BLOCK_SIZE):
                total = totals[block, cell]
                for tree in range(TREE_GROUP_SIZE):
                    total += slot_values[tree, uint64(traversal.cell_slots[tree, cell])]
                totals[block, cell] = total
    return totals
