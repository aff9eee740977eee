"""Quantile regression forests (Meinshausen 2006).

For a cell x, training sample i has the weight

    wᵢ(x) = Σₜ [i is in the leaf of x in tree t] / (the number of samples in that leaf),

and the quantile at level τ is the lowest response whose cumulative weight reaches τ Σᵢ wᵢ(x).
Adjacent cells share most of their leaves, so the weights of eight cells are accumulated together,
one cell in each SIMD lane. A sample's *rank* is its index in order of response.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.forest import (
    BLOCK_SIZE,
    MASK_WORDS,
    TREE_GROUP_SIZE,
    Traversal,
    Trees,
    create_traversal,
    prepare_block,
    traverse_tree_group,
)
from xspatial2d.kernels.integers import ALL_BITS, WORD_BITS, append_bit_indices
from xspatial2d.kernels.simd import (
    broadcast_scalar,
    load_vector,
    pack_mask,
    select_lanes,
    store_vector,
)

# One tree's total weight, in fixed point. Integer sums are exact, so leaf order does not matter.
_TREE_WEIGHT = 2**40
# Target weights are lowered by this fraction, because the weight of a sample is rounded down.
_ROUNDING_MARGIN = 1e-7
_LANES = 8
_LANE_BITS = (1 << _LANES) - 1
_BIT_MASKS = 1 << np.arange(WORD_BITS, dtype=np.uint64)

# A leaf is a linked list of fixed-size chunks of ranks, so accumulating a chunk needs no branch.
_CHUNK_SIZE = 5
_CHUNK_DTYPE = np.dtype([("weight", "i8"), ("ranks", "i4", _CHUNK_SIZE), ("next_chunk", "i4")])
# Unused slots of a chunk have dummy ranks past the samples. They vary, so that the additions to
# them do not form a dependency chain.
_DUMMY_RANK_COUNT = 16


class LeafMembers(NamedTuple):
    """The ranks of the samples in each leaf.

    Attributes:
        chunks: (chunk,), of `_CHUNK_DTYPE`. A leaf's first chunk has the leaf's node index, and
            its last has a `next_chunk` of −1.
        sample_count: The number of training samples.
    """

    chunks: Array
    sample_count: int


class _ReachedChunks(NamedTuple):
    """The chunks that any of 64 consecutive cells reach. Each array is (entry,)."""

    indices: Array  # into `LeafMembers.chunks`
    chunks: Array
    cell_masks: Array  # one word: the cells that reach the chunk


def index_leaf_members(leaves: Array, node_count: int) -> LeafMembers:
    """Invert `leaves` (tree, rank), the node index of each sample's leaf."""
    sample_count = leaves.shape[1]
    leaf_sizes = np.bincount(leaves.ravel(), minlength=node_count)
    overflow_count = (np.maximum(leaf_sizes - 1, 0) // _CHUNK_SIZE).sum()
    chunks = np.zeros(node_count + overflow_count, _CHUNK_DTYPE)
    dummy_ranks = sample_count + np.arange(_DUMMY_RANK_COUNT, dtype=np.int32)
    chunks["ranks"] = np.resize(dummy_ranks, (len(chunks), _CHUNK_SIZE))
    chunks["next_chunk"] = -1
    _fill_chunks(chunks, leaves, _TREE_WEIGHT // np.maximum(leaf_sizes, 1))
    return LeafMembers(chunks, sample_count)


@kernel
def _fill_chunks(chunks: Array, leaves: Array, leaf_weights: Array) -> None:
    """Append each rank to its leaf's list. `leaf_weights` (node,) is the weight of one sample."""
    node_count = len(leaf_weights)
    tail_chunks = np.arange(node_count)
    tail_sizes = np.zeros(node_count, np.int64)
    free_chunk = node_count
    for tree in range(len(leaves)):
        for rank in range(leaves.shape[1]):
            leaf = leaves[tree, rank]
            if tail_sizes[leaf] == _CHUNK_SIZE:
                chunks[tail_chunks[leaf]].next_chunk = free_chunk
                tail_chunks[leaf] = free_chunk
                tail_sizes[leaf] = 0
                free_chunk += 1
            chunk = chunks[tail_chunks[leaf]]
            chunk.weight = leaf_weights[leaf]
            chunk.ranks[tail_sizes[leaf]] = rank
            tail_sizes[leaf] += 1


@kernel
def compute_quantile_ranks(
    trees: Trees, members: LeafMembers, levels: Array, blocks: Array, keys: Array
) -> Array:
    """Return the rank of the sample at each quantile level, (level, padded cell).

    `blocks` and `keys` come from `forest.split_into_blocks`.
    """
    out = np.empty((len(levels), len(blocks) * BLOCK_SIZE), np.int32)
    target_weights = np.empty(len(levels), np.int64)
    for i in range(len(levels)):
        target_weight = levels[i] * len(trees.roots) * _TREE_WEIGHT * (1 - _ROUNDING_MARGIN)
        target_weights[i] = max(1, int(target_weight))

    traversal = create_traversal(blocks.shape[1])
    capacity = len(members.chunks) + WORD_BITS
    leaves = np.empty(capacity, np.int32)
    leaf_masks = np.empty((MASK_WORDS, capacity), np.uint64)
    reached = _ReachedChunks(
        indices=np.empty(capacity, np.int32),
        chunks=np.empty(capacity, _CHUNK_DTYPE),
        cell_masks=np.empty(capacity, np.uint64),
    )
    selected = np.empty(capacity, np.int32)
    weights = _allocate_weights(members.sample_count)

    for block in range(len(blocks)):
        prepare_block(traversal, blocks[block], keys[block])
        leaf_count = _collect_leaves(traversal, trees, leaves, leaf_masks)
        for word in range(MASK_WORDS):
            head_count = _select_intersecting(leaf_masks[word], leaf_count, ALL_BITS, selected)
            for i in range(head_count):
                reached.indices[i] = leaves[uint64(selected[i])]
                reached.cell_masks[i] = leaf_masks[word, uint64(selected[i])]
            chunk_count = _gather_chunks(members.chunks, reached, head_count)
            for first_bit in range(0, WORD_BITS, _LANES):
                lane_cells = uint64(_LANE_BITS) << uint64(first_bit)
                count = _select_intersecting(reached.cell_masks, chunk_count, lane_cells, selected)
                _accumulate_weights(reached, selected[:count], first_bit, weights)
                _extract_ranks(
                    weights,
                    sample_count=members.sample_count,
                    target_weights=target_weights,
                    out=out,
                    first_cell=block * BLOCK_SIZE + word * WORD_BITS + first_bit,
                )
    return out


@kernel
def _allocate_weights(sample_count: int) -> Array:
    """Return zeros for (rank, lane), flattened, and aligned so that a rank is one cache line."""
    buffer = np.zeros((sample_count + _DUMMY_RANK_COUNT + 1) * _LANES, np.int64)
    address = np.int64(buffer.ctypes.data)
    return buffer[-(address // buffer.itemsize) % _LANES :]


@inlined
def _collect_leaves(traversal: Traversal, trees: Trees, leaves: Array, leaf_masks: Array) -> int:
    """Write the `leaves` that the block reaches in all trees, and return their number.

    `leaf_masks` (word, leaf) receives their cells.
    """
    count = 0
    for first_tree in range(0, len(trees.roots), TREE_GROUP_SIZE):
        group_size = traverse_tree_group(traversal, trees, first_tree)
        for tree in range(group_size):
            for slot in range(traversal.leaf_counts[tree]):
                leaves[uint64(count)] = traversal.leaves[tree, slot]
                for word in range(MASK_WORDS):
                    leaf_masks[word, uint64(count)] = traversal.leaf_masks[tree, slot, word]
                count += 1
    return count


@inlined
def _select_intersecting(masks: Array, size: int, cell_mask: uint64, out: Array) -> int:
    """Write to `out` the indices of `masks[:size]` that intersect `cell_mask`, and count them."""
    store_vector(masks, size, broadcast_scalar(uint64(0), WORD_BITS))  # pads the last load
    count = 0
    for start in range(0, size, WORD_BITS):
        is_disjoint = (load_vector(masks, start, WORD_BITS) & cell_mask) == 0
        count = append_bit_indices(~pack_mask(is_disjoint), start, out, count)
    return count


@inlined
def _gather_chunks(chunks: Array, reached: _ReachedChunks, head_count: int) -> int:
    """Copy to `reached` the lists at its first `head_count` indices, and count their chunks."""
    count = head_count
    start = 0
    while start < count:
        stop = count
        for i in range(start, stop):
            reached.chunks[uint64(i)] = chunks[uint64(reached.indices[uint64(i)])]
        for i in range(start, stop):
            next_chunk = reached.chunks[uint64(i)].next_chunk
            reached.cell_masks[uint64(count)] = reached.cell_masks[uint64(i)]
            reached.indices[uint64(count)] = next_chunk
            count += int(next_chunk >= 0)
        start = stop
    return count


@inlined
def _accumulate_weights(
    reached: _ReachedChunks, entries: Array, first_bit: int, weights: Array
) -> None:
    """Add the chunks at `entries` to `weights` (rank, lane). Lane 0 is the cell at `first_bit`."""
    lane_masks = load_vector(_BIT_MASKS, first_bit, _LANES)
    for i in range(len(entries)):
        chunk = reached.chunks[uint64(entries[i])]
        is_reached = (lane_masks & reached.cell_masks[uint64(entries[i])]) == lane_masks
        increments = select_lanes(is_reached, broadcast_scalar(chunk.weight, _LANES), 0)
        # All ranks are read first: some processors stall a load until the addresses of earlier
        # stores are known.
        ranks = chunk.ranks
        for rank in (ranks[0], ranks[1], ranks[2], ranks[3], ranks[4]):
            offset = rank * _LANES
            store_vector(weights, offset, load_vector(weights, offset, _LANES) + increments)


@inlined
def _extract_ranks(
    weights: Array, sample_count: int, target_weights: Array, out: Array, first_cell: int
) -> None:
    """Write to `out` the first rank whose cumulative weight reaches each target; zero `weights`."""
    total = broadcast_scalar(0, _LANES)
    for rank in range(sample_count):
        total = total + load_vector(weights, rank * _LANES, _LANES)
        store_vector(weights, rank * _LANES, total)
    for level in range(len(target_weights)):
        for lane in range(_LANES):
            start = 0
            size = sample_count
            while size > 1:
                half = size // 2
                cumulative_weight = weights[uint64((start + half - 1) * _LANES + lane)]
                start += half * int(cumulative_weight < target_weights[level])
                size -= half
            out[level, first_cell + lane] = start
    for index in range(sample_count * _LANES):
        weights[index] = 0
