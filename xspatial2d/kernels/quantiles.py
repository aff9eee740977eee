"""Exact quantiles of neighbourhoods, by Hyndman and Fan's type 7.

For the sorted valid values x₀ … xₘ, with h = mτ and k = ⌊h⌋, the quantile at level τ is

    xₖ + (h − k)(xₖ₊₁ − xₖ).

On the grid, each small tile ranks its cells, and a footprint is a bitset over those ranks. Moving
down one row toggles only the bits on the footprint's perimeter, and counting bits finds any order
statistic, so the cost is linear in the radius and not quadratic. In this module a *rank* is an
index among the tile's cells, and an *order* is an index among the footprint's.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import inlined, kernel
from xspatial2d.kernels.footprint import FootprintRuns
from xspatial2d.kernels.integers import (
    WORD_BITS,
    WORD_SHIFT,
    ceil_divide,
    clear_lowest_bit,
    clear_lowest_bits,
    count_bits,
    find_lowest_bit,
    get_bit_mask,
)
from xspatial2d.kernels.ranking import SortedWindow, decode_position, select_rectangle
from xspatial2d.kernels.simd import add_bit_counts, add_masked, load_vector, store_vector

# The maximum width of a tile. Its columns move down together, one in each SIMD lane.
_LANES = 32
# A tile's height is the footprint's, up to this limit, plus the footprint's radius. Taller tiles
# share more of their halo, but have more bits to count in each row.
_MAX_BASE_HEIGHT = 20
# A rectangle that is larger than a tile is split into at most this many parts.
_BRANCHING_FACTOR = 4
# Cumulative bit counts are stored for at most this many groups of words.
_MAX_GROUP_COUNT = 96
# Two set bits after the last word end the search for two order statistics in an empty footprint.
_SENTINEL_WORD = 0b11
_SENTINEL_COUNT = 2


class _RankedTile(NamedTuple):
    """The cells of a tile and its halo, by rank."""

    bit_addresses: Array  # (row, column): see `_encode_bit_address`
    values: Array  # (rank,), ascending; padded to full groups of words, then the sentinels
    words_per_group: int


def compute_row_quantiles(values: Array, tau: Array) -> Array:
    """Return the quantiles, (tau, row), of `values` (row, cell), ignoring NaN.

    The rows are sorted in place.
    """
    values.sort(axis=1)
    return _compute_sorted_quantiles(values, tau)


def compute_sliding_quantiles(
    window: SortedWindow, runs: FootprintRuns, tau: Array, out: Array
) -> None:
    """Write the quantiles to `out` (tau, row, column). A missing centre gives NaN."""
    max_cell_count = (runs.stops - runs.starts).sum(axis=1).max()
    count_dtype = np.int16 if max_cell_count < np.iinfo(np.int16).max else np.int32
    cumulative_counts = np.zeros((_MAX_GROUP_COUNT + 1, _LANES), count_dtype)
    _process_tiles(window, runs, tau=tau, cumulative_counts=cumulative_counts, out=out)


@inlined
def _compute_lower_order(max_order: float, tau: float) -> float:
    """Return k = ⌊`max_order` · `tau`⌋, clipped so that xₖ₊₁ exists. NaN gives 0."""
    order = np.floor(max_order * tau)
    order = order if order < max_order else max_order - 1
    return order if order > 0 else 0.0


@inlined
def _interpolate_quantile(lower: float, upper: float, max_order: float, tau: float) -> float:
    """Return the quantile between the order statistics xₖ = `lower` and xₖ₊₁ = `upper`."""
    fraction = max_order * tau - _compute_lower_order(max_order, tau)
    difference = np.float64(upper) - np.float64(lower)
    # Starting from the nearer endpoint reproduces an order statistic exactly.
    if fraction < 0.5:
        quantile = lower + difference * fraction
    else:
        quantile = upper - difference * (1 - fraction)
    # Adding zero converts −0.0 to 0.0, so the result is independent of their order in a tie.
    return quantile + 0.0


@kernel
def _compute_sorted_quantiles(values: Array, tau: Array) -> Array:
    """Return the quantiles, (tau, row), of `values` (row, cell), ascending with NaN last."""
    out = np.empty((len(tau), len(values)), values.dtype)
    for row in range(len(values)):
        max_order = values.shape[1] - 1
        while max_order > 0 and np.isnan(values[row, max_order]):
            max_order -= 1
        for i in range(len(tau)):
            order = int(_compute_lower_order(float(max_order), tau[i]))
            lower = values[row, order]
            upper = values[row, min(order + 1, max_order)]
            out[i, row] = _interpolate_quantile(lower, upper, float(max_order), tau[i])
    return out


@kernel
def _process_tiles(
    window: SortedWindow, runs: FootprintRuns, tau: Array, cumulative_counts: Array, out: Array
) -> None:
    """Split `out` recursively into tiles, and compute the quantiles of each.

    Each rectangle filters its parent's sorted cells, so no tile needs a sort.
    """
    run_count = runs.starts.shape[1]
    row_radius = run_count // 2
    tile_height = min(run_count, _MAX_BASE_HEIGHT) + row_radius
    stack = [(0, len(runs.starts), 0, runs.width, window.positions)]
    while stack and not runs.cancel_flag[0]:
        row, height, column, width, parent_positions = stack.pop()
        starts = runs.starts[row : row + height]
        stops = runs.stops[row : row + height]
        min_start, max_stop = _compute_column_extent(starts, stops)
        halo_columns = max_stop - min_start - 1
        padded_height = height + run_count - 1
        top = runs.top + row - row_radius
        left = runs.left + column + min_start
        positions = select_rectangle(
            parent_positions,
            column_bits=window.column_bits,
            top=top,
            left=left,
            height=padded_height,
            width=width + halo_columns,
        )
        # Parts are pushed in reverse, so that they are popped in ascending order.
        if width > _LANES and (width >= height or height <= tile_height):
            step = ceil_divide(width, _BRANCHING_FACTOR * _LANES) * _LANES
            for offset in range((width - 1) // step * step, -1, -step):
                stack.append((row, height, column + offset, min(step, width - offset), positions))
        elif height > tile_height:
            step = ceil_divide(height, _BRANCHING_FACTOR * tile_height) * tile_height
            for offset in range((height - 1) // step * step, -1, -step):
                stack.append((row + offset, min(step, height - offset), column, width, positions))
        else:
            tile = _rank_tile(
                window, positions, top=top, left=left, shape=(padded_height, _LANES + halo_columns)
            )
            tile_runs = FootprintRuns(
                top=row_radius,
                left=-min_start,
                width=width,
                starts=starts,
                stops=stops,
                cancel_flag=runs.cancel_flag,
            )
            _fill_tile_quantiles(
                tile,
                tile_runs,
                tau=tau,
                cumulative_counts=cumulative_counts,
                out=out,
                first_row=row,
                first_column=column,
            )


@inlined
def _compute_column_extent(starts: Array, stops: Array) -> tuple[int, int]:
    """Return the minimum of `starts` and the maximum of `stops`, including the centre column."""
    min_start = 0
    max_stop = 1
    for row in range(starts.shape[0]):
        for run in range(starts.shape[1]):
            min_start = min(min_start, starts[row, run])
            max_stop = max(max_stop, stops[row, run])
    return min_start, max_stop


@kernel
def _rank_tile(
    window: SortedWindow, positions: Array, top: int, left: int, shape: tuple[int, int]
) -> _RankedTile:
    """Rank the rectangle of `shape` at (`top`, `left`), whose sorted cells are `positions`."""
    word_count = max(1, ceil_divide(len(positions), WORD_BITS))
    words_per_group = ceil_divide(word_count, _MAX_GROUP_COUNT)
    word_count += -word_count % words_per_group
    # Missing cells toggle a bit in the word after the sentinel, which is never counted.
    missing_address = _encode_bit_address((word_count + 1) * WORD_BITS)
    bit_addresses = np.full(shape, missing_address, np.uint32)
    values = np.zeros(word_count * WORD_BITS + _SENTINEL_COUNT, window.values.dtype)
    for rank in range(len(positions)):
        row, column = decode_position(positions[rank], window.column_bits)
        bit_addresses[uint64(row - top), uint64(column - left)] = _encode_bit_address(rank)
        values[rank] = window.values[uint64(row), uint64(column)]
    return _RankedTile(bit_addresses, values, words_per_group)


@inlined
def _encode_bit_address(rank: int) -> int:
    """Return the index of lane 0's bit for `rank` in the flattened bitsets (word, lane)."""
    word_offset = (rank >> WORD_SHIFT) * _LANES
    return (word_offset << WORD_SHIFT) | (rank & (WORD_BITS - 1))


@kernel
def _fill_tile_quantiles(
    tile: _RankedTile,
    runs: FootprintRuns,
    tau: Array,
    cumulative_counts: Array,
    out: Array,
    first_row: int,
    first_column: int,
) -> None:
    """Move a row of footprints down `tile`, writing to `out[:, first_row:, first_column:]`.

    `cumulative_counts` (group + 1, lane) is a buffer for the number of set bits before each group
    of words. Its first row is zero.
    """
    bit_addresses, values, words_per_group = tile
    word_count = len(values) // WORD_BITS
    group_count = word_count // words_per_group
    sentinel_address = _encode_bit_address(word_count * WORD_BITS)
    # (word, lane), flattened. The two extra words are the sentinel and that of missing cells.
    bitsets = np.zeros((word_count + 2) * _LANES, np.uint64)
    for lane in range(_LANES):
        bitsets[word_count * _LANES + lane] = _SENTINEL_WORD
    max_orders = np.empty(_LANES, np.float64)
    orders = np.zeros(_LANES, cumulative_counts.dtype)
    groups = np.zeros(_LANES, cumulative_counts.dtype)
    lower = np.empty(_LANES, values.dtype)
    upper = np.empty(_LANES, values.dtype)
    for row in range(len(runs.starts)):
        if runs.cancel_flag[0]:
            return
        _advance_footprints(bitsets, bit_addresses, runs, row)
        _count_group_bits(bitsets, group_count, words_per_group, cumulative_counts)
        for lane in range(runs.width):
            centre_address = bit_addresses[uint64(runs.top + row), uint64(runs.left + lane)]
            is_missing = centre_address > sentinel_address
            max_orders[lane] = np.nan if is_missing else cumulative_counts[group_count, lane] - 1

        for i in range(len(tau)):
            level = tau[i]
            for lane in range(runs.width):
                orders[lane] = np.int32(_compute_lower_order(max_orders[lane], level))
            _find_groups(cumulative_counts, group_count, orders, groups)
            _select_order_statistics(
                tile,
                bitsets=bitsets,
                cumulative_counts=cumulative_counts,
                groups=groups,
                orders=orders,
                lower=lower,
                upper=upper,
            )
            for lane in range(runs.width):
                quantile = _interpolate_quantile(lower[lane], upper[lane], max_orders[lane], level)
                out[i, uint64(first_row + row), uint64(first_column + lane)] = quantile


@inlined
def _advance_footprints(
    bitsets: Array, bit_addresses: Array, runs: FootprintRuns, row: int
) -> None:
    """Update `bitsets` from the footprints of `row − 1`, or from empty, to those of `row`.

    In each row of cells, this toggles the symmetric difference of the old run and the new one.
    """
    run_count = runs.starts.shape[1]
    first_run = -1 if row > 0 else 0  # run −1 is the row of cells that the footprint leaves
    for run in range(first_run, run_count):
        old_bounds = new_bounds = (0, 0)
        if row > 0 and run < run_count - 1:
            old_bounds = (runs.starts[row - 1, run + 1], runs.stops[row - 1, run + 1])
        if run >= 0:
            new_bounds = (runs.starts[row, run], runs.stops[row, run])
        for side in range(2):
            old_bound = old_bounds[side]
            new_bound = new_bounds[side]
            for offset in range(min(old_bound, new_bound), max(old_bound, new_bound)):
                for lane in range(_LANES):
                    address = bit_addresses[uint64(row + run), uint64(runs.left + offset + lane)]
                    bitsets[uint64((address >> WORD_SHIFT) + lane)] ^= get_bit_mask(address)


@inlined
def _count_group_bits(
    bitsets: Array, group_count: int, words_per_group: int, cumulative_counts: Array
) -> None:
    """Write to `cumulative_counts[g + 1]` each lane's number of set bits in groups 0 to g."""
    totals = load_vector(cumulative_counts, 0, _LANES)  # zeros
    for group in range(group_count):
        for word in range(group * words_per_group, (group + 1) * words_per_group):
            totals = add_bit_counts(totals, load_vector(bitsets, word * _LANES, _LANES))
        store_vector(cumulative_counts, (group + 1) * _LANES, totals)


@inlined
def _find_groups(cumulative_counts: Array, group_count: int, orders: Array, out: Array) -> None:
    """Write to `out` (lane,) the group of words that contains the set bit at each of `orders`."""
    required_counts = load_vector(orders, 0, _LANES) + 1
    groups = load_vector(cumulative_counts, 0, _LANES)  # zeros
    for group in range(1, group_count):
        counts = load_vector(cumulative_counts, group * _LANES, _LANES)
        groups = add_masked(groups, counts < required_counts, 1)
    store_vector(out, 0, groups)


@inlined
def _select_order_statistics(
    tile: _RankedTile,
    bitsets: Array,
    cumulative_counts: Array,
    groups: Array,
    orders: Array,
    lower: Array,
    upper: Array,
) -> None:
    """Write each lane's xₖ to `lower` and xₖ₊₁ to `upper`. xₖ is at `orders`, within `groups`."""
    # Usually a group is a single word, and needs no search.
    has_multiword_groups = tile.words_per_group > 1
    for lane in range(_LANES):
        word = groups[lane] * tile.words_per_group
        skip_count = orders[lane] - cumulative_counts[uint64(groups[lane]), lane]
        if has_multiword_groups:
            while skip_count >= count_bits(bitsets[uint64(word * _LANES + lane)]):
                skip_count -= count_bits(bitsets[uint64(word * _LANES + lane)])
                word += 1
        bits = clear_lowest_bits(bitsets[uint64(word * _LANES + lane)], skip_count)
        lower[lane] = tile.values[uint64(word * WORD_BITS + find_lowest_bit(bits))]
        bits = clear_lowest_bit(bits)
        while bits == 0:
            word += 1
            bits = bitsets[uint64(word * _LANES + lane)]
        upper[lane] = tile.values[uint64(word * WORD_BITS + find_lowest_bit(bits))]
